// The list of waiting approvals, answered in place. An answer must never land on another request, so:
// a row is never moved, resized or removed; new ones come at the end; and only a key moves the focus.
"use strict";

const queue = document.getElementById("queue");
const rows = () => [...queue.children];
const isPending = (/** @type {HTMLElement} */ row) => row.dataset.state === "pending";

function mark(/** @type {HTMLElement} */ row, /** @type {string} */ state, /** @type {string} */ text) {
  row.dataset.state = state;
  row.querySelector(".outcome").textContent = text;
  row.querySelector(".outcome").title = text;
}

/** Says in a row what its approval's own page says, after sending an answer if one is given. */
async function settle(/** @type {HTMLElement} */ row, /** @type {URLSearchParams | undefined} */ answer) {
  mark(row, "busy", "…");
  const page = (await load(`${base}/approvals/${row.id}`, answer)).response;
  const said = page?.querySelector("main [role=alert] span, #answered span, #outcome span");
  const text = said?.textContent.trim() ?? "The server did not answer: try again.";
  mark(row, page?.querySelector("#details")?.dataset.state ?? "pending", text);
  row.toggleAttribute("data-failed", Boolean(answer) && isPending(row));
}

queue.addEventListener("update", (/** @type {CustomEvent<Element>} */ event) => {
  const fresh = new Map([...event.detail.children].map((row) => [row.id, row]));
  for (const row of rows()) {
    const model = fresh.get(row.id);
    fresh.delete(row.id);
    if (!isPending(row)) continue;
    if (!model) settle(row);
    else if (!("failed" in row.dataset)) mark(row, "pending", model.querySelector(".outcome").textContent);
  }
  queue.append(...fresh.values());
});

queue.addEventListener("submit", (event) => {
  event.preventDefault();
  const row = event.target.closest("li");
  if (!isPending(row)) return;
  settle(row, new URLSearchParams(new FormData(event.target, event.submitter))).then(() => refresh(false));
});

/** Moves the focus to the nearest pending row after this one, or before it. */
function step(/** @type {Element | null} */ from, /** @type {boolean} */ forward) {
  const all = forward ? rows() : rows().reverse();
  const next = all.slice(all.indexOf(from) + 1).find(isPending);
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

addEventListener("keydown", (event) => {
  if (event.metaKey || event.ctrlKey || event.altKey || document.activeElement?.matches("input, select")) return;
  const row = document.activeElement?.closest("#queue > li") ?? null;
  if (event.key === "j" || event.key === "k") return step(row, event.key === "j");
  const button = [...(row?.querySelectorAll("button:enabled") ?? [])].find((b) => b.ariaKeyShortcuts === event.key);
  // A key that is held down answers only once.
  if (!button || event.repeat || !isPending(row)) return;
  button.form.requestSubmit(button);
  step(row, true);
});

document.documentElement.classList.add("keyed");
rows()[0]?.focus({ preventScroll: true });
