// Why a job is not running.

import { h } from "../../core/dom.js";
import { read } from "../../core/read.js";
import { capital, counted, number, prose, relative } from "../../core/words.js";
import { allocationLink, link, nodeLink } from "../../parts/links.js";
import { TROUBLES } from "../../parts/status.js";

/** The panels below say these better. */
const SHOWN_ELSEWHERE = [
  "CAUSE_IDLE",
  "CAUSE_RUNNING",
  "CAUSE_SUCCEEDED",
  "CAUSE_DEPLOYING",
  "CAUSE_AWAITS_PROMOTION",
  "CAUSE_DEPLOYMENT_PAUSED",
];

/** @type {Partial<Record<api.Cause, api.Trouble>>} */
const TROUBLE_OF = {
  CAUSE_OUT_OF_RETRIES: "TROUBLE_OUT_OF_RETRIES",
  CAUSE_RESTART_LOOP: "TROUBLE_RESTART_LOOP",
  CAUSE_START_ERROR: "TROUBLE_RESTART_LOOP",
  CAUSE_RESCHEDULING: "TROUBLE_RESCHEDULING",
  CAUSE_CHECK: "TROUBLE_FAILING_CHECK",
  CAUSE_DEPLOYMENT_FAILED: "TROUBLE_DEPLOYMENT_FAILED",
  CAUSE_NODE_DISCONNECTED: "TROUBLE_NODE_SILENT",
  CAUSE_NO_NODES: "TROUBLE_UNPLACED",
  CAUSE_CONSTRAINT: "TROUBLE_UNPLACED",
  CAUSE_NO_ROOM: "TROUBLE_UNPLACED",
  CAUSE_PORT_TAKEN: "TROUBLE_UNPLACED",
  CAUSE_DEPLOYMENT_PAUSED: "TROUBLE_DEPLOYMENT_PAUSED",
  CAUSE_AWAITS_PROMOTION: "TROUBLE_AWAITS_PROMOTION",
};

/** @param {api.Job} job */
function explanation({ namespace, id }) {
  return read("DiagnosisService/ExplainJob", { namespace, jobId: id }, { optional: true }).value;
}

/**
 * The gravest, as the list of jobs has it. To ask for that list would scan every job.
 * @param {api.Job} job
 * @returns {api.Trouble}
 */
export function troubleOf(job) {
  const isSoft = (/** @type {api.Finding} */ it) => it.cause === "CAUSE_CHECK" && !it.message.endsWith("critical");
  const causes = (explanation(job)?.findings ?? []).filter((it) => !isSoft(it)).map(({ cause }) => String(cause));
  return Object.entries(TROUBLE_OF).find(([cause]) => causes.includes(cause))?.[1] ?? "TROUBLE_UNSPECIFIED";
}

/** Nothing, for a job that is well. @param {api.Job} job */
export function why(job) {
  const answer = explanation(job);
  const findings = answer?.findings.filter(({ cause }) => !SHOWN_ELSEWHERE.includes(cause)) ?? [];
  if (!answer || findings.length === 0) return undefined;
  const hasFailure = findings.some(({ failure, cause }) => failure || cause.endsWith("_FAILED"));
  const gravity = hasFailure ? "bad" : (TROUBLES[troubleOf(job)]?.[0] ?? "warn");
  const tone = !answer.hindered || job.state === "JOB_STATE_STOPPED" ? "calm" : gravity;
  return h(
    "section.panel.why",
    { class: tone, "aria-label": "Why" },
    h("header", h("h2", answer.summary)),
    h("ul", findings.map(finding)),
    answer.omittedFindings > 0 && h("p.padded.dim", `And ${number(answer.omittedFindings)} more.`),
  );
}

/** @param {api.Finding} found */
function finding({ message, details, group, task, allocations, examples, sinceTime, nextTime, stderr }) {
  const [witness] = examples;
  const about = [
    allocations > 0 && `${counted(allocations, "allocation")}${group && ` of ${group}`}`,
    ...examples.map((it) => [allocationLink(it.allocationId), " on ", nodeLink(it)]),
    sinceTime && ["Began ", relative(sinceTime)],
    nextTime && ["Next step ", relative(nextTime)],
    witness &&
      stderr.length > 0 &&
      link("All of its stderr", ["allocations", witness.allocationId, "logs"], { task, log: "stderr" }),
  ];
  return h(
    "li",
    h("strong", prose(capital(message))),
    details.map((detail) => h("p", prose(capital(detail)))),
    h(
      "p.about",
      about.filter(Boolean).map((it) => h("span", it)),
    ),
    stderr.length > 0 && h("pre.code", { "aria-label": "The end of its stderr" }, stderr.join("\n")),
  );
}
