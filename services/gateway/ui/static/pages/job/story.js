// What happened in a slot, and why, from its allocations.

import { capital, moment, word } from "../../core/words.js";
import { isLive, toneOf } from "../../parts/status.js";

/**
 * @typedef {object} Happening
 * @property {number} at
 * @property {"placed" | "restart" | "end"} kind
 * @property {Tone} tone
 * @property {string} title
 * @property {string} cause
 * @property {api.Allocation} alloc
 */

/** @type {Partial<Record<api.StopReason, [Tone, string]>>} */
const STOPS = {
  STOP_REASON_DRAINED: ["warn", "Drained"],
  STOP_REASON_PREEMPTED: ["warn", "Preempted"],
  STOP_REASON_UPDATED: ["calm", "Superseded"],
  STOP_REASON_SCALED_DOWN: ["calm", "Scaled down"],
};

/** @param {api.Allocation} alloc */
export function began(alloc) {
  return moment(alloc.stamp.createTime);
}

/** Its record can change after its end, as when it is replaced. @param {api.Allocation} alloc */
export function ended(alloc) {
  const finishes = alloc.tasks.map((task) => moment(task.finishTime));
  const last = finishes.length > 0 ? Math.max(...finishes) : Number.NaN;
  return Math.max(began(alloc), Number.isNaN(last) ? moment(alloc.stamp.modifyTime) : last);
}

/**
 * @param {api.Allocation[]} attempts Oldest first.
 * @returns {Happening[]}
 */
export function story(attempts) {
  return attempts.flatMap((alloc) => [
    placement(
      alloc,
      attempts.find(({ id }) => id === alloc.previousAllocationId),
    ),
    ...alloc.tasks.flatMap((task) => restarts(alloc, task)),
    ...(isLive(alloc) ? [] : [end(alloc)]),
  ]);
}

/**
 * @param {api.Allocation} alloc
 * @param {api.Allocation | undefined} before
 * @returns {Happening}
 */
function placement(alloc, before) {
  const isRetry = before?.state === "ALLOCATION_STATE_FAILED";
  const title = alloc.canary ? "Canary placed" : isRetry ? "Rescheduled" : before ? "Replaced" : "Placed";
  const why = before && !isLive(before) ? `, ${succeeding(before)}` : "";
  const cause = `Version ${alloc.jobVersion} on ${alloc.nodeName || "a node that has gone"}${why}`;
  return { at: began(alloc), kind: "placed", tone: "busy", title, cause, alloc };
}

/** @param {api.Allocation} alloc */
function succeeding({ state, reason, stopReason, jobVersion, nodeName }) {
  if (["failed", "succeeded"].includes(word(state))) return `after the last one ${reason}`;
  if (stopReason === "STOP_REASON_UPDATED") return `in place of version ${jobVersion}`;
  if (stopReason === "STOP_REASON_DRAINED") return `moved from ${nodeName} by its drain`;
  return `after the last one was ${reason}`;
}

/**
 * @param {api.Allocation} alloc
 * @param {api.Task} task
 * @returns {Happening[]}
 */
function restarts(alloc, { name, events }) {
  return events.flatMap((event, at) => {
    if (event.type !== "Restarting") return [];
    const [earlier, last] = [events[at - 2], events[at - 1]];
    const asked = earlier?.type === "Restart Signaled" ? earlier : undefined;
    const tone = asked && event.restartDelay === "0s" ? "busy" : "bad";
    const cause = `Task ${name}: ${(asked ?? last ?? event).message}`;
    return [{ at: moment(event.time), kind: "restart", tone, title: "Restarted", cause, alloc }];
  });
}

/**
 * @param {api.Allocation} alloc
 * @returns {Happening}
 */
function end(alloc) {
  const isOwnEnd = ["failed", "succeeded"].includes(word(alloc.state));
  const [tone, title] = (!isOwnEnd && STOPS[alloc.stopReason]) || [toneOf(alloc.state), capital(word(alloc.state))];
  const cause = capital((!isOwnEnd && alloc.stopDescription) || alloc.reason.replace(/^\w+(: |$)/, ""));
  return { at: ended(alloc), kind: "end", tone, title, cause, alloc };
}
