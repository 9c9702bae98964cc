// The cluster at a glance, with what is wrong first.

import { h } from "../../core/dom.js";
import { href, place } from "../../core/place.js";
import { read } from "../../core/read.js";
import { counted, cpuAndMemory, mebibytes, megahertz, number, percent, relative, sum } from "../../core/words.js";
import { FleetMap } from "../../parts/fleet-map.js";
import { empty, figures, heading, loaded, meter, panel } from "../../parts/layout.js";
import { jobLink, link } from "../../parts/links.js";
import { table } from "../../parts/table.js";
import { noNodes } from "../nodes.js";
import { attention, MAX_JOBS_NAMED } from "./attention.js";
import { healthList, servicesHealth } from "./health.js";

const MAX_NODES_DRAWN = 24;
const MAX_DEMANDS = 8;

export function overviewPage() {
  const { namespace } = place();
  const cluster = read("ClusterService/GetCluster", {}, { every: 60_000, optional: true }).value;
  const health = read("OverviewService/GetHealth", {}, { every: 5000, optional: true });
  const condition = "JOB_CONDITION_TROUBLED";
  const jobs = read("OverviewService/SearchJobs", { namespace, condition, pageSize: MAX_JOBS_NAMED });
  const nodes = read("OverviewService/SearchNodes", { pageSize: MAX_NODES_DRAWN });
  const services = servicesHealth(health, jobs);
  const total = sum(nodes.value?.counts ?? [], (it) => it.nodes);
  const about = [
    cluster && `Region ${cluster.region}`,
    nodes.value && counted(total, "node"),
    jobs.value && counted(jobs.value.troubled + jobs.value.active, "job"),
    nodes.value && counted(nodes.value.allocations, "allocation"),
  ];
  const more = total > MAX_NODES_DRAWN && [
    h("span.dim", `The first ${MAX_NODES_DRAWN}`),
    link(`All ${number(total)} nodes`, ["nodes"]),
  ];
  return [
    heading("Overview", { about, actions: h("a.button.primary", { href: href(["run"]) }, "Run a job") }),
    attention(services, jobs, nodes),
    h(
      "div.columns.three",
      panel("Allocated", loaded(nodes, capacity)),
      panel("Jobs that wait", loaded(jobs, queue)),
      panel("Drover's services", healthList(services), cluster && h("span.dim", `v${cluster.version}`)),
    ),
    panel(
      "Fleet",
      loaded(nodes, (found) => (total > 0 ? new FleetMap(found.nodes).cards() : noNodes())),
      more,
    ),
    Boolean(jobs.value?.queue.blocked) &&
      panel("Unplaced demand", loaded(read("DiagnosisService/GetDemand", { namespace }, { every: 5000 }), demand)),
  ];
}

/** @param {api.SearchNodesResponse} found */
function capacity({ capacity: whole, allocated, fullness }) {
  const ready = sum(fullness, (count) => count);
  if (ready === 0) return empty("No node takes work");
  const column = (/** @type {number} */ count, /** @type {number} */ tenth) =>
    h("span", {
      style: `height: ${percent(count, Math.max(...fullness))}`,
      title: `${counted(count, "node")} from ${tenth * 10}% to ${tenth * 10 + 10}% full`,
    });
  return h(
    "div.stack",
    meter("CPU", allocated.cpuMhz, whole.cpuMhz, megahertz),
    meter("Memory", allocated.memoryMb, whole.memoryMb, mebibytes),
    meter("Disk", allocated.diskMb, whole.diskMb, mebibytes),
    ready > MAX_NODES_DRAWN &&
      h(
        "div",
        h("div.histogram", { role: "img", "aria-label": `Nodes by tenths full: ${fullness}` }, fullness.map(column)),
        h("div.axis", h("span", "empty"), h("span", `${number(ready)} ready nodes`), h("span", "full")),
      ),
  );
}

/** @param {api.SearchJobsResponse} found */
function queue({ queue: { ready, readyTime, blocked, delayed, held } }) {
  return h(
    "div.stack.two-by-two",
    figures([
      ["For a scheduler", ready],
      ["For room", blocked, "warn"],
      ["For a retry", delayed, "warn"],
      ["For their turn", held],
    ]),
    readyTime && h("p.dim", "The oldest asked for a scheduler ", relative(readyTime), "."),
  );
}

/** @param {api.GetDemandResponse} found */
function demand({ all, classes, unserved }) {
  if (all.allocations === 0) return empty("Nothing waits for room");
  const kind = (/** @type {api.ClassDemand} */ it) =>
    [it.datacenter, it.nodePool, it.nodeClass].filter(Boolean).join(" / ");
  const omitted = Math.max(0, classes.length - MAX_DEMANDS) + Math.max(0, unserved.length - MAX_DEMANDS);
  return [
    h(
      "p.padded",
      "Waiting for room: ",
      h("strong", counted(all.allocations, "allocation")),
      ` (${cpuAndMemory(all.total)}).`,
    ),
    classes.length > 0 &&
      table(classes.slice(0, MAX_DEMANDS), kind, [
        ["New nodes would help", kind, "whole"],
        ["", (it) => `Add at least ${number(it.minNewNodes)} to the ${number(it.readyNodes)} that are ready`, "wide"],
        ["Allocations", (it) => number(it.asks.allocations), "figure minor"],
        ["In all", (it) => cpuAndMemory(it.asks.total), "figure dim minor"],
      ]),
    unserved.length > 0 &&
      table(unserved.slice(0, MAX_DEMANDS), (it) => `${it.namespace}/${it.jobId}/${it.group}`, [
        ["More of the same would not", (it) => [jobLink(it), it.jobs > 1 && ` and ${number(it.jobs - 1)} more`]],
        ["", (it) => it.reason, "wide"],
        ["Allocations", (it) => number(it.asks.allocations), "figure minor"],
        ["In all", (it) => cpuAndMemory(it.asks.total), "figure dim minor"],
      ]),
    omitted > 0 && h("p.padded.dim", h("code", "drover demand"), ` has ${counted(omitted, "more row")}.`),
  ];
}
