// What a periodic or parameterized job has launched.

import { h } from "../../core/dom.js";
import { href, joinName } from "../../core/place.js";
import { read } from "../../core/read.js";
import { clock, moment, number, percent, span } from "../../core/words.js";
import { empty, figures, loaded, panel } from "../../parts/layout.js";
import { link } from "../../parts/links.js";
import { finishedJobTable, jobTable, took } from "../../parts/listings.js";
import { toneOf } from "../../parts/status.js";

const MAX_DRAWN = 60;
const MAX_LISTED = 10;

/** @param {api.Job} job */
export function children(job) {
  const filter = { namespace: job.namespace, jobId: job.id };
  const finished = read(
    "HistoryService/ListFinishedJobs",
    { filter, pageSize: MAX_DRAWN },
    { every: 3000, optional: true },
  );
  const all = link("All in history", ["history"], { job: job.id, namespace: job.namespace });
  return [
    underWay(job),
    panel(
      "Finished children",
      loaded(finished, ({ jobs }) => outcomes(jobs.filter(({ parentId }) => parentId === job.id))),
      all,
    ),
  ];
}

/** @param {api.Job} job */
function underWay({ namespace, id, children: counts }) {
  const count = counts ? counts.pending + counts.running : 0;
  if (count === 0) return undefined;
  const found = read("OverviewService/SearchJobs", { namespace, parentId: id, pageSize: MAX_LISTED });
  return panel(
    `Latest children: ${number(count)} under way`,
    loaded(found, ({ jobs }) => jobTable(jobs)),
    link("All children", ["jobs"], { parent: id, namespace }),
  );
}

/** @param {api.FinishedJob[]} jobs Newest first. */
function outcomes(jobs) {
  const [newest, oldest] = [jobs[0], jobs.at(-1)];
  if (!newest || !oldest)
    return empty("No child has finished yet", "Each will show here, with how it ended and how long it took.");
  const times = jobs.map(took).toSorted((a, b) => a - b);
  const longest = times.at(-1) ?? 0;
  const count = (/** @type {api.Outcome} */ wanted) => jobs.filter(({ outcome }) => outcome === wanted).length;
  const column = (/** @type {api.FinishedJob} */ it) => {
    const title = `${it.jobId}\n${it.reason}, after ${span(took(it))}`;
    const address = href(["jobs", joinName({ namespace: it.namespace, id: it.jobId })]);
    const style = `height: ${percent(took(it), longest)}`;
    return h("a", {
      key: it.jobId,
      class: toneOf(it.outcome),
      style,
      title,
      "aria-label": title,
      href: address,
      tabindex: -1,
    });
  };
  return [
    h(
      "div.stack",
      figures([
        [`Succeeded, of the last ${jobs.length}`, count("OUTCOME_SUCCEEDED")],
        ["Failed", count("OUTCOME_FAILED"), "bad"],
        ["Median time", span(times[times.length >> 1] ?? 0)],
        ["Longest", span(longest)],
      ]),
      h(
        "div",
        h("div.histogram.runs", jobs.toReversed().map(column)),
        h(
          "div.axis",
          h("span", clock(moment(oldest.finishTime))),
          h("span", "Height is time taken"),
          h("span", clock(moment(newest.finishTime))),
        ),
      ),
    ),
    finishedJobTable(jobs.slice(0, MAX_LISTED)),
  ];
}
