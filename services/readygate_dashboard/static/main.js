// Keeps the page current, and says so when it is not.

import { byId, update } from "./dom.js";
import { showFleet } from "./fleet.js";
import { toneOf } from "./parts.js";
import { poll } from "./poll.js";
import { SECTIONS, staleness, totals } from "./sections.js";
import { startWhy } from "./why.js";

const LIVENESS = { live: "Live", stale: "Stale", gone: "Disconnected" };
let stop = () => {};
let answeredAt = null;

function show({ view, fleet }) {
  answeredAt = new Date();
  update(byId("totals"), totals(view, fleet));
  showFleet(fleet);
  for (const [id, section] of Object.entries(SECTIONS)) update(byId(id).lastElementChild, section(view));
  document.querySelector("main").hidden = false;
  const warning = staleness(view.freshness);
  showLiveness(warning ? "stale" : "live", warning);
}

function fail(problem) {
  const shown = answeredAt ? ` What you see is from ${answeredAt.toLocaleTimeString()}.` : "";
  showLiveness("gone", `${problem}${shown} Trying again.`);
}

function showLiveness(state, notice) {
  document.body.dataset.liveness = state;
  document.title = state === "live" ? "Readygate" : `${LIVENESS[state]}: Readygate`;
  byId("liveness").className = `badge ${toneOf(LIVENESS[state])}`;
  update(byId("liveness"), LIVENESS[state]);
  update(byId("notice"), notice);
}

function watch() {
  stop();
  stop = poll("api/view", { rack: new URLSearchParams(location.search).get("rack") ?? "" }, show, fail);
}

byId("rack-label").addEventListener("change", ({ target }) => {
  history.replaceState(null, "", `?${new URLSearchParams({ rack: target.value })}`);
  watch();
});
watch();
startWhy();
