// How far a rollout or a rolling restart has got.

import { fail, isUnderWay, pauseOrResume, promote, unpromoted } from "../../actions/deployment.js";
import { cancelRestart } from "../../actions/job.js";
import { h } from "../../core/dom.js";
import { capital, counted, number, relative } from "../../core/words.js";
import { button } from "../../parts/fields.js";
import { bar, panel } from "../../parts/layout.js";
import { mark, status } from "../../parts/status.js";

/** Unless the latest went well, or no longer matters. @param {api.Job} job */
export function rolloutPanel({ deployments: [latest] }) {
  if (!latest || !(isUnderWay(latest) || latest.state === "DEPLOYMENT_STATE_FAILED")) return undefined;
  const canaries = unpromoted(latest);
  const isPromotable = canaries.length > 0 && canaries.every((it) => it.healthy >= it.desiredCanaries);
  const buttons = isUnderWay(latest) && [
    isPromotable && button("Promote", () => promote(latest), "primary"),
    button(latest.state === "DEPLOYMENT_STATE_PAUSED" ? "Resume" : "Pause", () => pauseOrResume(latest)),
    button("Fail", () => fail(latest), "danger"),
  ];
  const groups = latest.groups.map((it) => progress(it, isUnderWay(latest)));
  const body = h("div.stack", standing(latest, isPromotable), groups);
  return panel(`Rollout of version ${latest.jobVersion}`, body, buttons);
}

/**
 * @param {api.Deployment} deployment
 * @param {boolean} isPromotable
 */
function standing({ state, description }, isPromotable) {
  const why = h("span.dim", capital(description));
  if (state !== "DEPLOYMENT_STATE_RUNNING") return h("p.steps", status(state), why);
  if (isPromotable) return h("p.steps", mark("warn", "To promote"), h("span.dim", "Its canaries are healthy"));
  return h(
    "p.steps",
    mark("busy", "Under way"),
    h("span.dim", capital(description.replace(/^under way(, and )?/i, ""))),
  );
}

/**
 * @param {api.Rollout} rollout
 * @param {boolean} hasDeadline
 */
function progress(
  { group, desired, desiredCanaries, promoted, placed, healthy, unhealthy, trouble, progressDeadline },
  hasDeadline,
) {
  const isTrial = desiredCanaries > 0 && !promoted;
  // `placed` also counts those that were lost, and have been replaced.
  const judging = Math.max(0, Math.min(placed, isTrial ? desiredCanaries : desired) - healthy - unhealthy);
  const about = [
    isTrial && `${counted(desiredCanaries, "canary", "canaries")} first`,
    judging > 0 && `${number(judging)} not yet healthy`,
    unhealthy > 0 && `${number(unhealthy)} unhealthy${trouble && `: ${trouble}`}`,
    hasDeadline && progressDeadline && ["Deadline ", relative(progressDeadline)],
  ];
  const notes = about.filter(Boolean).map((it) => h("span", it));
  return h(
    "div.meter",
    { key: group },
    h("div", h("span", group), h("span.about", notes), h("strong", `${number(healthy)} of ${number(desired)} healthy`)),
    bar(
      [
        [healthy, "good", `${healthy} healthy`],
        [judging, "busy", `${judging} not yet healthy`],
        [unhealthy, "bad", `${unhealthy} unhealthy`],
      ],
      Math.max(desired, healthy + unhealthy),
    ),
  );
}

/** @param {api.Job} job */
export function restartPanel(job) {
  const { restart } = job;
  const isRunning = restart?.state === "JOB_RESTART_STATE_RUNNING";
  if (!restart || !(isRunning || (restart.state === "JOB_RESTART_STATE_FAILED" && restart.index > job.versionIndex))) {
    return undefined;
  }
  const { restarted, failed, total, batchAllocationIds: batch } = restart;
  const done = bar(
    [
      [restarted, "good", `${restarted} restarted`],
      [batch.length, "busy", `${batch.length} restarting`],
      [failed, "bad", `${failed} failed`],
    ],
    total,
  );
  const body = h("div.stack", h("p.steps", status(restart.state), h("span.dim", capital(restart.description))), done);
  return panel("Rolling restart", body, isRunning && button("End restart", () => cancelRestart(job)));
}
