// How things stand, as a word with a mark whose shape says as much as its colour.

import { h } from "../core/dom.js";
import { capital, word } from "../core/words.js";

/** By the last word of a state, an outcome or a standing. @type {Record<string, Tone>} */
const TONES = {
  running: "good",
  ready: "good",
  passing: "good",
  succeeded: "good",
  successful: "good",
  waiting: "busy",
  pending: "busy",
  stopping: "busy",
  draining: "warn",
  paused: "warn",
  warning: "warn",
  unknown: "warn",
  interrupted: "warn",
  disconnected: "warn",
  failed: "bad",
  lost: "bad",
  down: "bad",
  critical: "bad",
};

/** With what each means, where a job's own reason does not say. @type {Record<api.Trouble, [Tone, string, string?] | undefined>} */
export const TROUBLES = {
  TROUBLE_UNSPECIFIED: undefined,
  TROUBLE_OUT_OF_RETRIES: ["bad", "Failed", "no retry is left"],
  TROUBLE_RESTART_LOOP: ["bad", "Restarting", "a task keeps failing"],
  TROUBLE_RESCHEDULING: ["bad", "Rescheduling"],
  TROUBLE_FAILING_CHECK: ["bad", "Unhealthy", "a check is critical"],
  TROUBLE_DEPLOYMENT_FAILED: ["bad", "Rollout failed"],
  TROUBLE_NODE_SILENT: ["warn", "Node silent"],
  TROUBLE_UNPLACED: ["warn", "Unplaced"],
  TROUBLE_SLOW_TO_START: ["warn", "Not starting"],
  TROUBLE_DEPLOYMENT_PAUSED: ["warn", "Rollout paused"],
  TROUBLE_AWAITS_PROMOTION: ["warn", "To promote", "its canaries are healthy"],
};

/**
 * @param {Tone} tone
 * @param {Child} text
 */
export function mark(tone, text) {
  return h("span.mark", { class: tone }, text);
}

/** @param {string} value Of any enum of states. */
export function toneOf(value) {
  return TONES[word(value)] ?? "calm";
}

/** @param {string} value Of any enum of states. */
export function status(value) {
  return mark(toneOf(value), capital(word(value)));
}

/** @param {{ job: api.Job, trouble: api.Trouble }} found */
export function jobStatus({ job, trouble }) {
  const [tone, label] = TROUBLES[trouble] ?? [];
  if (!tone || !label) return status(job.state);
  return mark(tone, job.children ? `Child ${label.toLowerCase()}` : label);
}

/** What is wrong with one whose state alone looks well. @param {api.Allocation} alloc */
export function ailment({ state, tasks, services }) {
  if (state !== "ALLOCATION_STATE_RUNNING" && state !== "ALLOCATION_STATE_PENDING") return undefined;
  // A restart that was asked for has no delay.
  const delays = tasks.map(({ events }) => events.at(-1)?.restartDelay ?? "0s");
  if (delays.some((delay) => delay !== "0s")) return "Restarting";
  return services.some((it) => word(it.status) === "critical") ? "Unhealthy" : undefined;
}

/** @param {api.Allocation} alloc */
export function allocationStatus(alloc) {
  const wrong = ailment(alloc);
  return wrong ? mark("bad", wrong) : status(alloc.state);
}

/** @param {api.Job} job */
export function kindOf(job) {
  return job.periodic ? "periodic" : job.parameterized ? "parameterized" : word(job.type);
}

/** @param {api.Allocation} alloc */
export function isLive({ state }) {
  return ["pending", "running", "unknown"].includes(word(state));
}
