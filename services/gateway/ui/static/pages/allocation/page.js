// One allocation.

import { restartAllocation, stopAllocation } from "../../actions/allocation.js";
import { call } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { href } from "../../core/place.js";
import { read } from "../../core/read.js";
import { clock, counted, cpuAndMemory, hostAndPort, moment, relative, short } from "../../core/words.js";
import { button } from "../../parts/fields.js";
import { awaited, empty, heading, notice, panel, tabs } from "../../parts/layout.js";
import { allocationLink, jobLink, link, namedLink, nodeLink } from "../../parts/links.js";
import { beyond } from "../../parts/listings.js";
import { allocationStatus, isLive, mark, status } from "../../parts/status.js";
import { table } from "../../parts/table.js";
import { MIB, samples, usageCharts } from "../../parts/usage.js";
import { files } from "./files.js";
import { logs } from "./logs.js";

/**
 * @param {string} allocationId
 * @param {string} tab
 */
export function allocationPage(allocationId, tab) {
  const live = read("AllocationService/GetAllocation", { allocationId });
  if (live.value) return page(live.value.allocation, tab, false);
  const bare = heading(`Allocation ${short(allocationId)}`, { trail: [link("Jobs", ["jobs"])] });
  if (live.error?.status !== 404) return [bare, awaited(live)];
  const past = read("HistoryService/GetFinishedAllocation", { allocationId }, { every: 10_000, optional: true });
  if (past.value) return page(past.value.allocation, "", true);
  return [bare, awaited(past.error ? live : past)];
}

/**
 * @param {api.Allocation} alloc
 * @param {string} tab
 * @param {boolean} isCollected
 */
function page(alloc, tab, isCollected) {
  const { id, previousAllocationId: previous, nextAllocationId: next, preemptedByAllocationId: evictor } = alloc;
  const reason = beyond(alloc.state, alloc.reason);
  const about = [
    reason && h("strong", reason),
    `${alloc.group}[${alloc.index}], version ${alloc.jobVersion}${alloc.canary ? ", a canary" : ""}`,
    ["On ", nodeLink(alloc)],
    ["Placed ", relative(alloc.stamp.createTime)],
    cpuAndMemory(alloc.resources),
    ...alloc.ports.map(({ label, host, number }) => [`${label} `, h("code", hostAndPort(host, number))]),
    previous && ["Replaces ", allocationLink(previous)],
    next && ["Replaced by ", allocationLink(next)],
    evictor && ["Evicted for ", allocationLink(evictor)],
  ];
  const actions = isLive(alloc) && [
    button("Restart", () => restartAllocation(alloc)),
    button("Stop", () => stopAllocation(alloc), "danger"),
  ];
  const trail = [link("Jobs", ["jobs"]), h("span", jobLink(alloc))];
  return [
    heading(`Allocation ${short(id)}`, { trail, badge: allocationStatus(alloc), about, actions }),
    isCollected
      ? notice("calm", "The cluster has collected this allocation, with its logs and files. History has its events.")
      : tabs([
          ["Status", href(["allocations", id]), tab !== "logs" && tab !== "files"],
          ["Logs", href(["allocations", id, "logs"]), tab === "logs"],
          ["Files", href(["allocations", id, "files"]), tab === "files"],
        ]),
    tab === "logs" ? logs(alloc) : tab === "files" ? files(alloc) : [checks(alloc), tasks(alloc)],
  ];
}

/** @param {api.Allocation} alloc */
function checks({ namespace, services }) {
  const rows = services.flatMap((service) => service.checks.map((check) => ({ service, check })));
  const serviceName = (/** @type {api.ServiceInstance} */ { name, inConsul }) =>
    inConsul ? `${name}, in Consul` : namedLink("services", { namespace, id: name });
  const listed = table(rows, ({ service, check }) => `${service.id} ${check.name}`, [
    ["Service", ({ service }) => serviceName(service)],
    ["Check", ({ check }) => check.name, "subject whole"],
    ["State", ({ check }) => status(check.status)],
    ["Found", ({ check }) => check.output, "note dim"],
    ["Changed", ({ check }) => relative(check.changeTime), "figure dim minor"],
  ]);
  return rows.length > 0 && panel("Checks", listed);
}

/** @param {api.Allocation} alloc */
function tasks(alloc) {
  if (alloc.tasks.length === 0) return h("section.panel", empty("Its node has not reported on any task"));
  const measure = (/** @type {AbortSignal} */ signal) =>
    call("UsageService/GetAllocationUsage", { allocationId: alloc.id }, { signal });
  const usage = isLive(alloc) ? samples(alloc.id, measure) : {};
  return alloc.tasks.map((task) => {
    const own = (usage.value ?? []).flatMap(({ at, answer }) =>
      answer.tasks
        .filter((it) => it.task === task.name)
        .map((it) => ({ at, given: it.given, answer: { cpu: it.cpuMhz, memory: it.memoryBytes } })),
    );
    const given = own.at(-1)?.given;
    const events = [...task.events.entries()].toReversed();
    const body = [
      usage.error && h("p.padded.dim", `Its usage can't be measured: ${usage.error.message}`),
      given && usageCharts(own, { cpu: given.cpuMhz, memory: given.memoryMb * MIB }, "reserved"),
      table(events, ([, it]) => `${it.time} ${it.type}`, [
        ["When", ([, it]) => clock(moment(it.time)), "dim whole"],
        ["Event", ([, it]) => (isAlarming(it) ? mark("bad", it.type) : it.type), "whole"],
        ["", ([, it]) => it.message, "note dim"],
      ]),
    ];
    const state = task.failed
      ? mark("bad", "Failed")
      : task.state === "TASK_STATE_DEAD"
        ? mark("calm", "Ended")
        : status(task.state);
    return panel(`Task ${task.name}`, body, [
      task.restarts > 0 && h("span.dim", counted(task.restarts, "restart")),
      state,
    ]);
  });
}

/** @param {api.TaskEvent} event */
function isAlarming({ type, exit }) {
  return exit ? exit.code !== 0 || exit.outOfMemory : /Fail|Not Restarting|Timed Out/.test(type);
}
