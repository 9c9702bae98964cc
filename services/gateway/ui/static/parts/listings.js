// The tables that several pages have.

import { h } from "../core/dom.js";
import { capital, counted, cpuAndMemory, moment, number, relative, span, sum, word } from "../core/words.js";
import { bar } from "./layout.js";
import { allocationLink, jobLink, namedLink, nodeLink } from "./links.js";
import { allocationStatus, jobStatus, kindOf, status, TROUBLES } from "./status.js";
import { table } from "./table.js";

/** Where the work of some groups stands. @param {api.Group[]} groups */
export function workBar(groups) {
  const total = (/** @type {(keyof api.GroupSummary)[]} */ ...keys) =>
    sum(keys, (key) => sum(groups, ({ summary }) => summary[key]));
  /** @type {[number, Tone, string][]} */
  const parts = [
    [total("running"), "good", "running"],
    [total("done"), "calm", "succeeded"],
    [total("starting"), "busy", "starting"],
    [total("queued", "unknown"), "warn", "waiting"],
    [total("delayed", "exhausted"), "bad", "failed"],
  ];
  const whole = sum(parts, ([count]) => count);
  return (
    whole > 0 &&
    bar(
      parts.map(([count, tone, what]) => [count, tone, `${number(count)} ${what}`]),
      whole,
    )
  );
}

/** The job's state in words. @param {api.Job} job */
export function reasonOf({ reason, nextLaunchTime, children }) {
  const under = children && [
    children.running > 0 && `, ${number(children.running)} running`,
    children.pending > 0 && `, ${number(children.pending)} waiting`,
  ];
  return [nextLaunchTime ? ["Next launch ", relative(nextLaunchTime)] : capital(reason), under];
}

/** @param {api.FoundJob} found */
function summary({ job, trouble, troubledChildren }) {
  const meaning = job.children
    ? troubledChildren > 0 && `${counted(troubledChildren, "child", "children")} in trouble`
    : TROUBLES[trouble]?.[2];
  if (job.reason === word(job.state)) return meaning && capital(meaning);
  return [reasonOf(job), meaning && `; ${meaning}`];
}

/** @param {api.FoundJob[]} jobs */
export function jobTable(jobs) {
  return table(jobs, ({ job }) => `${job.namespace}/${job.id}`, [
    ["Job", ({ job }) => namedLink("jobs", job), "subject"],
    ["State", jobStatus],
    ["", summary, "note dim"],
    ["Work", ({ job }) => !job.children && workBar(job.groups), "minor"],
    ["Type", ({ job }) => kindOf(job), "dim minor"],
    ["Version", ({ job }) => job.version, "figure dim minor"],
    ["Submitted", ({ job }) => relative(job.submitTime), "figure dim minor"],
  ]);
}

/**
 * @param {api.Allocation[]} allocations
 * @param {{ node?: boolean, ended?: boolean }} also
 */
export function allocationTable(allocations, { node = false, ended = false }) {
  return table(allocations, (it) => it.id, [
    ["ID", (it) => allocationLink(it.id)],
    ["Job", (it) => [jobLink(it), h("span.dim.whole", ` ${it.group}[${it.index}]`)], "subject"],
    ["State", allocationStatus],
    ["", (it) => beyond(it.state, it.reason), "note dim"],
    node && ["Node", nodeLink, "minor"],
    ["Reserved", (it) => cpuAndMemory(it.resources), "figure dim minor"],
    ended && ["Took", ({ stamp }) => span(moment(stamp.modifyTime) - moment(stamp.createTime)), "figure minor"],
    [
      ended ? "Ended" : "Placed",
      ({ stamp }) => relative(ended ? stamp.modifyTime : stamp.createTime),
      "figure dim minor",
    ],
  ]);
}

/** From its submission, so with any wait. @param {api.FinishedJob} job */
export function took({ submitTime, finishTime }) {
  return moment(finishTime) - moment(submitTime);
}

/** @param {api.FinishedJob[]} jobs */
export function finishedJobTable(jobs) {
  return table(jobs, (it) => `${it.namespace}/${it.jobId}/${it.finishTime}`, [
    ["Job", jobLink, "subject"],
    ["Outcome", (it) => status(it.outcome)],
    ["", (it) => beyond(it.outcome, it.reason), "note dim"],
    ["Took", (it) => span(took(it)), "figure"],
    ["Ended", (it) => relative(it.finishTime), "figure dim minor"],
  ]);
}

/**
 * What a reason adds to the word for its state: "Exit 7" of "failed: exit 7".
 * @param {string} state
 * @param {string} reason
 */
export function beyond(state, reason) {
  return capital(reason.replace(new RegExp(`^${word(state)}(: |$)`), ""));
}
