// The `why` of one pod, node or group, in a dialog. Its subject is in the address, so it can be shared.

import { byId, el, update } from "./dom.js";
import { duration, whyAddress } from "./format.js";
import { badge, empty, link } from "./parts.js";
import { poll } from "./poll.js";
import { staleness } from "./sections.js";

const PREFIX = whyAddress("");
const dialog = byId("why");
let stop = () => {};

function subjectInAddress() {
  if (!location.hash.startsWith(PREFIX)) return "";
  const written = location.hash.slice(PREFIX.length);
  try {
    return decodeURIComponent(written);
  } catch {
    return written; // cut short in a copy: the answer will say that there is no such thing
  }
}

function follow() {
  const subject = subjectInAddress();
  stop();
  if (!subject) return dialog.close();
  update(byId("why-title"), subject);
  update(byId("why-notice"));
  update(byId("why-answer"), empty("Looking…"));
  if (!dialog.open) dialog.showModal();
  const show = ({ answer, now, freshness }) => {
    update(byId("why-notice"), staleness(freshness));
    const missing = "Readygate knows of no such object. It may have finished or been deleted; a pod or group needs its namespace.";
    update(byId("why-answer"), answer ? explanation(answer, now, subject) : empty(missing));
  };
  const fail = (problem, refused) => {
    update(byId("why-notice"), problem);
    if (refused) update(byId("why-answer"));
  };
  stop = poll("api/why", { subject }, show, fail);
}

function explanation(answer, now, subject) {
  if (answer.state === "Running" && answer.kind === "pod" && !answer.causes.length) {
    // The bus carries no container statuses, so it may as well be failing to pull its image.
    return [badge("Bound"), empty("It has a node. To see whether its containers have started, use readygate why.")];
  }
  const advice = ({ text, command }) => el("li", {}, text, command && el("code", {}, command));
  const unseen = Object.entries(answer.unseen);
  return [
    el("p", {}, badge(answer.state), answer.since && ` for ${duration(now - Date.parse(answer.since) / 1000)}`),
    answer.causes.length ? [el("h3", {}, "Why"), causes(answer.causes, subject)] : empty("Nothing of Readygate's holds it."),
    answer.advice.length > 0 && [el("h3", {}, "What to do"), el("ul", {}, answer.advice.map(advice))],
    unseen.length > 0 && [el("h3", {}, "Not seen"), el("ul", {}, unseen.map(([part, why]) => el("li", {}, `${part}: ${why}`)))],
  ];
}

function causes(list, subject) {
  const item = (cause) => {
    const about = cause.about && `${cause.about.kind}/${cause.about.key}`;
    const title = [el("b", {}, cause.reason), about && about !== subject && [" ", el("span.muted", {}, link(about))]];
    const deeper = cause.causes.length > 0 && causes(cause.causes, about || subject);
    return el("li", {}, el("p", {}, title), el("p", {}, cause.message), deeper);
  };
  return el("ul.causes", {}, list.map(item));
}

export function startWhy() {
  addEventListener("hashchange", follow);
  // Not by following the link: the browser would take the focus from it, and could not give it back on closing.
  addEventListener("click", (event) => {
    const address = event.target.closest("a")?.getAttribute("href");
    if (!address?.startsWith(PREFIX) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    open(address);
  });
  byId("ask").addEventListener("submit", (event) => {
    event.preventDefault();
    open(whyAddress(byId("subject").value.trim()));
  });
  dialog.addEventListener("click", ({ target, offsetX }) => target === dialog && offsetX < 0 && dialog.close());
  dialog.addEventListener("close", () => {
    if (dialog.open) return; // opened again before this event came
    stop();
    if (subjectInAddress()) history.replaceState(null, "", location.pathname + location.search);
  });
  follow();
}

function open(address) {
  history.pushState(null, "", address);
  follow();
}
