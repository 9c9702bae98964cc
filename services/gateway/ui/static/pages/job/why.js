// Why a job is not running.

import { h } from "../../core/dom.js";
import { read } from "../../core/read.js";
import { capital, counted, number, prose, relative } from "../../core/words.js";
import { allocationLink, nodeLink } from "../../parts/links.js";

/** The panels below say these better. */
const SHOWN_ELSEWHERE = ["CAUSE_IDLE", "CAUSE_RUNNING", "CAUSE_SUCCEEDED", "CAUSE_DEPLOYING"];

/** Nothing, for a job that is well. @param {api.Job} job */
export function why(job) {
  const answer = read(
    "DiagnosisService/ExplainJob",
    { namespace: job.namespace, jobId: job.id },
    { optional: true },
  ).value;
  const findings = answer?.findings.filter(({ cause }) => !SHOWN_ELSEWHERE.includes(cause)) ?? [];
  if (!answer || findings.length === 0) return undefined;
  const hasFailure = findings.some(({ failure, cause }) => failure || cause.endsWith("_FAILED"));
  const tone = !answer.hindered || job.state === "JOB_STATE_STOPPED" ? "calm" : hasFailure ? "bad" : "warn";
  return h(
    "section.panel.why",
    { class: tone, "aria-label": "Why" },
    h("header", h("h2", answer.summary)),
    h("ul", findings.map(finding)),
    answer.omittedFindings > 0 && h("p.padded.dim", `And ${number(answer.omittedFindings)} more.`),
  );
}

/** @param {api.Finding} found */
function finding({ message, details, group, allocations, examples, sinceTime, nextTime, stderr }) {
  const about = [
    allocations > 0 && `${counted(allocations, "allocation")}${group && ` of ${group}`}`,
    ...examples.map((it) => [allocationLink(it.allocationId), " on ", nodeLink(it)]),
    sinceTime && ["Began ", relative(sinceTime)],
    nextTime && ["Next step ", relative(nextTime)],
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
