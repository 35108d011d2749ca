// Back and Reload bring back the scroll position and what was typed. The browser can't, since the page arrives empty.

// A URL with a login or a query stays neither on the screen nor in storage.
export const withoutSecrets = (text) => text.replace(/^\s*\w+:\/\/.*[@?].*$/gm, "");

const fields = () => [...document.querySelectorAll("#submit :is([name], details)")];
const property = (field) => (field.matches("details") ? "open" : field.type === "checkbox" ? "checked" : "value");

addEventListener("pagehide", () => {
  const values = fields().map((field) => (property(field) === "value" ? withoutSecrets(field.value) : field[property(field)]));
  sessionStorage.setItem(location.href, JSON.stringify({ values, top: scrollY }));
});

let left = performance.getEntriesByType("navigation")[0].type !== "navigate" && JSON.parse(sessionStorage.getItem(location.href));

addEventListener("redrawn", () => {
  if (!left) return;
  fields().forEach((field, place) => place in left.values && (field[property(field)] = left.values[place]));
  left.values = [];
  scrollTo(0, left.top);
  if (scrollY >= left.top - 1 || !document.querySelector("[data-busy]")) left = null; // else more is still to come
});
