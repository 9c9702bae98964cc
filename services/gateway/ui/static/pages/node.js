// One node.

import { cancelDrain, drainNode, switchEligibility } from "../actions/node.js";
import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { param } from "../core/place.js";
import { read } from "../core/read.js";
import { capital, clock, mebibytes, megahertz, moment, number, relative, short } from "../core/words.js";
import { button, picker, searchBox } from "../parts/fields.js";
import { awaited, bar, empty, facts, heading, loaded, meter, notice, panel } from "../parts/layout.js";
import { link } from "../parts/links.js";
import { allocationTable } from "../parts/listings.js";
import { isLive, mark, status } from "../parts/status.js";
import { pager, skipped, table } from "../parts/table.js";
import { MIB, samples, usageCharts } from "../parts/usage.js";

const PAGE_SIZE = 25;

/** @param {string} name */
export function nodePage(name) {
  const found = read("NodeService/GetNode", { node: name });
  const trail = [link("Nodes", ["nodes"])];
  if (!found.value) return [heading(name.replace(/^([0-9a-f]{8})-[0-9a-f-]{27}$/, "$1"), { trail }), awaited(found)];
  const { node } = found.value;
  const allocations = read("AllocationService/ListAllocations", { namespace: "*", node: node.id });
  const [isUp, isDraining] = [node.state === "NODE_STATE_READY", node.drain?.state === "DRAIN_STATE_DRAINING"];
  const badge = !isUp
    ? node.state
    : isDraining
      ? "draining"
      : node.eligible && !node.diskNearlyFull
        ? "ready"
        : "ineligible";
  const about = [
    h("code", short(node.id)),
    node.address,
    `Datacenter ${node.datacenter}`,
    `Pool ${node.nodePool}`,
    node.nodeClass && `Class ${node.nodeClass}`,
  ];
  const actions = isDraining
    ? button("End drain", () => cancelDrain(node))
    : [
        button(node.eligible ? "Make ineligible" : "Make eligible", () => switchEligibility(node)),
        button("Drain", () => drainNode(node, allocations), "danger"),
      ];
  const which = picker("allocations", "Allocations", [
    ["", "Current"],
    ["all", "With ended"],
  ]);
  return [
    heading(node.name, { trail, badge: status(badge), about, actions }),
    !isUp && notice("bad", "The cluster gave up on hearing from this node ", relative(node.stateTime), "."),
    node.diskNearlyFull && notice("warn", "Its disk is nearly full, so it takes no new work."),
    node.drain && (isDraining || !node.eligible) && drain(node.drain, allocations.value?.allocations ?? []),
    h(
      "div.columns.lopsided",
      panel("Allocated", allocated(node)),
      panel("In use on the machine", isUp ? usage(node) : empty("The node is silent")),
    ),
    panel("Allocations", loaded(allocations, listAllocations), which),
    h("div.columns", panel("Drivers and devices", abilities(node)), panel("Events", events(node))),
    panel("Attributes and meta", attributes(node), searchBox("q", "Search attributes")),
  ];
}

/**
 * @param {api.Drain} drain
 * @param {api.Allocation[]} allocations
 */
function drain({ state, startTime, endTime, deadline, ignoreSystemJobs }, allocations) {
  if (state !== "DRAIN_STATE_DRAINING") {
    const how = state === "DRAIN_STATE_COMPLETE" ? "was completed " : "was ended ";
    return notice("calm", `Its drain ${how}`, relative(endTime), ". It takes no work until it is made eligible.");
  }
  const live = allocations.filter(isLive);
  const leaving = live.filter((it) => it.stopReason !== "STOP_REASON_UNSPECIFIED").length;
  const gone = allocations.filter((it) => !isLive(it) && moment(it.stamp.modifyTime) >= moment(startTime)).length;
  const about = [
    h("span", "Began ", relative(startTime)),
    h("span", deadline ? ["Deadline ", relative(deadline)] : "No deadline"),
    leaving > 0 && h("span", `${number(leaving)} stopping`),
    ignoreSystemJobs && h("span", "System jobs stay"),
  ];
  const progress = bar(
    [
      [gone, "good", `${gone} have left`],
      [leaving, "busy", `${leaving} stopping`],
    ],
    gone + live.length,
  );
  const count = h("strong", `${number(gone)} of ${number(gone + live.length)} have left`);
  return panel("Drain", h("div.stack", h("div.meter", h("div", h("span.about", about), count), progress)));
}

