// A job as the cluster keeps it.

import { h } from "../../core/dom.js";
import { span } from "../../core/words.js";
import { panel } from "../../parts/layout.js";

/** Nomad's JSON has these in nanoseconds. */
const DURATION = /^ *"\w*(?:Deadline|Time|Timeout|Delay|Interval|Stagger|Grace|After|Splay)": (\d{7,}),?$/;

/** Without what is null. @param {api.Job} job */
export function definitionText(job) {
  return JSON.stringify(JSON.parse(job.definitionJson), (_, value) => value ?? undefined, 2);
}

/** @param {api.Job} job */
export function definition(job) {
  // The style sheet writes the gloss, so that what is copied is still JSON.
  const glossed = (/** @type {string} */ line) => {
    const nanoseconds = line.match(DURATION)?.[1];
    return [nanoseconds ? h("span", { "data-gloss": span(Number(nanoseconds) / 1e6) }, line) : line, "\n"];
  };
  return panel("As JSON, with its defaults", h("pre.code", definitionText(job).split("\n").map(glossed)));
}
