// The pieces that the sections are made of.

import { el } from "./dom.js";
import { count, whyAddress } from "./format.js";

const TONES = {
  good: ["Healthy", "Scheduled", "Released", "Ready", "Live"],
  warn: ["Degraded", "Stalled", "Waiting", "SchedulingGated", "Unschedulable", "Held", "Stale", "paused"],
  bad: ["Down", "Expired", "NotReady", "Disconnected", "invalid"],
};
const EXPLAINED = /^(pod|node|podgroup)\//;

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";

export const badge = (word) => el(`span.badge.${toneOf(word)}`, {}, word);

export const empty = (text) => el("p.empty", {}, text);

/** A link to the subject's `why`, if it is of a kind that has one. */
export const link = (subject, text = subject) =>
  EXPLAINED.test(subject) ? el("a", { href: whyAddress(subject) }, text) : text;

export const meter = (share, text, note) =>
  el("div.meter", {}, el("i", { "--share": Math.min(1, share) }), el("span", {}, text), note && el("small", {}, note));

/** Each column is `[heading, class, row => content]`. */
export function table(name, { rows, total }, whenEmpty, columns) {
  if (!rows.length) return empty(whenEmpty);
  const headings = columns.map(([heading, kind]) => el(`th.${kind}`, { scope: "col" }, heading));
  const cell = (row, heading, kind, content) => el(`td.${kind}`, { "data-heading": heading }, content(row));
  const line = (row) => el("tr", {}, columns.map((column) => cell(row, ...column)));
  const whole = el(columns.length > 2 ? "table.stacks" : "table", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, rows.map(line)));
  return [
    el("div.scrolls", { tabindex: 0, role: "region", "aria-label": name }, whole),
    total > rows.length && el("small", {}, `The first ${rows.length} of ${count(total)}, with what is held on top.`),
  ];
}
