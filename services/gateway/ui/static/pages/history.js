// Finished work, and who did what.

import { h } from "../core/dom.js";
import { retain } from "../core/live.js";
import { choice, here, href, param, place } from "../core/place.js";
import { search } from "../core/read.js";
import { clock, counted, moment } from "../core/words.js";
import { picker, searchBox } from "../parts/fields.js";
import { empty, heading, loaded, notice, tabs } from "../parts/layout.js";
import { allocationLink, jobLink, nodeLink } from "../parts/links.js";
import { allocationTable, finishedJobTable } from "../parts/listings.js";
import { mark } from "../parts/status.js";
import { table, tokenPager } from "../parts/table.js";

const PAGE_SIZE = 50;
const SLOWLY = { every: 5000 };
const HOUR_MS = 3_600_000;
const OUTCOMES = /** @type {const} */ ([
  "OUTCOME_UNSPECIFIED",
  "OUTCOME_SUCCEEDED",
  "OUTCOME_FAILED",
  "OUTCOME_STOPPED",
  "OUTCOME_INTERRUPTED",
  "OUTCOME_LOST",
]);

/** @param {string} tab */
export function historyPage(tab) {
  const isAudit = tab === "audit";
  const hours = Number(choice("hours", ["", "1", "24", "168", "720"]));
  // The start stands still, or each drawing would make another request.
  const startTime = retain(["since", hours], () =>
    hours ? new Date(Date.now() - hours * HOUR_MS).toISOString() : undefined,
  );
  const [jobText, node] = [param("job").trim(), param("node").trim()];
  const filter = { namespace: place().namespace, jobText, node, outcome: choice("outcome", OUTCOMES), startTime };
  const request = { filter, pageSize: PAGE_SIZE, pageToken: param("after") };
  const address = (/** @type {string} */ name) => href(["history", name], { job: jobText, node, hours });
  /** @type {import("../parts/fields.js").Options} */
  const outcomes = [
    ["", "Any outcome"],
    ["OUTCOME_SUCCEEDED", isAudit ? "Done" : "Succeeded"],
    ["OUTCOME_FAILED", isAudit ? "Refused" : "Failed"],
    ["OUTCOME_STOPPED", "Stopped"],
    ["OUTCOME_INTERRUPTED", "Interrupted"],
    ["OUTCOME_LOST", "Lost"],
  ];
  const filters = h(
    "div.filters.compact",
    searchBox("job", "Search by job"),
    searchBox("node", "Node"),
    isAudit && searchBox("actor", "Token's name"),
    picker("outcome", "Outcome", outcomes.slice(0, isAudit ? 3 : tab === "allocations" ? 6 : 4)),
    picker("hours", "Time", [
      ["", "Any time"],
      ["1", "Last hour"],
      ["24", "Last day"],
      ["168", "Last week"],
      ["720", "Last 30 days"],
    ]),
  );
  const views = tabs([
    ["Jobs", address(""), !isAudit && tab !== "allocations"],
    ["Allocations", address("allocations"), tab === "allocations"],
    ["Audit trail", address("audit"), isAudit],
  ]);
  return [heading("History"), h("div.toolbar", views, filters), listing(tab, request)];
}

/**
 * @param {string} tab
 * @param {Ask<"HistoryService/ListFinishedJobs">} request
 */
function listing(tab, request) {
  if (tab === "audit") {
    const found = search("HistoryService/ListAuditEntries", { ...request, actor: param("actor") }, SLOWLY);
    return results(found, ({ entries }) => entries.length > 0 && auditTable(entries));
  }
  if (tab === "allocations") {
    const found = search("HistoryService/ListFinishedAllocations", request, SLOWLY);
    return results(
      found,
      (it) => it.allocations.length > 0 && allocationTable(it.allocations, { node: true, ended: true }),
    );
  }
  const found = search("HistoryService/ListFinishedJobs", request, SLOWLY);
  return results(found, ({ jobs }) => jobs.length > 0 && finishedJobTable(jobs));
}

/**
 * @template {{ nextPageToken: string, coverage: api.HistoryCoverage }} T
 * @param {Reading<T>} reading
 * @param {(page: T) => Child} rows Nothing if there are none.
 */
function results(reading, rows) {
  const { behind = false, gaps = [] } = reading.value?.coverage ?? {};
  const isAudit = place().path[1] === "audit";
  const isFiltered = ["job", "node", "actor", "outcome", "hours"].some(param);
  const nothing = isFiltered
    ? empty("Nothing matches")
    : empty("Nothing yet", isAudit ? "Each change that is asked for appears here." : "Work appears here as it ends.");
  const isTooWide = reading.error?.status === 403 && place().namespace === "*" && !isAudit;
  const oneNamespace = h("a", { href: here({ namespace: "default" }) }, "default");
  return [
    isTooWide &&
      notice(
        "calm",
        "Only a management token may search all namespaces at once. Pick one, such as ",
        oneNamespace,
        ".",
      ),
    behind && notice("warn", "History is behind the cluster, so the latest work may be missing."),
    gaps.length > 0 &&
      notice("warn", `Some records are lost: history has ${counted(gaps.length, "gap")} in this time.`),
    h(
      "section.panel",
      loaded(reading, (page) => [rows(page) || nothing, tokenPager(page.nextPageToken)]),
    ),
  ];
}

/** @param {api.AuditEntry[]} entries */
function auditTable(entries) {
  const subject = (/** @type {api.AuditEntry} */ it) =>
    [
      it.jobId ? jobLink(it) : it.namespace && h("span.tag", it.namespace),
      it.allocationId && allocationLink(it.allocationId),
      it.nodeId && nodeLink(it),
    ]
      .filter(Boolean)
      .map((part) => [part, " "]);
  return table(entries, (it) => `${it.time} ${it.index}`, [
    ["When", (it) => clock(moment(it.time)), "dim whole"],
    ["Action", (it) => h("code", it.action), "whole"],
    ["On", subject, "subject"],
    ["", (it) => (it.refusal ? [mark("bad", "Refused"), ` ${it.refusal}`] : it.detail), "note dim"],
    entries.some((it) => it.actor) && [
      "By",
      (it) => h("span", { title: it.actor }, it.actor.replace(/ \(.{36}\)$/, "")),
      "whole",
    ],
  ]);
}
