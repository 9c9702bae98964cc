// The work that waits for room, and whether more nodes would give it any.

import { h } from "../../core/dom.js";
import { read } from "../../core/read.js";
import { capital, counted, cpuAndMemory, number } from "../../core/words.js";
import { empty, loaded, panel } from "../../parts/layout.js";
import { jobLink } from "../../parts/links.js";
import { table } from "../../parts/table.js";

/** Of each kind. */
const MAX_ROWS = 5;

/** @param {string} namespace */
export function demandPanel(namespace) {
  const found = read("DiagnosisService/GetDemand", { namespace }, { every: 5000 });
  const all = found.value?.all;
  const total = all && h("span.dim", `${counted(all.allocations, "allocation")} · ${cpuAndMemory(all.total)}`);
  return panel("Unplaced demand", loaded(found, demand), total);
}

/** @param {api.GetDemandResponse} found */
function demand({ all, classes, unserved }) {
  if (all.allocations === 0) return empty("Nothing waits for room");
  const served = classes.slice(0, MAX_ROWS).map((it) => {
    const kind = [it.datacenter, it.nodePool, it.nodeClass].filter(Boolean).join(" / ");
    const remedy = `Add at least ${counted(it.minNewNodes, "node")} to the ${number(it.readyNodes)} ready there`;
    return { key: kind, subject: `Work for ${kind}`, remedy, asks: it.asks };
  });
  const misfits = unserved.slice(0, MAX_ROWS).map((it) => ({
    key: `${it.namespace}/${it.jobId}/${it.group}`,
    subject: [jobLink(it), it.jobs > 1 && ` and ${number(it.jobs - 1)} more`],
    remedy: [capital(it.reason), h("span.dim", ". More of the same nodes would not help")],
    asks: it.asks,
  }));
  const rows = [...served, ...misfits];
  const omitted = classes.length + unserved.length - rows.length;
  return [
    table(rows, (it) => it.key, [
      ["What waits", (it) => it.subject, "subject whole"],
      ["", (it) => it.remedy, "note"],
      ["Allocations", (it) => number(it.asks.allocations), "figure minor"],
      ["In all", (it) => cpuAndMemory(it.asks.total), "figure dim"],
    ]),
    omitted > 0 && h("p.padded.dim", h("code", "drover demand"), ` has ${counted(omitted, "more row")}.`),
  ];
}
