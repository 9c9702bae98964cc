// A lane for each slot, with every attempt to fill it.

import { h } from "../../core/dom.js";
import { drawNow, retain } from "../../core/live.js";
import { choice, href } from "../../core/place.js";
import { read, search } from "../../core/read.js";
import { clock, counted, moment, number, percent, short, span, sum, word } from "../../core/words.js";
import { button, picker } from "../../parts/fields.js";
import { empty, loaded, panel } from "../../parts/layout.js";
import { allocationLink, link } from "../../parts/links.js";
import { ailment, allocationStatus, isLive, mark, toneOf } from "../../parts/status.js";
import { pager, skipped, table } from "../../parts/table.js";
import { began, ended, story } from "./story.js";

const PAGE_SIZE = 25;
const HAPPENINGS_AT_FIRST = 10;
const MAX_FROM_HISTORY = 200;
/** After this long the cluster may have collected attempts that history still has. */
const COLLECTED_AFTER_MS = 60_000;
const WINDOWS = { "": Number.POSITIVE_INFINITY, "1d": 86_400_000, "1h": 3_600_000, "10m": 600_000 };

/** @typedef {{ name: string, attempts: api.Allocation[], last: api.Allocation }} Lane */
/** @typedef {{ from: number, to: number }} Window */

/**
 * @param {api.Job} job
 * @param {api.Allocation[]} allocations
 * @returns {Lane[]}
 */
function lanesOf(job, allocations) {
  const isPerNode = job.type.includes("_SYS");
  const name = (/** @type {api.Allocation} */ it) =>
    isPerNode
      ? `${job.groups.length > 1 ? `${it.group} on ` : ""}${it.nodeName || short(it.nodeId)}`
      : `${it.group}[${it.index}]`;
  const lanes = Map.groupBy(allocations, (it) => `${it.group} ${isPerNode ? it.nodeId : it.index}`);
  return [...lanes.values()].flatMap((own) => {
    const attempts = own.toSorted((a, b) => a.stamp.createIndex - b.stamp.createIndex);
    const last = attempts.findLast(isLive) ?? attempts.at(-1);
    return last ? [{ name: name(last), attempts, last }] : [];
  });
}

/** @param {api.Job} job */
export function liveTimeline(job) {
  const key = { namespace: job.namespace, jobId: job.id };
  const onlyUnsettled = choice("slots", ["", "unsettled"]) === "unsettled";
  const slots = search("OverviewService/ListSlots", { ...key, onlyUnsettled, skip: skipped(), pageSize: PAGE_SIZE });
  const request = { filter: { ...key, startTime: job.stamp.createTime }, pageSize: MAX_FROM_HISTORY };
  const isOld = Date.now() - moment(job.stamp.createTime) > COLLECTED_AFTER_MS;
  const past = isOld ? read("HistoryService/ListFinishedAllocations", request, { every: 15_000, optional: true }) : {};
  const show = (/** @type {api.ListSlotsResponse} */ page) => {
    const current = page.slots.flatMap((slot) => slot.allocations);
    const ids = new Set(current.map(({ id }) => id));
    const earlier = (past.value?.allocations ?? []).filter(({ id, jobId }) => jobId === job.id && !ids.has(id));
    const isWhole = !onlyUnsettled && page.slots.length === page.total;
    const lanes = lanesOf(job, [...current, ...earlier]).filter(
      (it) => isWhole || it.attempts.some(({ id }) => ids.has(id)),
    );
    const none = empty(onlyUnsettled ? "Every slot runs or has succeeded" : "Nothing has been placed");
    return lanes.length > 0 ? draw(job, lanes, pager(page.slots.length, PAGE_SIZE, page.total)) : none;
  };
  const which = picker("slots", "Slots", [
    ["", "All slots"],
    ["unsettled", "Not running"],
  ]);
  return panel("Timeline", loaded(slots, show), [which, windowPicker()]);
}

/**
 * @param {api.Job} job
 * @param {api.Allocation[]} allocations
 */
export function finishedTimeline(job, allocations) {
  const all = lanesOf(job, allocations).toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const lanes = all.slice(skipped(), skipped() + PAGE_SIZE);
  const body =
    all.length > 0 ? draw(job, lanes, pager(lanes.length, PAGE_SIZE, all.length)) : empty("Nothing was placed");
  return panel("Timeline", body);
}

function windowPicker() {
  return picker("window", "Time", [
    ["", "All time"],
    ["1d", "Last day"],
    ["1h", "Last hour"],
    ["10m", "Last 10 minutes"],
  ]);
}

