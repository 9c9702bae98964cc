// How Drover's own services are.

import { h } from "../../core/dom.js";
import { counted, moment, span } from "../../core/words.js";
import { mark } from "../../parts/status.js";

/** Schedulers that leave a job unplanned for this long are stuck, or far behind. */
const QUEUE_PATIENCE_MS = 30_000;

/** @typedef {{ name: string, tone: Tone, brief: string, problem?: string }} Health */

/**
 * @param {Reading<api.GetHealthResponse>} health
 * @param {Reading<api.SearchJobsResponse>} jobs
 * @returns {Health[]}
 */
export function servicesHealth(health, jobs) {
  const probed = health.error ? undefined : health.value;
  const queue = jobs.error ? undefined : jobs.value?.queue;
  const isSilent = health.error?.status === 0;
  /** @type {[string, Omit<Health, "name"> | undefined][]} */
  const known = [
    ["State", probed ? state(probed.replicas) : health.error?.status === 503 ? noReplica(health.error) : undefined],
    ["Brokers", queue && followers(queue.brokers, "broker")],
    ["Schedulers", queue && (backlog(queue) ?? followers(queue.schedulers, "scheduler"))],
    ["History", probed && history(probed.history)],
    ["Gateway", isSilent ? { tone: "bad", brief: "No answer" } : { tone: "good", brief: "Serving" }],
  ];
  return known.map(([name, it]) => ({ name, tone: "calm", brief: "Not known", ...it }));
}

/**
 * @param {Error} error
 * @returns {Omit<Health, "name">}
 */
function noReplica(error) {
  return { tone: "bad", brief: "No answer", problem: `Nothing can change, but tasks run on: ${error.message}.` };
}

/**
 * @param {api.ReplicaHealth[]} replicas
 * @returns {Omit<Health, "name">}
 */
function state(replicas) {
  const ill = replicas.filter((it) => it.problem);
  const leader = replicas.find((it) => it.member.leader && !it.problem)?.member.name;
  const brief = `${replicas.length - ill.length} of ${replicas.length} up, ${leader ?? "none"} leads`;
  const problem = ill.map((it) => `Replica ${it.member.name}: ${it.problem}.`).join(" ");
  if (!leader)
    return { tone: "bad", brief, problem: `No replica leads, so nothing can change. Tasks run on. ${problem}` };
  return { tone: problem ? "warn" : "good", brief, problem };
}

/**
 * @param {number} count
 * @param {string} what
 * @returns {Omit<Health, "name">}
 */
function followers(count, what) {
  if (count > 0) return { tone: "good", brief: `${count} connected` };
  return { tone: "bad", brief: "None connected", problem: `No ${what} is connected, so nothing new is placed.` };
}

/**
 * @param {api.Queue} queue
 * @returns {Omit<Health, "name"> | undefined}
 */
function backlog({ ready, readyTime, brokers, schedulers }) {
  const waited = Date.now() - moment(readyTime);
  if (!(waited > QUEUE_PATIENCE_MS && brokers > 0 && schedulers > 0)) return undefined;
  const problem = `Planning is stuck, paused or behind, with ${counted(ready, "job")} to plan. The oldest has waited ${span(waited)}.`;
  return { tone: "warn", brief: `${span(waited)} behind`, problem };
}

/**
 * @param {api.HistoryHealth[]} services
 * @returns {Omit<Health, "name">}
 */
function history(services) {
  const ill = services.filter((it) => it.problem);
  const problem = ill.map((it) => `The service at ${it.address}: ${it.problem}.`).join(" ");
  const brief = `${services.length - ill.length} of ${services.length} up`;
  if (problem && ill.length === services.length) {
    return { tone: "bad", brief, problem: `Finished work can't be looked up. Jobs run on. ${problem}` };
  }
  return { tone: problem ? "warn" : "good", brief, problem };
}

/** @param {Health[]} services */
export function healthList(services) {
  return h(
    "dl.health",
    services.map(({ name, tone, brief }) => h("div", h("dt", mark(tone, name)), h("dd.dim", brief))),
  );
}
