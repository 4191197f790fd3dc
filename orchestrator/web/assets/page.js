"use strict";

const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = clock.format(new Date(time.dateTime));
  }
  return root;
}

// Replaces only what differs, so that focus, selection and scrolling survive an update.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const alike = old.cloneNode().isEqualNode(fresh.cloneNode());
  if (!alike || old.childNodes.length !== fresh.childNodes.length) return old.replaceWith(fresh);
  const children = [...fresh.childNodes];
  [...old.childNodes].forEach((child, n) => update(child, children[n]));
}

async function follow(region) {
  while (region.isConnected && region.dataset.live) {
    await new Promise((resolve) => setTimeout(resolve, region.dataset.live * 1000));
    if (document.hidden) continue;
    const response = await fetch(region.dataset.source ?? location.href).catch(() => null);
    if (response && (response.redirected || response.status === 404)) return location.reload();
    const text = response?.ok && (await response.text().catch(() => null));
    region.classList.toggle("offline", !text);
    if (!text || !region.isConnected) continue;
    const page = new DOMParser().parseFromString(text, "text/html");
    const focused = document.activeElement.getAttribute("href");
    update(region, localise(page.getElementById(region.id)));
    region = document.getElementById(region.id);
    if (focused && document.activeElement === document.body) {
      region.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
    }
  }
}

function watchSelection(all) {
  const boxes = [...document.querySelectorAll("[name=selected]")];
  const show = () => {
    const count = boxes.filter((box) => box.checked).length;
    all.checked = count > 0 && count === boxes.length;
    all.indeterminate = count > 0 && count < boxes.length;
    document.getElementById("count").textContent = count ? `${count} selected` : "";
    document.getElementById("together").disabled = !count;
  };
  all.parentElement.hidden = false;
  all.addEventListener("change", () => boxes.forEach((box) => (box.checked = all.checked)));
  document.addEventListener("change", show);
  addEventListener("pageshow", show);
}

// A page cannot be sent with a file in its form. So the answer takes this page's place, and the file's field is kept.
async function upload(form, button) {
  const main = document.getElementById("main");
  const file = form.elements.file;
  const body = new FormData(form, button);
  main.inert = true;
  const response = await fetch(form.action, { method: "POST", body }).catch(() => null);
  const text = await response?.text().catch(() => null);
  main.inert = false;
  if (response?.redirected) return location.assign(response.url);
  const fresh = text && new DOMParser().parseFromString(text, "text/html").getElementById("main");
  if (!fresh) return alert("The service did not answer, or the file has changed since you chose it. Look under Runs, then choose the file again.");
  const field = fresh.querySelector("#file");
  file.ariaInvalid = field?.getAttribute("aria-invalid") ?? null;
  field?.replaceWith(file);
  main.replaceWith(fresh);
  enliven(fresh);
}

function watchStart(form) {
  const offerStart = () => {
    const button = document.getElementById("at-once");
    if (button) button.hidden = form.elements.file.files.length > 0 || !!form.querySelector(":checked[data-preview]");
  };
  form.closest("main").addEventListener("input", ({ target }) => {
    if (target.name !== "run_id") document.getElementById("preview")?.remove();
    if (["flow", "file"].includes(target.name)) document.getElementById("choices")?.remove();
    offerStart();
  });
  form.addEventListener("submit", (event) => {
    if (!form.elements.file.files.length) return;
    event.preventDefault();
    upload(form, event.submitter);
  });
  offerStart();
}

function enliven(root) {
  localise(root);
  root.querySelectorAll("[data-live]").forEach(follow);
  root.querySelectorAll("#all").forEach(watchSelection);
  root.querySelectorAll("#start").forEach(watchStart);
  root.querySelector("fieldset[aria-invalid] input, [aria-invalid]:not(fieldset), #preview")?.focus();
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// After an answer the next request moves up under the pointer, where the rest of a double click would land.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".answer button")) event.preventDefault();
});

enliven(document);
