// Steering a rollout.

import { change } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted } from "../core/words.js";
import { ask } from "../parts/dialog.js";

/** @param {api.Deployment} deployment */
export function isUnderWay({ state }) {
  return state === "DEPLOYMENT_STATE_RUNNING" || state === "DEPLOYMENT_STATE_PAUSED";
}

/** @param {api.Deployment} deployment */
export function unpromoted({ groups }) {
  return groups.filter((group) => group.desiredCanaries > 0 && !group.promoted);
}

/** @param {api.Deployment} deployment */
export function promote(deployment) {
  const effect = (/** @type {api.Rollout} */ { group, desiredCanaries, desired }) =>
    h(
      "p",
      h("strong", group),
      `: with ${counted(desiredCanaries, "canary", "canaries")} first, version ${deployment.jobVersion} replaces `,
      h("strong", counted(desired, "allocation")),
      ".",
    );
  ask({
    title: `Promote version ${deployment.jobVersion} of ${deployment.jobId}?`,
    verb: "Promote",
    body: () => unpromoted(deployment).map(effect),
    act: async () => {
      await change("DeploymentService/PromoteDeployment", { deploymentId: deployment.id });
      return `Promoted version ${deployment.jobVersion}`;
    },
  });
}

/** @param {api.Deployment} deployment */
export function pauseOrResume({ id, jobId, state }) {
  const isPaused = state === "DEPLOYMENT_STATE_PAUSED";
  const verb = isPaused ? "Resume" : "Pause";
  ask({
    title: `${verb} the rollout of ${jobId}?`,
    verb,
    body: () =>
      h("p", isPaused ? "It goes on replacing allocations." : "It replaces no more allocations until resumed."),
    act: async () => {
      await change(`DeploymentService/${verb}Deployment`, { deploymentId: id });
      return `${verb}d the rollout`;
    },
  });
}

/** @param {api.Deployment} deployment */
export function fail(deployment) {
  const reverts = deployment.groups.some((group) => group.autoRevert);
  ask({
    title: `Fail the rollout of ${deployment.jobId}?`,
    verb: "Fail rollout",
    destroys: true,
    body: () =>
      h(
        "p",
        `Version ${deployment.jobVersion} goes no further`,
        unpromoted(deployment).length > 0 && ", and its canaries are stopped",
        reverts ? ". The last stable version comes back." : ". What it has replaced stays as it is.",
      ),
    act: async () => {
      await change("DeploymentService/FailDeployment", { deploymentId: deployment.id });
      return "The rollout has failed";
    },
  });
}
