// What can be done to a job. Each says first what it will touch.

import { change, encode } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, href, joinName } from "../core/place.js";
import { read, search } from "../core/read.js";
import { counted, number, sum } from "../core/words.js";
import { diff, effects } from "../parts/change.js";
import { ask } from "../parts/dialog.js";
import { bound, checkbox, field } from "../parts/fields.js";
import { loaded, notice } from "../parts/layout.js";
import { isLive } from "../parts/status.js";
import { isUnderWay, unpromoted } from "./deployment.js";

const MAX_NODES_NAMED = 8;

/** @param {api.Job} job */
function keyOf({ namespace, id }) {
  return { namespace, jobId: id };
}

/** @param {api.Job} job */
function liveWork(job) {
  const count = sum(job.groups, ({ summary }) => summary.running + summary.starting + summary.unknown);
  if (count === 0) return h("strong", "no allocations");
  const slots = read("OverviewService/ListSlots", keyOf(job)).value;
  const live = slots?.slots.flatMap((slot) => slot.allocations).filter(isLive) ?? [];
  const nodes = [...new Set(live.map((alloc) => alloc.nodeName))].toSorted();
  const hasMore = nodes.length > MAX_NODES_NAMED || live.length < count;
  const where = nodes.length > 0 && ` on ${nodes.slice(0, MAX_NODES_NAMED).join(", ")}${hasMore ? " and more" : ""}`;
  return [h("strong", counted(count, "allocation")), where];
}

/**
 * @param {api.Job} job
 * @param {string} definition
 * @param {boolean} withDiff
 */
function preview(job, definition, withDiff) {
  const request = { namespace: job.namespace, source: { file: { text: encode(definition) } } };
  const plan = search("JobService/PlanJob", request, { every: 10_000, optional: true });
  if (plan.error) return notice("warn", `What it would touch can't be shown: ${plan.error.message}`);
  return loaded(plan, (value) => [effects(value), withDiff && diff(value.diff)]);
}

/** @param {api.Job} job */
export function stopJob(job) {
  const form = { purge: false };
  ask({
    title: `Stop ${job.id}?`,
    verb: "Stop job",
    destroys: true,
    body: () => [
      job.children
        ? h("p", `It launches no more children. The ${number(job.children.running)} that run go on.`)
        : h("p", "This stops ", liveWork(job), "."),
      checkbox("Also purge it: forget the job and its versions, which frees its ID", form, "purge"),
    ],
    act: async () => {
      await change("JobService/StopJob", { ...keyOf(job), purge: form.purge });
      if (form.purge) go(href(["jobs"]));
      return `${form.purge ? "Purged" : "Stopping"} ${job.id}`;
    },
  });
}

/** @param {api.Job} job */
export function purgeJob(job) {
  ask({
    title: `Purge ${job.id}?`,
    verb: "Purge job",
    destroys: true,
    body: () => h("p", "The cluster forgets the job and its versions, and its ID is free again. History keeps them."),
    act: async () => {
      await change("JobService/StopJob", { ...keyOf(job), purge: true });
      go(href(["jobs"]));
      return `Purged ${job.id}`;
    },
  });
}

/** @param {api.Job} job */
export function startJob(job) {
  ask({
    title: `Start ${job.id} again?`,
    verb: "Start job",
    body: () => preview(job, job.definitionJson, false),
    act: async () => {
      const source = { file: { text: encode(job.definitionJson) } };
      await change("JobService/RunJob", { namespace: job.namespace, source, checkIndex: job.versionIndex });
      return `Starting ${job.id}`;
    },
  });
}

/** @param {api.Job} job */
export function restartJob(job) {
  const form = { batchSize: "1", reschedule: false };
  ask({
    title: `Restart ${job.id}?`,
    verb: "Restart job",
    destroys: true,
    body: () => [
      h("p", "This restarts ", liveWork(job), ". Each batch begins once the last is healthy again."),
      field(
        "At a time",
        h("input", { ...bound(form, "batchSize"), required: true }),
        "A number, or a share such as 25%",
      ),
      checkbox("Replace each allocation, in place of restarting its tasks", form, "reschedule"),
    ],
    act: async () => {
      await change("JobService/RestartJob", { ...keyOf(job), ...form });
      return `Restarting ${job.id}`;
    },
  });
}

