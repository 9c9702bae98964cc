// Taking a node in and out of service.

import { change, token } from "../core/api.js";
import { h } from "../core/dom.js";
import { joinName } from "../core/place.js";
import { counted } from "../core/words.js";
import { ask } from "../parts/dialog.js";
import { bound, checkbox, field, select } from "../parts/fields.js";
import { loaded } from "../parts/layout.js";
import { jobLink } from "../parts/links.js";
import { isLive } from "../parts/status.js";
import { table } from "../parts/table.js";

/** @type {import("../parts/fields.js").Options} */
const DEADLINES = [
  ["3600s", "After 1 hour"],
  ["600s", "After 10 minutes"],
  ["60s", "After 1 minute"],
  ["0s", "At once"],
  ["", "Never"],
];

/** @param {api.ListAllocationsResponse} listing */
function moved({ allocations, nextPageToken }) {
  const live = allocations.filter(isLive);
  const jobs = [...Map.groupBy(live, (it) => joinName({ namespace: it.namespace, id: it.jobId }))];
  const count = [nextPageToken && "at least ", h("strong", counted(live.length, "allocation"))];
  return [
    h(
      "p",
      "This moves or stops ",
      count,
      token() && ", with any that your token may not read",
      ". The node then takes no new work.",
    ),
    live.length > 0 &&
      table(jobs, ([name]) => name, [
        ["Job", ([, [first]]) => first && jobLink(first), "wide"],
        ["Allocations", ([, own]) => own.length, "figure"],
      ]),
  ];
}

/**
 * @param {api.Node} node
 * @param {Reading<api.ListAllocationsResponse>} allocations
 */
export function drainNode(node, allocations) {
  const form = { deadline: "3600s", ignoreSystemJobs: false };
  ask({
    title: `Drain ${node.name}?`,
    verb: "Drain node",
    destroys: true,
    body: () => [
      loaded(allocations, moved),
      field(
        "Stop what is left",
        select(bound(form, "deadline"), DEADLINES),
        "Until then, services move a few at a time and batch work may finish",
      ),
      checkbox("Leave system jobs running", form, "ignoreSystemJobs"),
    ],
    act: async () => {
      await change("NodeService/DrainNode", { ...form, node: node.id, deadline: form.deadline || undefined });
      return `Draining ${node.name}`;
    },
  });
}

/** @param {api.Node} node */
export function cancelDrain(node) {
  const form = { keepIneligible: false };
  ask({
    title: `End the drain of ${node.name}?`,
    verb: "End drain",
    body: () => [
      h("p", "What was already asked to stop still stops."),
      checkbox("Keep new work off the node", form, "keepIneligible"),
    ],
    act: async () => {
      await change("NodeService/CancelDrain", { ...form, node: node.id });
      return `${node.name} is no longer draining`;
    },
  });
}

/** @param {api.Node} node */
export function switchEligibility({ id, name, eligible }) {
  ask({
    title: eligible ? `Keep new work off ${name}?` : `Let ${name} take work?`,
    verb: eligible ? "Make ineligible" : "Make eligible",
    body: () => h("p", eligible ? "What runs there stays." : "Waiting work may be placed there at once."),
    act: async () => {
      await change("NodeService/SetEligibility", { node: id, eligible: !eligible });
      return `${name} is ${eligible ? "ineligible" : "eligible"}`;
    },
  });
}
