// What the controls do. A form posts to the server, and shows its error in place. These change the address:
//
//   data-set=NAME     set it to the control's value, and drop the one that data-clear names
//   data-add=NAME     add the value        data-toggle=NAME  add the value, or take it out
//   data-tick         add +value or -value to `tick`
//
// Paths are percent-encoded in values, since HTML would change some of their characters.

import { changeAddress, refresh } from "./live.js";
import "./tooltips.js";

const TYPING = 200; // milliseconds of quiet before the server is asked
let typing;

function whenQuiet(action) {
  clearTimeout(typing);
  typing = setTimeout(action, TYPING);
}

function set(control) {
  changeAddress((state) => {
    if (control.value) state.set(control.dataset.set, control.value);
    else state.delete(control.dataset.set);
    state.delete(control.dataset.clear);
  });
}

addEventListener("click", ({ target }) => {
  const control = target.closest("button, [data-tick]");
  if (!control || control.ariaDisabled === "true") return;
  const { add, toggle, tick } = control.dataset;
  if (control.dataset.set) return set(control);
  if (!(add || toggle || tick)) return;
  const value = decodeURIComponent(control.value);
  changeAddress((state) => {
    if (tick) {
      for (const sign of "+-") state.delete("tick", sign + value);
      state.append("tick", (control.checked ? "+" : "-") + value);
      state.delete("page");
    } else if (toggle && state.has(toggle, value)) state.delete(toggle, value);
    else state.append(add ?? toggle, value);
  });
});

addEventListener("input", ({ target }) => {
  if (target.dataset.set && target.validity.valid) whenQuiet(() => set(target));
  if (target.list?.id === "paths") whenQuiet(() => suggest(target));
});

async function suggest(input) {
  const response = await fetch(`/paths?${new URLSearchParams({ path: input.value })}`).catch(() => null);
  if (response?.ok) input.list.replaceChildren(...(await response.json()).map((path) => new Option("", path)));
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  // Read first: the page may be drawn again while the question stands.
  const action = form.getAttribute("action");
  const body = new URLSearchParams(new FormData(form));
  for (const tick of new URLSearchParams(location.search).getAll("tick")) body.append("tick", tick);
  const place = form.closest("[data-errors]") ?? form;
  if (form.ariaBusy || (form.dataset.confirm && !(await confirmed(form)))) return;
  place.querySelector(":scope > [data-own]")?.remove();
  form.ariaBusy = "true";
  const answer = await post(action, body);
  form.ariaBusy = null;
  if (answer.error) showError(place, answer.error);
  else if ("reset" in form.dataset) form.reset();
  if (answer.go && answer.go !== location.pathname) location.assign(answer.go);
  else refresh();
});

async function post(action, body) {
  try {
    const response = await fetch(action, { method: "POST", body });
    return response.status === 403 ? { error: await response.text() } : await response.json();
  } catch {
    return { error: "the dashboard is not answering" };
  }
}

function showError(place, message) {
  const error = Object.assign(document.createElement("p"), { className: "error", role: "alert", textContent: message });
  error.dataset.own = "";
  place.append(error);
  error.scrollIntoView({ block: "nearest" });
}

function confirmed(form) {
  const dialog = document.getElementById("confirm");
  const question = form.dataset.confirm;
  dialog.querySelector("p").textContent = question;
  dialog.querySelector(".danger").textContent = `Yes, ${question.split(" ")[0].toLowerCase()}`;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
