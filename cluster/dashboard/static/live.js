// Keeps the page current: asks the server to draw it again, and changes only what differs, so that focus, typing,
// scrolling and selected text survive. Elements are matched by id, or else in order.
//
//   data-busy  somewhere in the page: ask more often      data-hold  keep the children that are there
//   data-own   made by the browser: leave it alone

import { ask } from "./token.js";

const EVERY = { idle: 1000, busy: 300 };
const ENDED = "The dashboard is not answering. If it was ended, run `cluster dashboard` and open its new link.";
const page = document.getElementById("page");
let request, timer, drawn;

export async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const own = (request = new AbortController());
  let text, trouble;
  try {
    const address = new URL(location);
    if (!drawn) address.searchParams.set("fresh", ""); // so that the server reads files again
    const response = await ask(address, { signal: own.signal });
    text = await response.text();
    if (response.status === 403) trouble = text;
  } catch {
    trouble = ENDED;
  }
  if (own.signal.aborted) return;
  const banner = document.getElementById("offline");
  banner.hidden = !trouble;
  if (trouble && banner.textContent !== trouble) banner.textContent = trouble;
  if (!trouble && text !== drawn) {
    const fresh = new DOMParser().parseFromString((drawn = text), "text/html");
    if (fresh.getElementById("page")) {
      document.title = fresh.title;
      for (const id of ["pages", "page"]) patch(document.getElementById(id), fresh.getElementById(id));
      dispatchEvent(new Event("redrawn"));
    }
  }
  delete document.body.dataset.loading;
  settle();
}

// The address is the page's state.
export function changeAddress(change) {
  const address = new URL(location);
  change(address.searchParams);
  history.replaceState(null, "", address);
  document.body.dataset.loading = "";
  return refresh();
}

function settle() {
  for (const box of page.querySelectorAll("[data-tick]")) {
    box.checked = box.dataset.tick === "on";
    box.indeterminate = box.dataset.tick === "mixed";
  }
  if (!document.hidden) timer = setTimeout(refresh, page.querySelector("[data-busy]") ? EVERY.busy : EVERY.idle);
}

function patchChildren(old, fresh) {
  const others = [...old.childNodes].filter((node) => !node.hasAttribute?.("data-own"));
  const kind = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const unmatched = Map.groupBy(others, kind);
  const wanted = [...fresh.childNodes].map((node) => {
    const match = unmatched.get(kind(node))?.shift();
    return match ? patch(match, node) : node;
  });
  for (const node of [...unmatched.values()].flat()) node.remove();
  // Moving an element takes its focus, so that one stays, and the rest are put around it.
  let after = null;
  for (const node of wanted) {
    let next = after ? after.nextSibling : old.firstChild;
    while (next?.hasAttribute?.("data-own")) next = next.nextSibling;
    if (node !== next && !(node.parentNode === old && node.contains(document.activeElement))) old.insertBefore(node, next);
    after = node;
  }
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  const isUsers = (name) => name === "open" || name === "aria-busy";
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && !isUsers(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value || isUsers(name)) continue;
    old.setAttribute(name, value);
    if (name === "value" && old.matches("input:not(:focus)")) old.value = value;
  }
  if (!fresh.hasAttribute("data-hold")) patchChildren(old, fresh);
  return old;
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());

addEventListener("pageshow", () => {
  drawn = null;
  changeAddress(() => {});
});
