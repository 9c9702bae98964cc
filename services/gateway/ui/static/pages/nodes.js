// The list of nodes.

import { h } from "../core/dom.js";
import { here, href, param } from "../core/place.js";
import { search } from "../core/read.js";
import { capital, cpuAndMemory, number, sum, word } from "../core/words.js";
import { searchBox } from "../parts/fields.js";
import { FleetMap } from "../parts/fleet-map.js";
import { empty, heading, loaded, tabs } from "../parts/layout.js";
import { link } from "../parts/links.js";
import { status } from "../parts/status.js";
import { pager, skipped, table } from "../parts/table.js";

const PAGE_SIZE = 50;
/** @type {api.NodeStanding[]} */
const STANDINGS = [
  "NODE_STANDING_READY",
  "NODE_STANDING_DRAINING",
  "NODE_STANDING_INELIGIBLE",
  "NODE_STANDING_DISCONNECTED",
  "NODE_STANDING_DOWN",
];

export function noNodes() {
  return empty("No nodes yet", "Start ", h("code", "drover client"), " on each machine that should run work.");
}

export function nodesPage() {
  const [standing, text] = [STANDINGS.find((it) => word(it) === param("show")), param("q").trim()];
  const found = search("OverviewService/SearchNodes", { text, standing, skip: skipped(), pageSize: PAGE_SIZE });
  /** @param {api.NodeStanding} [only] */
  const count = (only) => found.value && sum(found.value.counts, (it) => (only && it.standing !== only ? 0 : it.nodes));
  const views = [undefined, ...STANDINGS.filter((it) => it === standing || count(it))];
  const nothing = () =>
    text || standing || skipped() ? empty("No node matches", link("Show all nodes", ["nodes"])) : noNodes();
  return [
    heading("Nodes"),
    h(
      "div.toolbar",
      tabs(views.map((it) => [capital(word(it ?? "all")), here({ show: it && word(it) }), it === standing, count(it)])),
      h("div.filters", searchBox("q", "Name, datacenter, class, pool")),
    ),
    h(
      "section.panel",
      loaded(found, ({ nodes }) => [
        nodes.length > 0 ? nodeTable(nodes) : nothing(),
        pager(nodes.length, PAGE_SIZE, count(standing) ?? 0),
      ]),
    ),
  ];
}

/** @param {api.FoundNode[]} nodes */
function nodeTable(nodes) {
  const map = new FleetMap(nodes);
  const rows = table(nodes, ({ node }) => node.id, [
    ["Node", ({ node }) => h("a.name.whole", { href: href(["nodes", node.id]) }, node.name)],
    ["State", ({ standing }) => status(standing)],
    ["Allocated", (it) => map.bars(it), "wide"],
    ["Allocations", (it) => number(it.allocations), "figure minor"],
    ["Capacity", ({ node }) => cpuAndMemory(node.capacity), "figure dim minor"],
    ["Datacenter", ({ node }) => node.datacenter, "dim minor whole"],
    ["Pool", ({ node }) => node.nodePool, "dim minor whole"],
    nodes.some(({ node }) => node.nodeClass) && ["Class", ({ node }) => node.nodeClass, "dim minor whole"],
  ]);
  return [rows, map.legend()];
}
