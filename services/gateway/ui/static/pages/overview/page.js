// The cluster at a glance, with what is wrong first.

import { h } from "../../core/dom.js";
import { href, place } from "../../core/place.js";
import { read } from "../../core/read.js";
import { counted, mebibytes, megahertz, number, percent, relative, sum } from "../../core/words.js";
import { FleetMap } from "../../parts/fleet-map.js";
import { empty, figures, heading, loaded, meter, panel } from "../../parts/layout.js";
import { link } from "../../parts/links.js";
import { noNodes } from "../nodes.js";
import { attention, MAX_JOBS_NAMED } from "./attention.js";
import { demandPanel } from "./demand.js";
import { healthList, servicesHealth } from "./health.js";

const MAX_NODES_DRAWN = 24;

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
      panel("Capacity", loaded(nodes, capacity), h("span.dim", "Allocated, and in use")),
      panel("Jobs in the queue", loaded(jobs, queue)),
      panel("Drover's services", healthList(services), cluster && h("span.dim", `v${cluster.version}`)),
    ),
    Boolean(jobs.value?.queue.blocked) && demandPanel(namespace),
    panel(
      "Fleet",
      loaded(nodes, (found) => (total > 0 ? new FleetMap(found.nodes).cards() : noNodes())),
      more,
    ),
  ];
}

/** @param {api.SearchNodesResponse} found */
function capacity({ capacity: whole, allocated, used, measuredNodes, fullness }) {
  const ready = sum(fullness, (count) => count);
  if (ready === 0) return empty("No node takes work");
  const measured = measuredNodes > 0 ? used : undefined;
  const column = (/** @type {number} */ count, /** @type {number} */ tenth) =>
    h("span", {
      style: `height: ${percent(count, Math.max(...fullness))}`,
      title: `${counted(count, "node")} from ${tenth * 10}% to ${tenth * 10 + 10}% full`,
    });
  return h(
    "div.stack",
    meter("CPU", allocated.cpuMhz, whole.cpuMhz, megahertz, measured?.cpuMhz),
    meter("Memory", allocated.memoryMb, whole.memoryMb, mebibytes, measured?.memoryMb),
    meter("Disk", allocated.diskMb, whole.diskMb, mebibytes),
    measured &&
      measuredNodes < ready &&
      h("p.dim", `Use is known for ${number(measuredNodes)} of ${counted(ready, "node")}.`),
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
      ["To be planned", ready],
      ["Waiting for room", blocked, "warn"],
      ["Waiting to retry", delayed, "warn"],
      ["Waiting their turn", held],
    ]),
    readyTime && h("p.dim", "The oldest to be planned came ", relative(readyTime), "."),
  );
}
