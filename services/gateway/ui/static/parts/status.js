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

/** @type {Record<api.Trouble, [Tone, string] | undefined>} */
export const TROUBLES = {
  TROUBLE_UNSPECIFIED: undefined,
  TROUBLE_OUT_OF_RETRIES: ["bad", "Failed"],
  TROUBLE_RESTART_LOOP: ["bad", "Restarting"],
  TROUBLE_RESCHEDULING: ["bad", "Rescheduling"],
  TROUBLE_FAILING_CHECK: ["bad", "Unhealthy"],
  TROUBLE_DEPLOYMENT_FAILED: ["bad", "Rollout failed"],
  TROUBLE_NODE_SILENT: ["warn", "Node silent"],
  TROUBLE_UNPLACED: ["warn", "Unplaced"],
  TROUBLE_SLOW_TO_START: ["warn", "Not starting"],
  TROUBLE_DEPLOYMENT_PAUSED: ["warn", "Rollout paused"],
  TROUBLE_AWAITS_PROMOTION: ["warn", "To promote"],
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

/** @param {api.FoundJob} found */
export function jobStatus({ job, trouble }) {
  const known = TROUBLES[trouble];
  return known ? mark(...known) : status(job.state);
}

/** @param {api.Job} job */
export function kindOf(job) {
  return job.periodic ? "periodic" : job.parameterized ? "parameterized" : word(job.type);
}

/** @param {api.Allocation} alloc */
export function isLive({ state }) {
  return ["pending", "running", "unknown"].includes(word(state));
}
