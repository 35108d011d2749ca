// Shows a chart's nearest point under the pointer, or the one that the arrow keys have reached. Always as text.
// A click, or Enter, opens the point's data-href.

const tip = Object.assign(document.createElement("div"), { id: "tooltip", role: "status", hidden: true });
const [key, figures] = ["bdi", "span"].map((tag) => tip.appendChild(document.createElement(tag)));
const mark = Object.assign(document.createElement("div"), { id: "mark", hidden: true });
document.body.append(mark, tip);
let current;

function show(point) {
  current = point;
  tip.hidden = mark.hidden = !point;
  if (!point) return;
  key.textContent = point.dataset.key;
  figures.textContent = point.dataset.figures;
  const { x, y } = middle(point);
  const left = Math.max(8, Math.min(x + 12, document.documentElement.clientWidth - tip.offsetWidth - 8));
  mark.style.translate = `${x}px ${y}px`;
  tip.style.translate = `${left}px ${Math.max(8, y - tip.offsetHeight - 10)}px`;
}

function middle(point) {
  const box = point.querySelector("circle").getBoundingClientRect();
  return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
}

const pointsAround = (element) => [...(element.closest?.(".chart")?.querySelectorAll("g") ?? [])];

// A scatter plot's nearest point may lie in any direction. In the other charts only the place across counts.
function nearest({ target, clientX, clientY }) {
  if (target.matches?.(".chart .label")) return target.parentNode;
  const points = pointsAround(target);
  const isScatter = points[0]?.closest(".scatter");
  const distances = points.map(middle).map(({ x, y }) => Math.hypot(x - clientX, isScatter ? y - clientY : 0));
  return points[distances.indexOf(Math.min(...distances))];
}

for (const type of ["pointermove", "pointerdown"]) addEventListener(type, (event) => show(nearest(event)));

const open = (point) => point?.dataset.href && location.assign(point.dataset.href);

// A finger has no other way to ask for a tooltip.
addEventListener("click", (event) => event.pointerType === "touch" || open(nearest(event)));

addEventListener("keydown", (event) => {
  const points = pointsAround(event.target);
  const place = points.indexOf(current);
  if (event.key === "Enter") return open(points[place]);
  const last = points.length - 1;
  const next = { ArrowLeft: Math.max(place - 1, 0), ArrowRight: Math.min(place + 1, last), Home: 0, End: last }[event.key];
  if (points[next]) {
    event.preventDefault();
    points[next].querySelector("circle").scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  show(points[next]);
});

for (const type of ["scroll", "redrawn"]) addEventListener(type, () => show(current?.isConnected ? current : null), true);
