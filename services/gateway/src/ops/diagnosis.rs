//! Why a job is not running, and what waits for room.

use std::time::{Duration, SystemTime};

use drover_link::ReadOptions;
use drover_model::access::{Capability, Need};
use drover_model::{AllocId, Index, Inquiry, JobKey, Name, Query};
use drover_proto::v1::StreamLogsRequest;
use drover_proto::v1::stream_logs_request::Start;
use futures_util::TryStreamExt;
use futures_util::future::{join_all, try_join_all};

use super::{Gateway, at_once, off_the_runtime};
use crate::error::{Error, Kind, Result};
use crate::view::{self, Demand, Diagnosis, Finding, JobView};

/// The answer is most needed when a node is in trouble, so it does not wait long for one.
const LOG_PATIENCE: Duration = Duration::from_secs(2);
const MAX_LOGS_READ: usize = 3;
const MAX_STDERR_BYTES: usize = 2048;
const MAX_STDERR_LINES: usize = 10;

impl Gateway {
    /// With an index for a blocking query to wait on, which follows the job's own records.
    pub async fn explain_job(&self, key: JobKey, with_logs: bool, options: ReadOptions) -> Result<(Index, Diagnosis)> {
        let excerpt = self.read(Query::Why(key.clone()), options).await?;
        let index = excerpt.index;
        let Ok(job) = JobView::only(&excerpt, &key) else { return Ok((index, self.explain_finished(&key).await?)) };
        let children =
            job.circumstances().family.sample.iter().map(|id| JobKey::new(key.namespace.clone(), id.clone()));
        let children = try_join_all(children.map(|child| self.read(Query::Why(child), at_once(options.stale)))).await?;
        let namespace = key.namespace.clone();
        let diagnose = move || -> Result<Diagnosis> {
            let children = Vec::from_iter(children.iter().flat_map(JobView::all));
            Ok(JobView::only(&excerpt, &key)?.diagnose(&children, SystemTime::now().into()))
        };
        let mut diagnosis = off_the_runtime(Box::new(diagnose)).await??;
        if with_logs {
            let witnessed = diagnosis.findings.iter_mut().filter_map(|finding| Some((finding.witness()?, finding)));
            let reads =
                witnessed.take(MAX_LOGS_READ).map(|(alloc, finding)| self.add_stderr(&namespace, alloc, finding));
            join_all(Vec::from_iter(reads)).await;
        }
        Ok((index, diagnosis))
    }

    async fn explain_finished(&self, key: &JobKey) -> Result<Diagnosis> {
        let unknown = |error: Error| Kind::NotFound.because(format!("{key} not found; {error}"));
        let found = self.inquire(Inquiry::Job(key.clone())).await.map_err(unknown)?;
        Ok(JobView::only(&view::excerpt_of_finished(&found), key)?.diagnose_finished())
    }

    async fn add_stderr(&self, namespace: &Name, alloc: AllocId, finding: &mut Finding) {
        if self.require(&Need::within(Some(namespace), Capability::ReadLogs)).is_err() {
            return finding.details.push("Its stderr is not shown: that needs read-logs.".to_owned());
        }
        match tokio::time::timeout(LOG_PATIENCE, self.end_of_stderr(alloc, finding.task.to_string())).await {
            Ok(Ok(lines)) if lines.is_empty() => finding.details.push("It wrote nothing to stderr.".to_owned()),
            Ok(Ok(lines)) => finding.stderr = lines,
            Ok(Err(error)) => finding.details.push(format!("Its stderr can't be read: {error}")),
            Err(_) => finding.details.push(format!("Its node did not send its stderr within {LOG_PATIENCE:?}.")),
        }
    }

    async fn end_of_stderr(&self, alloc: AllocId, task: String) -> Result<Vec<String>> {
        let start = Some(Start::TailBytes(MAX_STDERR_BYTES as u64));
        let request = StreamLogsRequest { allocation_id: alloc.to_string(), task, stderr: true, follow: false, start };
        let ((_, mut parts), mut bytes) = (self.logs(request).await?, Vec::new());
        // The task may still be writing.
        while bytes.len() < MAX_STDERR_BYTES
            && let Some(part) = parts.try_next().await?
        {
            bytes.extend(part.data.iter().take(MAX_STDERR_BYTES - bytes.len()));
        }
        Ok(last_lines(&bytes))
    }

    pub async fn demand(&self, namespace: Option<Name>, options: ReadOptions) -> Result<(Index, Demand)> {
        let excerpt = self.read(Query::Backlog { namespace }, options).await?;
        off_the_runtime(Box::new(move || (excerpt.index, Demand::of(&excerpt)))).await
    }
}

/// As text that is safe to show anywhere.
fn last_lines(log: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(log);
    let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
    let is_cut = log.len() == MAX_STDERR_BYTES && lines.len() > 1;
    let first = lines.len().saturating_sub(MAX_STDERR_LINES).max(is_cut.into());
    lines[first..].iter().map(|line| drover_model::harmless(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stderr_is_cut_to_its_last_whole_lines_and_can_steer_no_terminal() {
        assert_eq!(last_lines(b"a\x1b[2J\r\n\n\xffb"), [r"a\u{1b}[2J", "\u{fffd}b"]);
        assert_eq!(last_lines("x\n".repeat(50).as_bytes()).len(), MAX_STDERR_LINES);
        assert_eq!(last_lines(("x".repeat(MAX_STDERR_BYTES - 4) + "\nend").as_bytes()), ["end"]);
    }
}
