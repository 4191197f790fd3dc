// Times, the parts that follow a run, and the Start page.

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
    const response = await fetch(region.dataset.source ?? location.href, { redirect: "manual" }).catch(() => null);
    if (response?.status === 404) return location.reload();
    if (response?.type === "opaqueredirect") document.getElementById("lapsed").hidden = false;
    const text = response?.ok && (await response.text().catch(() => null));
    region.classList.toggle("offline", !text);
    if (!text || !region.isConnected) continue;
    const page = new DOMParser().parseFromString(text, "text/html");
    const focused = document.activeElement.getAttribute("href");
    const typing = document.activeElement.matches("input[id]") && region.contains(document.activeElement) && document.activeElement;
    update(region, localise(page.getElementById(region.id)));
    region = document.getElementById(region.id);
    if (typing && !typing.isConnected) {
      document.getElementById(typing.id)?.replaceWith(typing);
      typing.focus({ preventScroll: true });
    }
    if (focused && document.activeElement === document.body) {
      region.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
    }
  }
}

// A page cannot hold a file, and must not hold a secret. So the answer takes this page's place, and those fields stay.
async function sendInPlace(form, button) {
  const main = document.getElementById("main");
  const body = new FormData(form, button);
  main.inert = true;
  const response = await fetch(form.action, { method: "POST", body }).catch(() => null);
  const text = await response?.text().catch(() => null);
  main.inert = false;
  if (response?.redirected) return response.url.includes("/sign-in?") ? complain("lapsed") : location.assign(response.url);
  const fresh = text && new DOMParser().parseFromString(text, "text/html").getElementById("main");
  if (!fresh || response.status >= 500) return complain("unconfirmed");
  if (!fresh.querySelector("#start")) {
    document.getElementById("refused").textContent = fresh.querySelector("[role=alert]")?.textContent;
    return complain("refused");
  }
  for (const field of [form.elements.file, form.elements.input]) {
    const twin = fresh.querySelector(`#${field.id}`);
    field.ariaInvalid = twin.getAttribute("aria-invalid");
    twin.replaceWith(field);
  }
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
  offerStart();
}

function enliven(root) {
  localise(root);
  root.querySelectorAll("[data-live]").forEach(follow);
  root.querySelectorAll("[data-settled]").forEach(forgetSettled);
  root.querySelectorAll("[data-draft]").forEach(watchDraft);
  root.querySelectorAll("#many").forEach(watchSelection);
  root.querySelectorAll("#start").forEach(watchStart);
  root.querySelector("fieldset[aria-invalid] input, [aria-invalid]:not(fieldset), #preview")?.focus();
}

enliven(document);
