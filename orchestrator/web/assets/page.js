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
  while (region.dataset.live) {
    await new Promise((resolve) => setTimeout(resolve, region.dataset.live * 1000));
    if (document.hidden) continue;
    const response = await fetch(location.href).catch(() => null);
    if (response && (response.redirected || response.status === 404)) return location.reload();
    const text = response?.ok && (await response.text().catch(() => null));
    region.classList.toggle("offline", !text);
    if (!text) continue;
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

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// After an answer the next request moves up under the pointer, where the rest of a double click would land.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".answer button")) event.preventDefault();
});

localise(document);
document.querySelectorAll("[data-live]").forEach(follow);
document.querySelectorAll("#all").forEach(watchSelection);
document.querySelector("fieldset[aria-invalid] input, [aria-invalid]:not(fieldset)")?.focus();
