// What the controls do. A form posts to the server, and shows its error in place. These change the address:
//
//   data-set=NAME     set it to the control's value, and drop those that data-clear names. With data-whole, only once
//                     the typing is over. data-then=SELECTOR moves the focus first, for a button that will go.
//   data-add=NAME     add the value        data-toggle=NAME  add the value, or take it out
//   data-tick         add +value or -value to `tick`, or to what data-name names
//
// A button with data-download=ADDRESS saves what is there as a file, for the page's state; a plain link would lack
// the token. One with data-save=NAME saves its card's chart.
//
// Paths are percent-encoded in values, since HTML would change some of their characters.

import { changeAddress, refresh } from "./live.js";
import { withoutSecrets } from "./returning.js";
import { ask } from "./token.js";
import "./tooltips.js";

const TYPING = 200; // milliseconds of quiet before the server is asked
const SAVING = 60_000; // milliseconds that the browser has to start saving a download
let typing;

function whenQuiet(action) {
  clearTimeout(typing);
  typing = setTimeout(action, TYPING);
}

function set(control) {
  clearTimeout(typing);
  if (!control.reportValidity()) return;
  return changeAddress((state) => {
    if (control.value) state.set(control.dataset.set, control.value);
    else state.delete(control.dataset.set);
    for (const name of control.dataset.clear?.split(" ") ?? []) state.delete(name);
  });
}

// A press may put another button under the pointer, or in the focus. The rest of a double click, or a key that is held
// down, must not press that one. Only the controls that change the address may be pressed in quick succession.
function ignoreRepeat(event) {
  const isRepeat = event.detail > 1 || (event.repeat && event.key === "Enter");
  if (isRepeat && event.target.closest("a, form button, form input:not([type=checkbox])")) event.preventDefault();
}
for (const type of ["click", "keydown"]) addEventListener(type, ignoreRepeat, true);

addEventListener("click", ({ target, detail }) => {
  const control = target.closest("button, [data-tick]");
  if (!control || control.ariaDisabled === "true") return;
  const { add, toggle, tick, name = "tick" } = control.dataset;
  if (control.dataset.download) return detail > 1 || download(control);
  if (control.dataset.save) return detail > 1 || saveChart(control);
  if (control.dataset.then) document.querySelector(control.dataset.then)?.focus();
  if (control.dataset.set) return set(control);
  if (!(add || toggle || tick)) return;
  const value = decodeURIComponent(control.value);
  changeAddress((state) => {
    if (tick) {
      for (const sign of "+-") state.delete(name, sign + value);
      state.append(name, (control.checked ? "+" : "-") + value);
      state.delete("page");
    } else if (toggle && state.has(toggle, value)) state.delete(toggle, value);
    else state.append(add ?? toggle, value);
  });
});

addEventListener("input", ({ target }) => {
  clearErrors();
  if (target.matches("input[data-set]:not([data-whole])")) whenQuiet(() => set(target));
  if (target.list?.id === "paths" && !target.value.includes("://")) whenQuiet(() => suggest(target));
});

// What was typed as a page number gives way to the page that is shown.
addEventListener("change", async ({ target }) => {
  if (!target.dataset.set) return;
  await set(target);
  if (target.dataset.set === "page") target.value = target.defaultValue;
});

async function suggest(input) {
  const response = await ask(`/paths?${new URLSearchParams({ path: input.value })}`).catch(() => null);
  if (response?.ok) input.list.replaceChildren(...(await response.json()).map((path) => new Option("", path)));
}

addEventListener("submit", async (event) => {
  const form = event.target;
  // Read first: the page may be drawn again while the question stands.
  const action = form.getAttribute("action");
  if (!action) return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form));
  for (const tick of new URLSearchParams(location.search).getAll("tick")) body.append("tick", tick);
  const place = form.closest("[data-errors]") ?? form;
  if (form.ariaBusy || (form.dataset.confirm && !(await confirmed(form)))) return;
  clearErrors();
  form.ariaBusy = "true";
  const answer = await post(action, body);
  form.ariaBusy = null;
  if (answer.error) showError(place, answer.error);
  else if ("reset" in form.dataset) form.reset();
  else for (const field of form.querySelectorAll("[name=paths]")) field.value = withoutSecrets(field.value);
  if (answer.go && answer.go !== location.pathname) location.assign(answer.go);
  else refresh();
});

async function post(action, body) {
  try {
    const response = await ask(action, { method: "POST", body });
    return response.status === 403 ? { error: await response.text() } : await response.json();
  } catch {
    return { error: "the dashboard is not answering" };
  }
}

async function download(button) {
  const place = button.closest(".card");
  if (button.ariaBusy) return;
  clearErrors();
  button.ariaBusy = "true";
  try {
    const address = new URL(button.dataset.download, location);
    for (const pair of new URLSearchParams(location.search)) address.searchParams.append(...pair);
    const response = await ask(address);
    if (response.ok) {
      const name = decodeURIComponent(response.headers.get("Content-Disposition").match(/UTF-8''(.*)/)[1]);
      save(await response.blob(), name); // browsers keep a large one on disk
    } else {
      const text = await response.text();
      showError(place, new DOMParser().parseFromString(text, "text/html").querySelector("[data-cause]")?.textContent ?? text);
    }
  } catch {
    showError(place, "the download broke off: the dashboard is not answering, or the browser has no room for the file");
  }
  button.ariaBusy = null;
}

function saveChart(button) {
  const svg = button.closest(".card").querySelector(".chart svg").cloneNode(true);
  for (const { dataset } of svg.querySelectorAll("g")) for (const name in dataset) delete dataset[name];
  save(new Blob([new XMLSerializer().serializeToString(svg)]), button.dataset.save);
}

function save(blob, name) {
  const file = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href: file, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(file), SAVING);
}

function clearErrors() {
  for (const error of document.querySelectorAll("[data-own]")) error.remove();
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
