// One job.

import * as actions from "../../actions/job.js";
import { h } from "../../core/dom.js";
import { href, joinName } from "../../core/place.js";
import { read } from "../../core/read.js";
import { capital, number, relative } from "../../core/words.js";
import { button } from "../../parts/fields.js";
import { awaited, heading, notice, tabs } from "../../parts/layout.js";
import { link, namedLink } from "../../parts/links.js";
import { reasonOf, workBar } from "../../parts/listings.js";
import { jobStatus, kindOf, status } from "../../parts/status.js";
import { table } from "../../parts/table.js";
import { children } from "./children.js";
import { definition } from "./definition.js";
import { restartPanel, rolloutPanel } from "./rollout.js";
import { finishedTimeline, liveTimeline } from "./timeline.js";
import { versions } from "./versions.js";
import { troubleOf, why } from "./why.js";

/**
 * @param {Named} name
 * @param {string} tab
 */
export function jobPage(name, tab) {
  const key = { namespace: name.namespace, jobId: name.id };
  const live = read("JobService/GetJob", key);
  if (live.value) return page(live.value.job, tab, undefined);
  const bare = heading(name.id, { trail: [link("Jobs", ["jobs"])] });
  if (live.error?.status !== 404) return [bare, awaited(live)];
  const past = read("HistoryService/GetFinishedJob", key, { every: 10_000, optional: true });
  if (past.value) return page(past.value.job, tab, past.value.allocations);
  return [bare, awaited(past.error ? live : past)];
}

/**
 * @param {api.Job} job
 * @param {string} tab
 * @param {api.Allocation[] | undefined} finished If only history still has the job.
 */
function page(job, tab, finished) {
  const { namespace, parentId } = job;
  const trail = [link("Jobs", ["jobs"]), parentId && h("span", namedLink("jobs", { namespace, id: parentId }))];
  const about = [
    h("strong", reasonOf(job)),
    [capital(kindOf(job)), schedule(job)],
    `Namespace ${namespace}`,
    `Priority ${job.priority}`,
    [`Version ${job.version}, `, relative(job.submitTime)],
  ];
  const address = (/** @type {string} */ name) => href(["jobs", joinName(job), name]);
  /** @type {Record<string, () => Child>} */
  const views = { versions: () => versions(job, Boolean(finished)), definition: () => definition(job) };
  const view = Object.hasOwn(views, tab) ? views[tab] : undefined;
  const isAtRest = finished || job.children || isStopped(job);
  const badge = isAtRest ? status(job.state) : jobStatus({ job, trouble: troubleOf(job) });
  return [
    heading(job.id, { trail, badge, about, actions: !finished && buttons(job) }),
    finished && notice("calm", "The cluster has collected this job. This is what history has of it."),
    tabs([
      ["Status", address(""), !view],
      ["Versions", address("versions"), tab === "versions"],
      ["Definition", address("definition"), tab === "definition"],
    ]),
    view ? view() : [why(job), description(job), finished ? finishedTimeline(job, finished) : work(job)],
  ];
}

/** @param {api.Job} job */
function schedule(job) {
  if (!job.periodic) return undefined;
  /** @type {{ Spec?: string, Specs?: string[], TimeZone?: string }} */
  const { Spec, Specs, TimeZone } = JSON.parse(job.definitionJson).Periodic;
  return [": ", h("code", Spec || Specs?.join(", ")), ` ${TimeZone || "UTC"}`];
}

/** @param {api.Job} job */
function work(job) {
  if (job.children) return children(job);
  return [rolloutPanel(job), restartPanel(job), groups(job), liveTimeline(job)];
}

/** @param {api.Job} job */
function isStopped({ state }) {
  return state === "JOB_STATE_STOPPED" || state === "JOB_STATE_STOPPING";
}

/** @param {api.Job} job */
function buttons(job) {
  const edit = !job.parentId && h("a.button", { href: href(["run", joinName(job)]) }, "Edit");
  if (isStopped(job)) {
    const start = !job.parentId && button("Start", () => actions.startJob(job), "primary");
    return [start, edit, button("Purge", () => actions.purgeJob(job), "danger")];
  }
  const hasFailed = job.groups.some(({ summary }) => summary.exhausted + summary.delayed > 0);
  return [
    job.parameterized && button("Dispatch", () => actions.dispatchJob(job), "primary"),
    job.periodic && button("Launch now", () => actions.launchJob(job), "primary"),
    hasFailed && button("Retry", () => actions.retryJob(job)),
    edit,
    job.state === "JOB_STATE_RUNNING" && button("Restart", () => actions.restartJob(job)),
    button("Stop", () => actions.stopJob(job), "danger"),
  ];
}

/** @param {api.Job} job */
function groups(job) {
  const isPerNode = job.type === "JOB_TYPE_SYSTEM" || job.type === "JOB_TYPE_SYSBATCH";
  const canScale = !isPerNode && !job.parentId && !isStopped(job);
  /** @type {(head: string, count: (summary: api.GroupSummary) => number, kind?: string) => import("../../parts/table.js").Column<api.Group>} */
  const figure = (head, count, kind = "minor") => [
    head,
    ({ summary }) => (count(summary) ? number(count(summary)) : h("span.none", "0")),
    `figure ${kind}`,
  ];
  const rows = table(job.groups, (it) => it.name, [
    ["Group", (it) => h("strong", it.name)],
    ["", (it) => workBar([it]), "wide minor"],
    ["Count", (it) => (isPerNode ? "each node" : number(it.count)), "figure"],
    figure("Running", (it) => it.running, ""),
    figure("Starting", (it) => it.starting),
    figure("Waiting", (it) => it.queued + it.unknown),
    figure("Failed", (it) => it.exhausted + it.delayed),
    job.type.endsWith("BATCH") && figure("Done", (it) => it.done),
    canScale && ["", (it) => button("Scale", () => actions.scaleGroup(job, it)), "figure"],
  ]);
  return h("section.panel", { "aria-label": "Groups" }, rows);
}

/** The job's `ui` block. @param {api.Job} job */
function description(job) {
  /** @type {{ UI?: { Description?: string, Links?: { Label: string, URL: string }[] } }} */
  const { UI } = JSON.parse(job.definitionJson);
  // Any other scheme could run a script.
  const links = (UI?.Links ?? []).map(({ Label, URL: address }) =>
    /^https?:\/\//i.test(address)
      ? h("a", { href: address, rel: "noreferrer" }, Label)
      : h("span", `${Label}: ${address}`),
  );
  return UI && h("p.about", h("span", UI.Description), links);
}
