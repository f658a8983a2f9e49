// Every page works without this. It keeps live pages up to date, follows links
// within a page without losing one's place, and gives "/" to the search box.
"use strict";

const main = document.querySelector("main");
const search = document.getElementById("q");
const live = document.getElementById("live");
const frozen = document.getElementById("frozen");

// The session's cookie is confined to a base path, which links do not carry. See base.go.
const base = document.body.dataset.base ?? "";
if (base) localStorage.setItem("base", base);

/** Fetches a page as a document, in which nothing runs, or posts a form to it. @returns {Promise<XMLHttpRequest>} */
function load(/** @type {string} */ url, /** @type {URLSearchParams | undefined} */ form) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open(form ? "POST" : "GET", url);
    request.responseType = "document";
    request.timeout = 30000;
    request.onloadend = () => resolve(request);
    request.send(form);
  });
}

/** Makes a node like another, touching only what differs, so that focus, scrolling and typing survive. */
function morph(/** @type {Node} */ node, /** @type {Node} */ model) {
  if (node.isEqualNode(model)) return;
  if (node instanceof HTMLElement && "ownUpdates" in node.dataset) {
    node.dispatchEvent(new CustomEvent("update", { detail: model }));
    return;
  }
  if (!(node instanceof Element && model instanceof Element)) {
    node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (name === "open" || node.getAttribute(name) === value) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const key = (/** @type {Node} */ n) => n.nodeName + (n instanceof Element ? n.id : "");
  const spare = Map.groupBy(node.childNodes, key);
  const children = [...model.childNodes].map((child) => {
    const old = spare.get(key(child))?.shift();
    if (old) morph(old, child);
    return old ?? child;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  // Text makes way for elements: one that is moved loses the focus.
  children.forEach((child, i) => {
    while (child instanceof Element && child.parentNode === node && node.childNodes[i] instanceof Text) node.append(node.childNodes[i]);
    if (node.childNodes[i] !== child) node.insertBefore(child, node.childNodes[i] ?? null);
  });
}

let latest = 0;
let timer = 0;
let paused = false;

/** When the server last answered, and the address, without its fragment, of what the page shows. */
let heard = new Date();
let shown = address();

function address() {
  return location.pathname + location.search;
}

/** Says why nothing may change now, if that is so. Tasks must not swap places under a pointer that is about to revoke one. */
function held() {
  if (paused) return "Paused";
  if (!getSelection()?.isCollapsed) return "Paused while text is selected";
  return main.querySelector(".visit .button:hover") ? "Paused under the pointer" : "";
}

/** Shows the page at this address as it is now. After a move, a failure is left for the browser to show. */
async function refresh(/** @type {boolean} */ moved) {
  clearTimeout(timer);
  const turn = ++latest;
  const began = performance.now();
  if (moved || !(paused || document.hidden)) {
    const overdue = setTimeout(() => turn === latest && showState(true), 10000);
    const answer = await load(location.href);
    clearTimeout(overdue);
    if (turn !== latest) return;
    // A page with a mistyped filter is still that page, and says what is wrong.
    const fresh = answer.response?.querySelector(answer.status === 200 ? "main" : "main[data-live]");
    if (!fresh && (moved || answer.status === 401)) return location.reload();
    if (fresh && (moved || !held())) {
      morph(main, fresh);
      morph(document.getElementById("pending"), answer.response.getElementById("pending"));
      document.title = answer.response.title;
      heard = new Date();
      shown = address();
    }
    if (moved) for (const form of main.querySelectorAll("form")) form.reset();
    showState(!fresh);
  }
  // A page that is slow to make is asked for less often.
  timer = setTimeout(refresh, Math.min(Math.max(2000, 10 * (performance.now() - began)), 15000), false);
}

function showState(/** @type {boolean} */ stale) {
  live.className = stale ? "stale" : held() ? "paused" : "";
  live.textContent = stale ? "Out of date" : held() || "Live";
  frozen.hidden = !stale;
  frozen.textContent = `The server does not answer. This page shows how things stood at ${heard.toISOString().slice(11, 19)} UTC.`;
}

function move(/** @type {string} */ url) {
  history.pushState(null, "", url);
  return refresh(true);
}

/** Brings into view what a link led to, which a long page or a narrow screen can put far away. */
function reveal(/** @type {string} */ kind) {
  const side = main.querySelector(".side");
  if (kind === "chosen" && side) {
    side.scrollTop = 0;
    if (getComputedStyle(side).position === "static") side.scrollIntoView();
  } else if (kind === "target") {
    main.querySelector(".target[aria-current]")?.scrollIntoView({ block: "nearest" });
  } else if (kind === "path") {
    main.querySelector(".tree .lit:not(:has(.lit)) > .node")?.scrollIntoView({ block: "nearest" });
  } else if (kind === "older") {
    main.querySelector("#timeline")?.scrollIntoView();
  } else if (kind === "page") {
    scrollTo(0, 0);
  }
}

if (live && "live" in main.dataset) {
  live.hidden = false;
  live.onclick = () => {
    paused = !paused;
    showState(false);
    refresh(false);
  };
  timer = setTimeout(refresh, 2000, false);
  document.addEventListener("visibilitychange", () => refresh(false));
  document.addEventListener("selectionchange", () => showState(!frozen.hidden));
  addEventListener("popstate", () => address() !== shown && refresh(true));
  if (!location.hash) reveal("path");
  main.addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a[href]");
    const plain = !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
    if (plain && link instanceof HTMLAnchorElement && base + link.pathname === location.pathname && !link.hash) {
      event.preventDefault();
      const kind = link.dataset.reveal ?? "";
      move(location.pathname + link.search).then(() => reveal(kind));
    }
  });
  main.addEventListener("submit", (event) => {
    if (event.target instanceof HTMLFormElement && event.target.method === "get") {
      event.preventDefault();
      move("?" + new URLSearchParams([...new FormData(event.target)].filter(([, value]) => value)));
    }
  });
  main.addEventListener("change", (event) => {
    if (event.target instanceof HTMLSelectElement) event.target.form?.requestSubmit();
  });
}

// A move that failed ends on a page that is not live, and Back must still leave it.
if (!("live" in main.dataset)) addEventListener("popstate", () => address() !== shown && location.reload());

if (search instanceof HTMLInputElement) {
  document.querySelector(".search kbd")?.removeAttribute("hidden");
  addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.metaKey && !event.ctrlKey && !document.activeElement?.matches("input, select")) {
      event.preventDefault();
      search.focus();
      search.select();
    }
  });
}

// Under its last base, a browser that is still signed in is known as such.
const signin = document.forms.namedItem("signin");
if (signin) {
  signin.action = (localStorage.getItem("base") ?? "") + "/signin";
  signin.submit();
}

/** Leaves the sign-in page for the page that was wanted, if the browser has a base that this address lacks. */
function resume(/** @type {string} */ page) {
  const remembered = localStorage.getItem("base");
  if (remembered && !location.pathname.startsWith(remembered)) location.replace(remembered + page + location.hash);
}

// A link from elsewhere arrives without the session. Whoever signs in from another tab comes back to this page too.
const wanted = document.getElementById("signedout")?.dataset.wanted;
if (wanted) {
  resume(wanted);
  addEventListener("storage", () => resume(wanted));
}