/** @param {api.Node} node */
function allocated({ allocated: used, capacity }) {
  return h(
    "div.stack",
    meter("CPU", used.cpuMhz, capacity.cpuMhz, megahertz),
    meter("Memory", used.memoryMb, capacity.memoryMb, mebibytes),
    meter("Disk", used.diskMb, capacity.diskMb, mebibytes),
  );
}

/** @param {api.Node} node */
function usage({ id, capacity, reserved }) {
  const reading = samples(id, (signal) => call("UsageService/GetNodeUsage", { node: id }, { signal }));
  if (reading.error) return empty("It can't be measured", reading.error.message);
  return loaded(reading, (all) => {
    const series = all.map(({ at, answer: { cpuMhz, memory } }) => ({
      at,
      answer: { cpu: cpuMhz, memory: memory.totalBytes - memory.availableBytes },
    }));
    const memory = all.at(-1)?.answer.memory.totalBytes ?? capacity.memoryMb * MIB;
    return usageCharts(series, { cpu: capacity.cpuMhz + reserved.cpuMhz, memory }, "in all");
  });
}

/** @param {api.ListAllocationsResponse} listing */
function listAllocations({ allocations, nextPageToken }) {
  // What was lost with its node may still run there, and counts as allocated until the node says otherwise.
  const wanted = allocations.filter((it) => param("allocations") === "all" || isLive(it) || it.holdsResources);
  const page = wanted
    .toSorted((a, b) => b.stamp.createIndex - a.stamp.createIndex)
    .slice(skipped(), skipped() + PAGE_SIZE);
  return [
    page.length > 0 ? allocationTable(page, {}) : empty("Nothing runs here"),
    pager(page.length, PAGE_SIZE, wanted.length),
    nextPageToken && h("p.padded.dim", `The node has more than these ${number(allocations.length)}, live and ended.`),
  ];
}

/** @param {api.Node} node */
function abilities({ drivers, networkModes, hostVolumes, devices }) {
  /** @type {(kind: string, name: string, works: boolean, about: string) => { kind: string, name: Child, key: string, about: string }} */
  const row = (kind, name, works, about) => ({
    kind,
    key: `${kind} ${name}`,
    name: mark(works ? "good" : "calm", name),
    about: about || (works ? "Available" : "Not available"),
  });
  const rows = [
    ...drivers.map((it) => row("Driver", it.name, it.healthy, it.description)),
    ...networkModes.map((it) => row("Network", it.name, it.available, it.description)),
    ...hostVolumes.map((it) => row("Volume", it.name, true, `${it.path}${it.readOnly ? ", read-only" : ""}`)),
    ...devices.map((it) => row("Device", it.name, true, `${it.ids.length} of them`)),
  ];
  return table(rows, (it) => it.key, [
    ["Kind", (it) => it.kind, "dim whole"],
    ["Name", (it) => it.name],
    ["", (it) => capital(it.about), "wide dim"],
  ]);
}

/** @param {api.Node} node */
function events(node) {
  return table(node.events.toReversed(), (it) => `${it.time} ${it.message}`, [
    ["When", (it) => clock(moment(it.time)), "dim whole"],
    ["What", (it) => it.message, "wide"],
  ]);
}

/** As constraints name them. @param {api.Node} node */
function attributes(node) {
  /** @type {(prefix: string, values: Record<string, string>) => [string, string][]} */
  const named = (prefix, values) => Object.entries(values).map(([name, value]) => [`${prefix}.${name}`, value || '""']);
  const all = [...named("meta", node.meta).toSorted(), ...named("attr", node.attributes).toSorted()];
  const rows = all.filter((row) => row.join(" ").toLowerCase().includes(param("q").toLowerCase()));
  return rows.length > 0 ? h("div.stack.attributes", facts(rows)) : empty("No attribute matches");
}
