// The map of racks. It is one stop for the Tab key; the arrow keys move within it.

import { byId, el, update } from "./dom.js";
import { count, counted, whyAddress } from "./format.js";

const STATES = {
  ready: "Ready",
  held: "Held",
  failing: "Failing, not held",
  down: "Not ready",
  cordoned: "Cordoned",
};
const MOST_NODES_WITH_NAMES = 120;

const map = byId("map");
const troubledOnly = byId("troubled-only");
let fleet = null;
let layout = ""; // the racks and names that are drawn: while it stays the same, cells are changed in place
let cells = [];
let current = null; // the one cell that Tab reaches

export function showFleet(latest) {
  fleet = latest;
  const racks = fleet.racks.filter((rack) => !troubledOnly.checked || rack.nodes.some(inTrouble));
  const wanted = JSON.stringify([fleet.rack_label, racks.map((rack) => [rack.name, rack.nodes.map((node) => node.name)])]);
  if (wanted !== layout) layOut(racks);
  layout = wanted;
  racks.flatMap((rack) => rack.nodes).forEach((node, index) => paint(cells[index], node));
  racks.forEach((rack, index) => {
    const use = map.children[index].querySelector(".rack-use");
    const text = rack.gpus ? `${count(rack.gpus_used)}/${count(rack.gpus)} GPUs` : counted(rack.nodes.length, "node");
    if (use.textContent !== text) use.textContent = text;
  });
  showLegend();
  showLabels();
  update(byId("map-note"), note(racks));
  byId("fleet").classList.toggle("without-nodes", !fleet.nodes);
}

const inTrouble = (node) => node.state !== "ready";

function note(racks) {
  if (!fleet.nodes) return "The cluster has no nodes.";
  if (!racks.length) return "No rack has a node in trouble.";
  return fleet.left_out > 0 && `${counted(fleet.left_out, "more node")} not drawn. Nodes in trouble are drawn first.`;
}

function layOut(racks) {
  const hadFocus = map.contains(document.activeElement);
  const address = current?.getAttribute("href");
  const named = fleet.nodes <= MOST_NODES_WITH_NAMES;
  map.className = named ? "named" : "dense";
  map.replaceChildren(...racks.map((rack) => rackOf(rack, named)));
  cells = [...map.querySelectorAll(".node")];
  makeCurrent(cells.find((cell) => cell.getAttribute("href") === address) ?? cells[0]);
  if (hadFocus) (current ?? map).focus({ preventScroll: true });
}

function rackOf(rack, named) {
  const name = rack.name ?? (fleet.rack_label ? "Without the label" : "All nodes");
  const cellOf = (node) =>
    el("a.node", { href: whyAddress(`node/${node.name}`), tabindex: -1 }, named && el("span", {}, node.name));
  return el(
    "div.rack",
    { role: "group", "aria-label": name, "data-large": rack.nodes.length > (named ? 16 : 100) },
    el("div.rack-title", {}, el("span.rack-name", { title: name }, name), el("span.rack-use")),
    el("div.nodes", {}, rack.nodes.map(cellOf)),
  );
}

function paint(cell, node) {
  const gpus = node.gpus ? `, ${node.gpus_used} of ${node.gpus} GPUs in use` : "";
  const description = `${node.name}: ${STATES[node.state]}${node.rule ? ` (rule ${node.rule})` : ""}${gpus}`;
  if (cell.getAttribute("aria-label") === description) return;
  cell.setAttribute("aria-label", description);
  cell.dataset.state = node.state;
  cell.style.setProperty("--share", node.gpus ? Math.min(1, node.gpus_used / node.gpus) : 0);
  if (cell === document.activeElement || cell.matches(":hover")) describe(cell);
}

function showLegend() {
  const entries = Object.entries(STATES).map(([state, name]) =>
    el("li", {}, el("span.node", { "data-state": state }), name, el("b", {}, count(fleet.states[state] ?? 0))),
  );
  const gpus = el("li", {}, el("span.node", { "data-state": "ready", "--share": 0.5 }), "Filled by GPUs in use");
  update(byId("legend"), entries, fleet.gpus > 0 && gpus);
}

function showLabels() {
  const select = byId("rack-label");
  const keys = [...new Set([...fleet.labels, fleet.rack_label])].filter(Boolean).sort();
  update(select, keys.map((key) => el("option", { value: key }, key)));
  if (select.value !== fleet.rack_label) select.value = fleet.rack_label;
  select.parentElement.hidden = !keys.length;
}

function makeCurrent(cell) {
  if (current) current.tabIndex = -1;
  current = cell;
  if (current) current.tabIndex = 0;
}

function describe(cell) {
  byId("pointed").textContent = cell.getAttribute("aria-label");
}

function inRack(rack) {
  const others = rack?.querySelector(".nodes").children;
  const place = [...current.parentElement.children].indexOf(current);
  return others?.[Math.min(place, others.length - 1)];
}

function nextInTrouble(direction) {
  const start = cells.indexOf(current) + cells.length;
  for (let step = 1; step <= cells.length; step++) {
    const cell = cells[(start + direction * step) % cells.length];
    if (inTrouble(cell.dataset)) return cell;
  }
}

const MOVES = {
  arrowright: () => cells[cells.indexOf(current) + 1],
  arrowleft: () => cells[cells.indexOf(current) - 1],
  arrowdown: () => inRack(current.closest(".rack").nextElementSibling),
  arrowup: () => inRack(current.closest(".rack").previousElementSibling),
  home: () => cells[0],
  end: () => cells.at(-1),
  n: (event) => nextInTrouble(event.shiftKey ? -1 : 1),
};

map.addEventListener("keydown", (event) => {
  const move = MOVES[event.key.toLowerCase()];
  if (!move || !current || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  move(event)?.focus();
});
map.addEventListener("focusin", ({ target }) => {
  if (!target.matches(".node")) return;
  makeCurrent(target);
  describe(target);
});
map.addEventListener("pointerover", ({ target }) => target.closest(".node") && describe(target.closest(".node")));
troubledOnly.addEventListener("change", () => showFleet(fleet));
