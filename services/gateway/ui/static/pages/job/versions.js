// A job's versions, and what each changed.

import { revertJob } from "../../actions/job.js";
import { h } from "../../core/dom.js";
import { param } from "../../core/place.js";
import { read } from "../../core/read.js";
import { relative } from "../../core/words.js";
import { diff } from "../../parts/change.js";
import { button } from "../../parts/fields.js";
import { loaded, panel } from "../../parts/layout.js";
import { mark } from "../../parts/status.js";
import { tokenPager } from "../../parts/table.js";

/**
 * @param {api.Job} job
 * @param {boolean} isCollected
 */
export function versions(job, isCollected) {
  const key = { namespace: job.namespace, jobId: job.id };
  const pageToken = param("after");
  const archived = read(
    "HistoryService/ListArchivedJobVersions",
    { ...key, pageToken },
    { every: 10_000, optional: true },
  );
  // The cluster's own are the ones that can be reverted to, and it alone knows which were stable.
  const isKept = !isCollected && !pageToken;
  const listing = isKept ? read("JobService/ListJobVersions", key) : archived;
  const show = (/** @type {api.JobVersion} */ version) => {
    const told = archived.value?.versions.find((it) => it.version === version.version);
    const isCurrent = version.version === job.version;
    const about = [
      isCurrent && mark("busy", "Current"),
      version.stable && mark("good", "Stable"),
      version.stopped && mark("calm", "Stopped"),
      version.revertsToVersion !== undefined && `Back to version ${version.revertsToVersion}`,
      told?.action && `${told.action}${told.actor && ` by ${told.actor}`}`,
      relative(version.submitTime),
    ];
    const canRevert = isKept && !isCurrent && !version.stopped && !job.parentId;
    const first = version.version === 0 ? "The first version." : "The version before is no longer kept.";
    return panel(`Version ${version.version}`, h("div.stack", version.diff ? diff(version.diff) : h("p.dim", first)), [
      h(
        "span.about",
        about.filter(Boolean).map((it) => h("span", it)),
      ),
      canRevert && button("Revert to this", () => revertJob(job, version)),
    ]);
  };
  return [loaded(listing, (page) => page.versions.map(show)), tokenPager(archived.value?.nextPageToken ?? "")];
}
