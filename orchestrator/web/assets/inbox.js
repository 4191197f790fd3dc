// Ticks and typed entries are kept under the request's id and the time of its asking, and never by their place.

function forgetSettled(notice) {
  const ids = new Set(notice.dataset.settled.split(" "));
  for (const name of ["ticks", "drafts"]) {
    kept.change(name, (all) => Object.keys(all).forEach((key) => ids.has(key.split(" ")[0]) && delete all[key]));
  }
}

function watchDraft(form) {
  const fields = [...form.querySelectorAll("[name^=answer]:not(button, [type=password])")];
  const isBox = (field) => ["checkbox", "radio"].includes(field.type);
  const entries = () => {
    const found = {};
    for (const field of fields) (found[field.name] ??= []).push(...(isBox(field) && !field.checked ? [] : [field.value]));
    return found;
  };
  const key = form.dataset.draft, given = entries(), draft = kept.read("drafts")[key] ?? {};
  for (const field of fields.filter(({ name }) => name in draft)) {
    if (isBox(field)) field.checked = draft[field.name].includes(field.value);
    else field.value = draft[field.name][0];
  }
  form.addEventListener("input", () => {
    const typed = Object.entries(entries()).filter(([name, texts]) => `${texts}` !== `${given[name]}` || (name in draft && `${texts}`));
    kept.change("drafts", (all) => (typed.length ? (all[key] = Object.fromEntries(typed)) : delete all[key]));
  });
}

function watchSelection(form) {
  const boxes = [...form.querySelectorAll("[name=selected]")];
  const [all, none, count, together] = ["all", "none", "count", "together"].map((id) => document.getElementById(id));
  const show = () => {
    const ticks = kept.read("ticks"), drafts = kept.read("drafts");
    for (const box of boxes) {
      box.checked = box.value in ticks;
      box.closest("tr").querySelector(".draft").hidden = !(box.value in drafts);
    }
    const total = Object.keys(ticks).length, here = boxes.filter((box) => box.checked).length;
    all.checked = here > 0 && here === boxes.length;
    all.indeterminate = here > 0 && here < boxes.length;
    count.textContent = total ? `${total} selected${total > here ? `, ${total - here} not on this page` : ""}` : "";
    none.hidden = together.disabled = !total;
  };
  const tick = (keys, on) => {
    kept.change("ticks", (ticks) => keys.forEach((key) => (on ? (ticks[key] = true) : delete ticks[key])));
    show();
  };
  form.addEventListener("change", ({ target }) => tick((target === all ? boxes : [target]).map((box) => box.value), target.checked));
  none.addEventListener("click", () => tick(Object.keys(kept.read("ticks")), false));
  form.addEventListener("formdata", ({ formData }) => {
    formData.set("selected", Object.keys(kept.read("ticks")).join("\n"));
    formData.set("drafts", JSON.stringify(kept.read("drafts")));
  });
  all.parentElement.hidden = document.querySelector(".keys").hidden = false;
  addEventListener("pageshow", show);
  show();

  const links = [...form.querySelectorAll("tbody th a")];
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input:not([type=checkbox])")) return;
    const row = event.target.closest("tbody tr"), place = links.findIndex((link) => link.closest("tr") === row);
    const step = { j: 1, k: -1, ...(row && { ArrowDown: 1, ArrowUp: -1 }) }[event.key];
    if (step) links[Math.max(place + step, 0)]?.focus();
    else if (event.key === "x") row?.querySelector("[name=selected]")?.click();
    else if (event.key === "/") document.getElementById("search").focus();
    else return;
    event.preventDefault();
  });
}
