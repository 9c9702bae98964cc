// How far a rollout or a rolling restart has got.

import { fail, pauseOrResume, promote, unpromoted } from "../../actions/deployment.js";
import { cancelRestart } from "../../actions/job.js";
import { h } from "../../core/dom.js";
import { capital, number, relative } from "../../core/words.js";
import { button } from "../../parts/fields.js";
import { bar, panel } from "../../parts/layout.js";
import { status } from "../../parts/status.js";

/** Unless the latest went well, or no longer matters. @param {api.Job} job */
export function rolloutPanel({ deployments: [latest] }) {
  const isUnderWay = latest?.state === "DEPLOYMENT_STATE_RUNNING" || latest?.state === "DEPLOYMENT_STATE_PAUSED";
  if (!latest || !(isUnderWay || latest.state === "DEPLOYMENT_STATE_FAILED")) return undefined;
  const canaries = unpromoted(latest);
  const isPromotable = canaries.length > 0 && canaries.every((it) => it.healthy >= it.desiredCanaries);
  const buttons = isUnderWay && [
    isPromotable && button("Promote", () => promote(latest), "primary"),
    button(latest.state === "DEPLOYMENT_STATE_PAUSED" ? "Resume" : "Pause", () => pauseOrResume(latest)),
    button("Fail", () => fail(latest), "danger"),
  ];
  const groups = latest.groups.map((it) => progress(it, isUnderWay));
  const body = h("div.stack", h("p.steps", status(latest.state), h("span.dim", capital(latest.description))), groups);
  return panel(`Rollout of version ${latest.jobVersion}`, body, buttons);
}

/**
 * @param {api.Rollout} rollout
 * @param {boolean} isUnderWay
 */
function progress(
  { group, desired, desiredCanaries, promoted, placed, healthy, unhealthy, trouble, progressDeadline },
  isUnderWay,
) {
  const judging = Math.max(0, placed - healthy - unhealthy);
  const about = [
    desiredCanaries > 0 && !promoted && `Canaries first: ${number(desiredCanaries)}`,
    judging > 0 && `${number(judging)} not yet healthy`,
    unhealthy > 0 && `${number(unhealthy)} unhealthy${trouble && `: ${trouble}`}`,
    isUnderWay && progressDeadline && ["Deadline ", relative(progressDeadline)],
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
      Math.max(desired, placed),
    ),
  );
}

/** @param {api.Job} job */
export function restartPanel(job) {
  const { restart } = job;
  const isUnderWay = restart?.state === "JOB_RESTART_STATE_RUNNING";
  if (!restart || !(isUnderWay || (restart.state === "JOB_RESTART_STATE_FAILED" && restart.index > job.versionIndex))) {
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
  return panel("Rolling restart", body, isUnderWay && button("End restart", () => cancelRestart(job)));
}
