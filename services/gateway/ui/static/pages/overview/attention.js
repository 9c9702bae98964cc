// What is wrong now.

import { h } from "../../core/dom.js";
import { read } from "../../core/read.js";
import { capital, counted, number, prose, relative } from "../../core/words.js";
import { loaded, panel } from "../../parts/layout.js";
import { link, namedLink } from "../../parts/links.js";
import { jobStatus, mark, status } from "../../parts/status.js";

export const MAX_JOBS_NAMED = 6;
const MAX_NODES_NAMED = 3;

/** @type {[api.NodeStanding, string][]} */
const AILMENTS = [
  ["NODE_STANDING_DOWN", "Silent, so its work is placed elsewhere"],
  ["NODE_STANDING_DISCONNECTED", "Silent, with allocations that wait for it"],
  ["NODE_STANDING_DRAINING", "Its work is being moved off"],
];
/** A parent's findings begin with its schedule, which is no trouble. */
const BLAMELESS = ["CAUSE_IDLE", "CAUSE_RUNNING", "CAUSE_DEPLOYING", "CAUSE_STARTING"];

/** @type {(key: string, state: Child, subject: Child, what: Child, since?: string) => Child} */
const row = (key, state, subject, what, since) =>
  h("li", { key }, state, h("span", subject), h("span.what", what), h("span.dim.when", relative(since)));

/**
 * @param {import("./health.js").Health[]} services
 * @param {Reading<api.SearchJobsResponse>} jobs
 * @param {Reading<api.SearchNodesResponse>} nodes
 */
export function attention(services, jobs, nodes) {
  const ill = services.filter((it) => it.problem);
  const rows = [
    ill.map(({ name, tone, problem }) =>
      row(name, mark(tone, tone === "bad" ? "Down" : "Degraded"), h("strong", name), problem),
    ),
    nodes.value ? nodeRows(nodes.value) : [],
    jobs.value?.jobs.map(jobRow) ?? [],
  ].flat();
  const troubled = jobs.value?.troubled ?? 0;
  const more =
    troubled > MAX_JOBS_NAMED && link(`All ${number(troubled)} jobs in trouble`, ["jobs"], { show: "troubled" });
  if (rows.length > 0) return panel("Needs attention", h("ul.attention", rows), more);
  const verdict = (/** @type {api.SearchJobsResponse} */ { active, ended }) =>
    h(
      "p.all-well",
      mark("good", "Nothing needs attention"),
      h(
        "span.dim",
        active + ended === 0 ? ["There are no jobs yet. ", link("Run one", ["run"]), "."] : "No job is in trouble.",
      ),
    );
  // What can't be seen now is not known to be well.
  return h("section.panel", loaded(jobs.error ? { error: jobs.error } : jobs, verdict));
}

/** @param {api.SearchNodesResponse} found */
function nodeRows({ counts, nodes }) {
  const ailing = AILMENTS.flatMap(([standing, meaning]) => {
    const count = counts.find((it) => it.standing === standing)?.nodes ?? 0;
    const known = nodes.filter((it) => it.standing === standing).map(({ node }) => node);
    if (count > MAX_NODES_NAMED || known.length < count) {
      const show = standing.replace("NODE_STANDING_", "").toLowerCase();
      return [
        row(
          standing,
          status(standing),
          link(counted(count, "node"), ["nodes"], { show }),
          `Each: ${meaning.toLowerCase()}`,
        ),
      ];
    }
    return known.map((node) => {
      const since = standing === "NODE_STANDING_DRAINING" ? node.drain?.startTime : node.stateTime;
      return row(node.id, status(standing), link(node.name, ["nodes", node.id]), meaning, since);
    });
  });
  const full = nodes.filter(({ node }) => node.diskNearlyFull && node.state === "NODE_STATE_READY");
  const fullRow = (/** @type {api.FoundNode} */ { node }) =>
    row(`disk ${node.id}`, mark("warn", "Disk full"), link(node.name, ["nodes", node.id]), "It takes no new work");
  const isBare = !counts.some((it) => it.standing === "NODE_STANDING_READY" && it.nodes > 0);
  const bare = row(
    "bare",
    mark("warn", "No capacity"),
    link("Nodes", ["nodes"]),
    "None is ready, so no job can be placed",
  );
  return [...(isBare ? [bare] : []), ...ailing, ...full.slice(0, MAX_NODES_NAMED).map(fullRow)];
}

/** @param {api.FoundJob} found */
function jobRow(found) {
  const { namespace, id, reason } = found.job;
  const request = { namespace, jobId: id, skipLogs: true };
  const why = read("DiagnosisService/ExplainJob", request, { every: 5000, optional: true }).value;
  const finding = why?.findings.find(({ cause }) => !BLAMELESS.includes(cause));
  const [detail] = finding?.unplaced ? finding.details : [];
  const what = [prose(capital(finding?.message ?? reason)), detail && h("span.dim", ": ", prose(detail))];
  return row(`${namespace}/${id}`, jobStatus(found), namedLink("jobs", found.job), what, finding?.sinceTime);
}
