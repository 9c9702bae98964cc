//! One answer to "why is it not running?". Each part of the job gives its findings, and like ones are counted together.

mod children;
mod deployment;
mod finding;
mod placement;
mod slots;
mod tasks;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::sync::LazyLock;

use drover_model::{Circumstances, JobKey, JobStatus, Timestamp};

use self::finding::Findings;
pub use self::finding::{Cause, Example, Finding};
use super::{JobView, State};

const MAX_FINDINGS: usize = 30;

#[derive(Debug)]
pub struct Diagnosis {
    pub job: JobKey,
    pub state: State,
    pub summary: String,
    pub findings: Vec<Finding>,
    pub omitted: usize,
}

impl Diagnosis {
    pub fn is_hindered(&self) -> bool {
        self.findings.iter().any(|finding| finding.cause.hinders())
    }
}

impl<'a> JobView<'a> {
    /// `children` are those that [`Circumstances::family`] samples, if this is a parent.
    pub fn diagnose(self, children: &[JobView], now: Timestamp) -> Diagnosis {
        let mut findings = Findings::default();
        findings.extend(self.findings(now));
        if self.record.is_parent(self.spec) && !self.record.is_stopped() {
            findings.extend(children::of_parent(self, children));
            // What goes well with a sample of them says little.
            let of_children = children.iter().filter(|child| !child.record.is_stopped());
            findings.extend(of_children.flat_map(|child| child.findings(now)).filter(|it| it.cause.hinders()));
        }
        self.conclude(findings, "")
    }

    /// For a job that only history knows: it has no slots left, only the allocations that they last had.
    pub fn diagnose_finished(self) -> Diagnosis {
        let mut findings = Findings::default();
        findings.extend(self.stopped());
        findings.extend(slots::of_finished(self));
        self.conclude(findings, ", and only history has it now")
    }

    fn conclude(self, findings: Findings, remark: &str) -> Diagnosis {
        let mut findings = findings.gravest_first();
        let omitted = findings.len().saturating_sub(MAX_FINDINGS);
        findings.truncate(MAX_FINDINGS);
        let summary = format!("Job {:?} {}{remark}.", self.record.key.id, self.verdict(&findings));
        Diagnosis { job: self.record.key.clone(), state: self.progress().state, summary, findings, omitted }
    }

    fn findings(self, now: Timestamp) -> Vec<Finding> {
        let mut found = slots::of_job(self, now);
        if self.record.is_stopped() {
            found.extend(self.stopped());
        } else if self.record.status == JobStatus::Held {
            found.push(children::held(self));
        } else if !self.record.is_parent(self.spec) {
            found.extend(placement::of_job(self, now));
            found.extend(deployment::of_job(self));
        }
        found
    }

    fn stopped(self) -> Option<Finding> {
        let version = self.record.version;
        let stopped = Cause::Stopped.says(format!("it was stopped, as version {}", version.number));
        let stopped = stopped.detail("Submit it again to start it. `drover job history` says who stopped it.");
        version.stopped.then_some(Finding { since: Some(version.submitted_at), ..stopped })
    }

    fn verdict(self, findings: &[Finding]) -> String {
        let progress = self.progress();
        let is_troubled = findings.iter().any(|finding| finding.cause.hinders());
        let running: u64 = self.summary().groups.values().map(|group| group.running).sum();
        let done: u64 = self.summary().groups.values().map(|group| group.done).sum();
        let left = self.wanted().saturating_sub(done);
        let is_parent = self.record.is_parent(self.spec);
        match progress.state {
            State::Running if running < left => format!("is partly running: {running} of {left}"),
            State::Running if is_troubled => "is running, but not all is well".to_owned(),
            State::Running => "is running".to_owned(),
            State::Waiting => "is not running".to_owned(),
            State::Succeeded => "succeeded".to_owned(),
            State::Failed => progress.reason,
            State::Stopping => "is stopping".to_owned(),
            State::Stopped => "is stopped".to_owned(),
            State::Idle if is_troubled && is_parent => "launches children, and some wait or have failed".to_owned(),
            State::Idle if is_parent => "launches children, and nothing is in their way".to_owned(),
            State::Idle => "has nothing to run".to_owned(),
        }
    }

    /// Empty unless the query asked why.
    pub fn circumstances(&self) -> &'a Circumstances {
        static UNKNOWN: LazyLock<Circumstances> = LazyLock::new(Circumstances::default);
        self.excerpt.circumstances.as_deref().unwrap_or(&UNKNOWN)
    }
}

/// `1 node is`, `2 nodes are`.
fn counted(count: impl Into<u64>, one: impl Display, several: impl Display) -> String {
    match count.into() {
        1 => format!("1 {one}"),
        count => format!("{count} {several}"),
    }
}
