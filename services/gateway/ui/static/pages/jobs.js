// The list of jobs.

import { h } from "../core/dom.js";
import { choice, here, href, param, place } from "../core/place.js";
import { search } from "../core/read.js";
import { picker, searchBox } from "../parts/fields.js";
import { empty, heading, loaded, tabs } from "../parts/layout.js";
import { link } from "../parts/links.js";
import { jobTable } from "../parts/listings.js";
import { pager, skipped } from "../parts/table.js";

const PAGE_SIZE = 50;
const VIEWS = /** @type {const} */ ({
  "": ["All", "JOB_CONDITION_UNSPECIFIED"],
  troubled: ["In trouble", "JOB_CONDITION_TROUBLED"],
  active: ["Active", "JOB_CONDITION_ACTIVE"],
  ended: ["Ended", "JOB_CONDITION_ENDED"],
});
const SHOWS = /** @type {const} */ (["", "troubled", "active", "ended"]);
const TYPES = /** @type {const} */ (["", "JOB_TYPE_SERVICE", "JOB_TYPE_BATCH", "JOB_TYPE_SYSTEM", "JOB_TYPE_SYSBATCH"]);

export function jobsPage() {
  const [show, type, parentId] = [choice("show", SHOWS), choice("type", TYPES), param("parent")];
  const found = search("OverviewService/SearchJobs", {
    namespace: place().namespace,
    text: param("q").trim(),
    type: type || undefined,
    condition: VIEWS[show][1],
    withChildren: param("children") === "yes",
    parentId,
    skip: skipped(),
    pageSize: PAGE_SIZE,
  });
  const counts = found.value && { ...found.value, "": found.value.troubled + found.value.active + found.value.ended };
  const filters = h(
    "div.filters",
    searchBox("q", "Search jobs"),
    picker("type", "Type", [
      ["", "Any type"],
      ["JOB_TYPE_SERVICE", "Service"],
      ["JOB_TYPE_BATCH", "Batch"],
      ["JOB_TYPE_SYSTEM", "System"],
      ["JOB_TYPE_SYSBATCH", "Sysbatch"],
    ]),
    !parentId &&
      picker("children", "Children", [
        ["", "Without children"],
        ["yes", "With children"],
      ]),
  );
  const nothing = () =>
    show || type || parentId || param("q") || skipped()
      ? empty("No job matches", link("Show all jobs", ["jobs"]), ", or look in ", link("history", ["history"]), ".")
      : empty(
          "No jobs yet",
          link("Paste a job file", ["run"]),
          " to see its plan, or use ",
          h("code", "drover job run"),
          ".",
        );
  return [
    heading(parentId ? `Children of ${parentId}` : "Jobs", {
      trail: parentId ? [link("Jobs", ["jobs"])] : [],
      actions: h("a.button.primary", { href: href(["run"]) }, "Run a job"),
    }),
    h("div.toolbar", tabs(SHOWS.map((it) => [VIEWS[it][0], here({ show: it }), it === show, counts?.[it]])), filters),
    h(
      "section.panel",
      loaded(found, ({ jobs }) => [
        jobs.length > 0 ? jobTable(jobs) : nothing(),
        pager(jobs.length, PAGE_SIZE, counts?.[show] ?? 0),
      ]),
    ),
  ];
}
