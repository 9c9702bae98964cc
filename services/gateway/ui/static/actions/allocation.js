// What can be done to one allocation.

import { call, change } from "../core/api.js";
import { h } from "../core/dom.js";
import { short } from "../core/words.js";
import { ask } from "../parts/dialog.js";

/** @param {api.Allocation} alloc */
function runningTasks({ tasks, nodeName }) {
  const names = tasks.filter(({ state }) => state === "TASK_STATE_RUNNING").map(({ name }) => name);
  return [h("strong", names.join(", ") || "its tasks"), ` on ${nodeName}`];
}

/** @param {api.Allocation} alloc */
export function restartAllocation(alloc) {
  ask({
    title: `Restart ${short(alloc.id)} of ${alloc.jobId}?`,
    verb: "Restart tasks",
    destroys: true,
    body: () => h("p", "This restarts ", runningTasks(alloc), ". It spends none of their restart attempts."),
    act: async () => {
      const { tasks } = await call("TaskService/RestartTasks", { allocationId: alloc.id }, { once: true });
      return `Restarting ${tasks.join(", ")}`;
    },
  });
}

/** @param {api.Allocation} alloc */
export function stopAllocation(alloc) {
  ask({
    title: `Stop ${short(alloc.id)} of ${alloc.jobId}?`,
    verb: "Stop and replace",
    destroys: true,
    body: () =>
      h("p", "This stops ", runningTasks(alloc), ". A new allocation takes its place, perhaps on another node."),
    act: async () => {
      await change("AllocationService/StopAllocation", { allocationId: alloc.id });
      return `Stopping ${short(alloc.id)}`;
    },
  });
}