/**
 * @param {api.Job} job
 * @param {Lane[]} lanes
 * @param {Child} pages
 */
function draw(job, lanes, pages) {
  const view = retain(["timeline", job.namespace, job.id], () => ({ lane: "", shown: HAPPENINGS_AT_FIRST }));
  const all = lanes.flatMap((lane) => lane.attempts);
  const to = Math.max(...all.map((it) => (isLive(it) ? Math.max(Date.now(), began(it)) : ended(it))));
  const from = Math.max(
    Math.min(to - 1000, ...all.map(began)),
    to - WINDOWS[choice("window", ["", "1d", "1h", "10m"])],
  );
  const ticks = [0, 1, 2, 3, 4].map((at) => h("span", clock(from + ((to - from) * at) / 4)));
  const row = (/** @type {Lane} */ lane) => {
    const onclick = () => {
      view.lane = view.lane === lane.name ? "" : lane.name;
      drawNow();
    };
    const restarts = sum(lane.last.tasks, (task) => task.restarts);
    return h(
      "div.lane",
      { key: lane.name },
      h(
        "button",
        { onclick, "aria-pressed": `${view.lane === lane.name}`, title: "Tell only of this slot" },
        lane.name,
      ),
      track(lane, { from, to }),
      h(
        "span",
        allocationStatus(lane.last),
        restarts > 0 && h("span.dim", { title: counted(restarts, "restart") }, ` ↻${restarts}`),
      ),
      link("Logs", ["allocations", lane.last.id, "logs"]),
    );
  };
  const chosen = lanes.filter(({ name }) => name === view.lane);
  const told = (chosen.length > 0 ? chosen : lanes)
    .flatMap(({ name, attempts }) => story(attempts).map((it) => ({ ...it, name })))
    .toSorted((a, b) => a.at - b.at)
    .toReversed();
  const showMore = () => {
    view.shown += 5 * HAPPENINGS_AT_FIRST;
  };
  return [
    h("div.timeline", lanes.map(row), h("div.lane", h("span"), h("div.axis", ticks), h("span"))),
    pages,
    table(told.slice(0, view.shown), (it) => `${it.alloc.id} ${it.kind} ${it.at}`, [
      ["When", (it) => clock(it.at), "dim whole"],
      ["Slot", (it) => it.name, "whole"],
      ["What", (it) => mark(it.tone, it.title), "subject"],
      ["Why", (it) => it.cause, "note"],
      ["Allocation", (it) => allocationLink(it.alloc.id), "minor"],
    ]),
    told.length > view.shown &&
      h("div.pager", h("span.dim", `${number(told.length - view.shown)} earlier`), button("Show more", showMore)),
  ];
}

/**
 * Attempts that overlap, as a canary does with what it is to succeed, get rows of their own.
 * @param {Lane} lane
 * @param {Window} window
 */
function track({ attempts }, { from, to }) {
  const at = (/** @type {number} */ time) => percent(time - from, to - from);
  /** @type {{ end: number, pieces: Child[] }[]} */
  const rows = [];
  for (const alloc of attempts) {
    const [start, end] = [began(alloc), isLive(alloc) ? to : ended(alloc)];
    if (end < from) continue;
    const free = rows.find((it) => it.end <= start + (to - from) / 200);
    const row = free ?? { end, pieces: [] };
    if (!free) rows.push(row);
    const label = `v${alloc.jobVersion}${alloc.canary ? " canary" : ""} · ${alloc.nodeName}`;
    const title = `${short(alloc.id)}, ${label}: ${alloc.reason}\nFrom ${clock(start)}, for ${span(end - start)}`;
    const tone = word(alloc.state) === "succeeded" ? "done" : ailment(alloc) ? "warn" : toneOf(alloc.state);
    const style = `left: ${at(start)}; width: ${percent(end - Math.max(start, from), to - from)}`;
    const marks = story([alloc])
      .filter((it) => it.kind !== "placed" && it.at >= from)
      .map((it) =>
        h("i", { class: `${it.kind} ${it.tone}`, style: `left: ${at(it.at)}`, title: `${it.title}. ${it.cause}` }),
      );
    const attributes = {
      key: alloc.id,
      class: tone,
      style,
      title,
      "aria-label": title,
      href: href(["allocations", alloc.id]),
    };
    row.pieces.push(h("a.attempt", attributes, h("span", label)), marks);
    row.end = end;
  }
  return h(
    "div.rails",
    rows.map(({ pieces }) => h("div.rail", pieces)),
  );
}
