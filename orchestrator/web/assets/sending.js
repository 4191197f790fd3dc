// Sending forms: once, to the page that was meant, and with nothing lost if it cannot be sent.

const me = document.body.dataset.me;

// What this tab keeps from page to page, for one person.
const kept = {
  read(name) {
    try {
      return JSON.parse(sessionStorage.getItem(`${name} ${me}`)) ?? {};
    } catch {
      return {};
    }
  },
  change(name, edit) {
    const value = kept.read(name);
    edit(value);
    sessionStorage.setItem(`${name} ${me}`, JSON.stringify(value));
  },
};

function complain(which) {
  for (const notice of document.querySelectorAll(".trouble")) notice.hidden = notice.id !== which;
  document.getElementById(which)?.scrollIntoView({ block: "nearest" });
}

// Whether a form would be taken. After a new sign-in in another tab, it gets that one's proof.
async function mayBeSent(form) {
  const response = await fetch("/me", { redirect: "manual" }).catch(() => null);
  const caller = response?.ok && (await response.json().catch(() => null));
  const lapsed = response?.type === "opaqueredirect" || (caller && caller.name !== me);
  complain(lapsed ? "lapsed" : caller ? null : "unreachable");
  if (lapsed || !caller) return false;
  for (const proof of document.querySelectorAll("[name=csrf]")) proof.value = caller.csrf ?? "";
  return true;
}

let sending = false;
addEventListener("pageshow", () => (sending = false));

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post" || !me) return;
  if (form.matches(".who")) return sessionStorage.clear();
  event.preventDefault();
  if (sending || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  sending = true;
  if (!(await mayBeSent(form))) return (sending = false);
  if (form.id === "start") return sendInPlace(form, submitter).finally(() => (sending = false));
  // A live part of the page may have been replaced meanwhile, and only a form in the page can be sent.
  const copy = Object.assign(document.createElement("form"), { method: "post", action: form.getAttribute("action"), hidden: true });
  for (const [name, value] of new FormData(form, submitter)) {
    copy.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  document.body.appendChild(copy).submit();
  setTimeout(() => (sending = false), 10_000); // In case the person stops the browser.
});

// The second half of a double click may come after the next page has loaded, and land on one of its buttons.
const SAME_SPOT = 8, DOUBLE_CLICK_MS = 1500;
let lastClick = kept.read("click");
const isAtLastClick = (event) => Math.hypot(event.clientX - lastClick.x, event.clientY - lastClick.y) < SAME_SPOT;
const arrived = Date.now();

addEventListener("pointermove", (event) => isAtLastClick(event) || (lastClick = {}));
addEventListener("click", (event) => {
  if (!event.detail) return; // By keyboard.
  const stray = isAtLastClick(event) && arrived - lastClick.at < 30_000 && Date.now() - arrived < DOUBLE_CLICK_MS;
  if (stray && event.target.closest("button, label, input")) return event.preventDefault();
  if (me) kept.change("click", (click) => Object.assign(click, { x: event.clientX, y: event.clientY, at: Date.now() }));
}, true);
