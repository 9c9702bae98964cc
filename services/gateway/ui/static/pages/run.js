// Pasting a job, seeing its plan, and running it.

import { call, change, encode, Failure } from "../core/api.js";
import { h } from "../core/dom.js";
import { redraw, retain } from "../core/live.js";
import { go, href, joinName, place } from "../core/place.js";
import { capital } from "../core/words.js";
import { diff, effects } from "../parts/change.js";
import { announce } from "../parts/dialog.js";
import { bound, button, field } from "../parts/fields.js";
import { empty, heading, notice, panel } from "../parts/layout.js";
import { link } from "../parts/links.js";
import { definitionText } from "./job/definition.js";

const EXAMPLE = `job "clock" {
  group "clocks" {
    count = 2

    task "tell" {
      driver      = "raw_exec"
      kill_signal = "SIGTERM"

      config {
        command = "/bin/sh"
        args    = ["-c", "while date +%T; do sleep 1; done"]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
`;

/**
 * @typedef {object} Draft
 * @property {string} text
 * @property {string} variables
 * @property {boolean} isBusy
 * @property {{ of: string, plan?: api.PlanJobResponse, report?: string, error?: string }} [result]
 */

/** A new job's text outlasts a look at other pages. @type {Draft} */
const fresh = { text: "", variables: "", isBusy: false };

/** @param {Named} job */
function draftOf(job) {
  return retain(["draft", place().region, job], (signal) => {
    /** @type {Draft} */
    const draft = { text: "", variables: "", isBusy: false };
    attempt(draft, "", async () => {
      const found = await call("JobService/GetJob", { namespace: job.namespace, jobId: job.id }, { signal });
      draft.text = definitionText(found.job);
      return {};
    });
    return draft;
  });
}

/**
 * @param {Draft} draft
 * @param {string} of What the result holds for.
 * @param {() => Promise<Omit<NonNullable<Draft["result"]>, "of">>} work
 */
async function attempt(draft, of, work) {
  if (draft.isBusy) return;
  draft.isBusy = true;
  draft.result = { of, ...(await work().catch((error) => ({ error: Failure.of(error).message }))) };
  draft.isBusy = false;
  redraw();
}

/** @param {Named | undefined} job The one to edit, if it is not new. */
export function runPage(job) {
  const draft = job ? draftOf(job) : fresh;
  const namespace = job?.namespace ?? (place().namespace === "*" ? "" : place().namespace);
  const inputs = JSON.stringify([draft.text, draft.variables, namespace, place().region]);
  const request = () => ({
    namespace,
    source: {
      file: { name: "job", text: encode(draft.text) },
      variableFiles: draft.variables.trim() ? [{ name: "variables", text: encode(draft.variables) }] : [],
    },
  });
  const plan = () =>
    attempt(draft, inputs, async () => {
      const asked = request();
      const { report, errors } = await call("JobService/ValidateJob", asked);
      if (errors.length > 0) return { report: report || errors.map(({ message }) => message).join("\n") };
      return { plan: await call("JobService/PlanJob", asked) };
    });
  /** The job must not have changed since it was planned. @param {api.PlanJobResponse} planned */
  const run = ({ checkIndex }) =>
    attempt(draft, inputs, async () => {
      const made = (await change("JobService/RunJob", { ...request(), checkIndex })).change;
      Object.assign(draft, { text: "", variables: "" });
      announce(`Version ${made.version} of ${made.jobId} is submitted`);
      go(href(["jobs", joinName({ namespace: made.namespace, id: made.jobId })]));
      return {};
    });

  // A plan of other text than is now in the box must not be run.
  const result = draft.result?.of === inputs || draft.result?.of === "" ? draft.result : undefined;
  const planned = result?.plan;
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    plan();
  };
  const useExample = () => {
    draft.text = EXAMPLE;
  };
  const editor = h(
    "form.stack",
    { onsubmit, onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && onsubmit(event) },
    h("textarea.editor", {
      ...bound(draft, "text"),
      "aria-label": "Job file",
      placeholder: "Paste HCL or JSON",
      required: true,
    }),
    !job &&
      field("Variables", h("textarea", { ...bound(draft, "variables"), rows: 2, placeholder: 'image = "web:2"' })),
    h(
      "div.actions",
      h("button.button", { class: !planned && "primary", "aria-busy": `${draft.isBusy}` }, "Plan"),
      h("kbd", "Ctrl Enter"),
    ),
  );
  const outcome = () => {
    if (result?.error) return h("div.stack", notice("bad", capital(result.error)));
    if (result?.report)
      return h("div.stack", notice("bad", "The job is not valid."), h("pre.code.report", result.report));
    if (!planned) return empty("No plan yet", "A plan says what would change, and changes nothing.");
    const what = [
      planned.checkIndex ? "A new version of " : "A new job, ",
      h("strong", planned.jobId),
      ` in namespace ${planned.namespace}.`,
    ];
    return h("div.stack", h("p", what), effects(planned), planned.checkIndex > 0 && diff(planned.diff));
  };
  const trail = [link("Jobs", ["jobs"]), job && link(job.id, ["jobs", joinName(job)])];
  return [
    heading(job ? `Edit ${job.id}` : "Run a job", { trail }),
    h(
      "div.columns",
      panel("Job file", editor, !job && !draft.text && button("Use an example", useExample)),
      panel("Plan", outcome(), planned && button("Run", () => run(planned), "primary")),
    ),
  ];
}
