// Nodes, with their allocations drawn to scale.

import { h } from "../core/dom.js";
import { href, joinName } from "../core/place.js";
import { counted, cpuAndMemory, mebibytes, megahertz, percent, short, sum } from "../core/words.js";
import { useLine } from "./layout.js";
import { status, TROUBLES } from "./status.js";

/** As many as the style sheet has. Smaller jobs share a grey. */
const HUES = 8;

/** @type {{ label: string, key: "cpuMhz" | "memoryMb", unit: (amount: number) => string }[]} */
const DIMENSIONS = [
  { label: "CPU", key: "cpuMhz", unit: megahertz },
  { label: "Mem", key: "memoryMb", unit: mebibytes },
];

/** A child is drawn as its parent is. @param {api.Tenant} tenant */
function family({ namespace, jobId }) {
  return { namespace, id: jobId.replace(/\/(dispatch|periodic)-.*/, "") };
}

/** By its name where it can be, so that a job keeps its colour as others come and go. @param {string[]} names */
function huesOf(names) {
  /** @type {Map<string, number>} */
  const hues = new Map();
  for (const name of names) {
    let hue = [...name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 65_521, 0) % HUES;
    while ([...hues.values()].includes(hue)) hue = (hue + 1) % HUES;
    hues.set(name, hue);
  }
  return hues;
}

export class FleetMap {
  /** @param {api.FoundNode[]} nodes They share one scale, and one colour for each job. */
  constructor(nodes) {
    this.nodes = nodes;
    const tenants = nodes.flatMap((node) => node.tenants);
    const well = tenants.filter((tenant) => !TROUBLES[tenant.trouble]);
    const jobs = [...Map.groupBy(well, (tenant) => joinName(family(tenant)))].map(([name, own]) => ({
      name,
      memory: sum(own, (tenant) => tenant.resources.memoryMb),
    }));
    const largest = jobs.toSorted((a, b) => b.memory - a.memory).slice(0, HUES);
    this.hues = huesOf(largest.map(({ name }) => name).toSorted());
    this.hasOthers = jobs.length > HUES;
    this.hasTrouble = well.length < tenants.length;
  }

  /** @param {api.FoundNode} found */
  bars({ node, tenants, used }) {
    const rows = DIMENSIONS.map(({ label, key, unit }) => {
      const [capacity, allocated] = [node.capacity[key], node.allocated[key]];
      const whole = Math.max(capacity, allocated);
      const unseen = allocated - sum(tenants, (tenant) => tenant.resources[key]);
      const largest = Math.max(...this.nodes.map((other) => other.node.capacity[key]));
      const track = h(
        "div.track",
        tenants.map((tenant) => this.tile(tenant, percent(tenant.resources[key], whole))),
        unseen > 0 && h("span.tile", { style: `width: ${percent(unseen, whole)}`, title: "Other allocations" }),
      );
      const share = capacity > 0 ? Math.round((100 * allocated) / capacity) : 0;
      const title = `${unit(allocated)} of ${unit(capacity)} allocated${used ? `, and ${unit(used[key])} in use` : ""}`;
      const drawing = { style: `width: ${percent(capacity, largest)}`, title, "aria-hidden": "true" };
      return [
        h("span", label),
        h("div", drawing, track, useLine(used?.[key] ?? 0, whole)),
        h("span.figure", `${share}%`),
      ];
    });
    return h("div.holdings", rows);
  }

  /**
   * @param {api.Tenant} tenant
   * @param {string} width
   */
  tile(tenant, width) {
    const trouble = TROUBLES[tenant.trouble]?.[1];
    const hue = this.hues.get(joinName(family(tenant))) ?? "none";
    const about = [`${tenant.jobId} (${short(tenant.allocationId)})`, cpuAndMemory(tenant.resources), trouble];
    return h("a.tile", {
      key: tenant.allocationId,
      class: `hue-${hue} ${trouble ? "troubled" : tenant.running ? "" : "pending"}`,
      style: `width: ${width}`,
      title: about.filter(Boolean).join("\n"),
      href: href(["allocations", tenant.allocationId]),
      // The node's page lists the same for the keyboard.
      tabindex: -1,
    });
  }

  legend() {
    const key = (/** @type {[string, number]} */ [name, hue]) =>
      h("a", { href: href(["jobs", name]) }, h("i.tile", { class: `hue-${hue}` }), name.replace(/@default$/, ""));
    return h(
      "div.legend",
      [...this.hues].map(key),
      this.hasOthers && h("span", h("i.tile"), "other jobs"),
      this.hasTrouble && h("span", h("i.tile.troubled"), "in trouble"),
      this.nodes.some(({ used }) => used) && h("span", h("i.use"), "in use"),
    );
  }

  cards() {
    const card = (/** @type {api.FoundNode} */ found) => {
      const { node, standing, allocations } = found;
      const name = h("a.name", { href: href(["nodes", node.id]) }, node.name);
      const note = standing === "NODE_STANDING_READY" ? h("span.dim", counted(allocations, "alloc")) : status(standing);
      return h("li", { key: node.id }, h("div.label", name, note), this.bars(found));
    };
    return [h("ul.fleet", this.nodes.map(card)), this.legend()];
  }
}
