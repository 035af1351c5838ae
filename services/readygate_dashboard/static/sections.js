// Each section but the map: a function of the view, under the id of its element.

import { el } from "./dom.js";
import { count, counted, duration } from "./format.js";
import { badge, empty, link, meter, table } from "./parts.js";

const byCount = (reasons) => Object.entries(reasons).sort((a, b) => b[1] - a[1]);
const reasonsOf = (held) => byCount(held.reasons).map(([reason, number]) => `${reason} ${count(number)}`).join(", ");
const domainOf = (labels) => Object.values(labels).join(", ") || "the cluster";
const none = () => el("span.muted", {}, "–");

function longestHeld(kind, held, now) {
  if (!held.count) return none();
  return [link(`${kind}/${held.oldest}`, held.oldest), ` ${duration(now - held.since)}`, el("small", {}, reasonsOf(held))];
}

export function totals(view, fleet) {
  const total = (section, title, number, note) => el("a", { href: `#${section}` }, title, el("b", {}, number), el("small", {}, note));
  const services = Object.values(view.health);
  const healthy = services.filter((service) => service.state === "Healthy").length;
  const longest = view.pods.count ? `the longest for ${duration(view.now - view.pods.since)}` : "none at a gate";
  return [
    total("fleet", "Nodes held", count(fleet.states.held ?? 0), `of ${counted(fleet.nodes, "node")}`),
    fleet.gpus > 0 && total("fleet", "GPUs in use", count(fleet.gpus_used), `of ${count(fleet.gpus)}`),
    total("waiting", "Pods waiting", count(view.pods.count), longest),
    total("groups", "Groups waiting", count(view.waiting_groups), `of ${counted(view.groups.total, "group")}`),
    total("pipeline", "Services healthy", services.length ? healthy : "?", services.length ? `of ${services.length}` : "unknown"),
  ];
}

function waiting({ pods, oldest_pods, now }) {
  if (!pods.count) return empty("No pod waits at one of Readygate's gates.");
  return el(
    "div.halves",
    {},
    table("Pods by reason", { rows: byCount(pods.reasons) }, "", [
      ["Reason", "text", ([reason]) => reason],
      ["Pods", "text", ([, number]) => meter(number / pods.count, count(number))],
    ]),
    table("Longest waits", { rows: oldest_pods }, "", [
      ["Longest waits", "name", (pod) => link(`pod/${pod.key}`, pod.key)],
      ["For", "number", (pod) => duration(now - pod.since)],
    ]),
  );
}

function ages(view) {
  if (!view.pods.count) return empty("Nothing to chart.");
  const most = Math.max(...Object.values(view.ages));
  const bar = ([band, pods]) =>
    el("li", {}, el("span", {}, band), el("i", { "--share": pods / most }), el("b", {}, count(pods)));
  return el("ol.chart", { "aria-label": "Waiting pods by age" }, Object.entries(view.ages).map(bar));
}

function domains(group) {
  if (Object.keys(group.domain).length) return `Placed in ${domainOf(group.domain)}`;
  const candidate = ({ domain, fits, message }) =>
    meter(fits / group.min_count, [el("b", {}, domainOf(domain)), ` fits ${fits} of ${group.min_count}`], message);
  return group.candidates.length ? group.candidates.map(candidate) : none();
}

const groups = (view) =>
  table("Groups", view.groups, "There are no PodGroups.", [
    ["Group", "name", (group) => link(`podgroup/${group.key}`, group.key)],
    ["Phase", "brief", (group) => badge(group.phase)],
    ["Needs", "number", (group) => group.min_count ?? none()],
    ["Gated", "number", (group) => count(group.gated)],
    ["Bound", "number", (group) => count(group.bound)],
    ["Reason", "prose", (group) => [group.reason || none(), el("small", {}, group.message)]],
    ["Domain, or the nearest", "prose", domains],
  ]);

const limit = ({ name, used, allowed, share }) => meter(share, `${used} of ${allowed} ${name}`);
const rate = ({ rate, releases_per_second: most }) => meter(rate / most, `${count(rate)} of ${most}`);

const tenants = (view) =>
  table("Tenants", view.tenants, "No Tenant has a managed namespace, and no other namespace has waiting pods.", [
    ["Tenant", "text", (tenant) => el("b", {}, tenant.name)],
    ["Gated", "number", (tenant) => count(tenant.held.count)],
    ["Queued", "number", (tenant) => count(tenant.queued)],
    ["In flight", "number", (tenant) => count(tenant.in_flight)],
    ["Active", "number", (tenant) => count(tenant.active)],
    ["Releases a second", "text", rate],
    ["Quota and limits", "prose", (tenant) => (tenant.limits.length ? tenant.limits.map(limit) : none())],
    ["Longest held", "prose", (tenant) => longestHeld("pod", tenant.held, view.now)],
  ]);

const rules = (view) =>
  table("Node rules", view.rules, "There are no NodeReadinessRules.", [
    ["Rule", "text", (rule) => el("b", {}, rule.name)],
    ["Mode", "brief", (rule) => badge(rule.mode)],
    ["Matched", "number", (rule) => count(rule.matched)],
    ["Held", "number", (rule) => count(rule.held.count)],
    ["Overdue", "number", (rule) => count(rule.overdue)],
    ["Longest held", "prose", (rule) => longestHeld("node", rule.held, view.now)],
  ]);

const policies = (view) =>
  table("Gate policies", view.policies, "There are no GatePolicies.", [
    ["Policy", "text", (policy) => [el("b", {}, policy.name), el("small", {}, policy.owner)]],
    ["Held", "number", (policy) => count(policy.held.count)],
    ["Longest held", "name", (policy) => longestHeld("pod", policy.held, view.now)],
  ]);

const audit = (view) =>
  table("Audit trail", { rows: view.audit }, view.audit_problem || "No decision has been recorded yet.", [
    ["Ago", "number", (entry) => duration(view.now - entry.time)],
    ["Action", "name", (entry) => [entry.action, el("small", {}, `by ${entry.actor}`)]],
    ["Object", "name", (entry) => [link(entry.subject), entry.rule && el("small", {}, `rule ${entry.rule}`)]],
    ["Reason", "prose", (entry) => entry.reason || none()],
  ]);

const pipeline = (view) =>
  table("Pipeline", { rows: Object.entries(view.health) }, view.health_problem, [
    ["Service", "name", ([name, health]) => [name, el("small", {}, health.message)]],
    ["State", "brief", ([, health]) => badge(health.state)],
    ["Replicas", "number", ([, health]) => health.replicas ?? none()],
    ["Lag", "number", ([, health]) => (health.watermark_age === null ? none() : duration(health.watermark_age))],
  ]);

export const SECTIONS = { waiting, ages, groups, tenants, rules, policies, audit, pipeline };

/** What to warn of, if the facts behind an answer are not current. */
export function staleness({ behind, age }) {
  if (!behind.length) return "";
  const what = behind.length > 3 ? `${behind.length} topics` : behind.join(", ");
  if (age === null) return `This data is incomplete: the bus has not yet delivered all of ${what}.`;
  if (age < 0) return "This data may be stale: the clocks of the dashboard and the condition-watcher differ.";
  return `This data is stale: it was last complete ${duration(age)} ago (behind: ${what}). Check the pipeline and NATS.`;
}