/** @param {api.Job} job */
export function cancelRestart(job) {
  ask({
    title: `End the restart of ${job.id}?`,
    verb: "End restart",
    body: () => h("p", "No further batch begins."),
    act: async () => {
      await change("JobService/CancelJobRestart", keyOf(job));
      return "The restart has ended";
    },
  });
}

/** @param {api.Job} job */
export function retryJob(job) {
  const failed = sum(job.groups, ({ summary }) => summary.exhausted + summary.delayed);
  ask({
    title: `Retry ${job.id}?`,
    verb: "Retry now",
    body: () =>
      h("p", `This replaces ${counted(failed, "failed allocation")} at once, whatever the reschedule policy says.`),
    act: async () => {
      await change("JobService/EvaluateJob", { ...keyOf(job), forceReschedule: true });
      return `Retrying ${job.id}`;
    },
  });
}

/**
 * @param {api.Job} job
 * @param {api.Group} group
 */
export function scaleGroup(job, group) {
  const form = { count: String(group.count), message: "" };
  const scaled = () => {
    /** @type {{ TaskGroups: { Name: string, Count: number }[] }} */
    const definition = JSON.parse(job.definitionJson);
    for (const it of definition.TaskGroups) if (it.Name === group.name) it.Count = Number(form.count);
    return JSON.stringify(definition);
  };
  ask({
    title: `Scale ${group.name} of ${job.id}`,
    verb: "Scale",
    body: () => [
      field(
        "Count",
        h("input", { ...bound(form, "count"), type: "number", min: 0, required: true }),
        `Now ${group.count}`,
      ),
      field("Why", h("input", bound(form, "message")), "Optional, for the job's history"),
      form.count !== "" && preview(job, scaled(), false),
    ],
    act: async () => {
      await change("JobService/ScaleJob", { ...keyOf(job), ...form, group: group.name, count: Number(form.count) });
      return `Scaling ${group.name} to ${form.count}`;
    },
  });
}

/**
 * @param {api.Job} job
 * @param {api.JobVersion} to
 */
export function revertJob(job, to) {
  // A plan leaves them out.
  const hasCanaries = job.deployments.some((it) => isUnderWay(it) && unpromoted(it).length > 0);
  ask({
    title: `Revert ${job.id} to version ${to.version}?`,
    verb: "Revert",
    destroys: true,
    body: () => [
      hasCanaries && h("p", `This stops the canaries of version ${job.version}.`),
      preview(job, to.definitionJson, true),
    ],
    act: async () => {
      await change("JobService/RevertJob", { ...keyOf(job), version: to.version, expectedVersion: job.version });
      go(href(["jobs", joinName(job)]));
      return `Reverting ${job.id} to version ${to.version}`;
    },
  });
}

/** @param {api.Job} job */
export function launchJob(job) {
  ask({
    title: `Launch ${job.id} now?`,
    verb: "Launch",
    body: () => h("p", "This launches one child, beside those of its schedule."),
    act: async () => `Launched ${(await change("JobService/LaunchPeriodicJob", keyOf(job))).change.jobId}`,
  });
}

/** @param {api.Job} job */
export function dispatchJob(job) {
  /** @type {{ Meta?: Record<string, string>, ParameterizedJob: { Payload: string, MetaRequired?: string[], MetaOptional?: string[] } }} */
  const { Meta, ParameterizedJob: terms } = JSON.parse(job.definitionJson);
  const inputs = [
    ...(terms.MetaRequired ?? []).map((name) => ({ name, required: true, text: "" })),
    ...(terms.MetaOptional ?? []).map((name) => ({ name, required: false, text: "" })),
  ];
  const form = { payload: "" };
  const payload = () => h("textarea", { ...bound(form, "payload"), rows: 5, required: terms.Payload === "required" });
  ask({
    title: `Dispatch ${job.id}`,
    verb: "Dispatch",
    body: () => [
      h("p", "This launches one child."),
      inputs.map((it) => {
        const input = h("input", { ...bound(it, "text"), required: it.required, placeholder: Meta?.[it.name] });
        return field(it.name, input, !it.required && "Optional");
      }),
      terms.Payload !== "forbidden" && field("Payload", payload(), terms.Payload !== "required" && "Optional"),
    ],
    act: async () => {
      const meta = Object.fromEntries(inputs.filter(({ text }) => text).map(({ name, text }) => [name, text]));
      const made = await change("JobService/DispatchJob", { ...keyOf(job), meta, payload: encode(form.payload) });
      return `Dispatched ${made.change.jobId}`;
    },
  });
}
