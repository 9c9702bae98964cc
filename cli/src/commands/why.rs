//! `drover why`.

use anyhow::Result;
use drover_proto::v1::{Cause, ExplainJobRequest, ExplainJobResponse, Finding, FindingExample, JobState};

use super::{Showing, job};
use crate::output::{Page, Tone, json, words};
use crate::session::{Diagnosis, Session, Target, is_not_found};

#[derive(clap::Args)]
pub struct Args {
    /// The job's ID, or the start of it
    job: String,
    /// Ask no node for the end of a failed task's stderr
    #[arg(long)]
    no_logs: bool,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let answer = match job::find(&session, &self.job).await {
            Ok(job) => self.ask(&session, job.namespace, job.id).await?,
            // History may have it.
            Err(missing) if is_not_found(&missing) && !session.spans_namespaces() => {
                self.ask(&session, session.namespace.clone(), self.job.clone()).await?
            }
            Err(error) => return Err(error),
        };
        if self.showing.json {
            return json::print(&json::of(&answer)?);
        }
        let mut page = Page::new();
        describe(&mut page, &answer, &self.showing);
        page.print()
    }

    async fn ask(&self, session: &Session, namespace: String, job_id: String) -> Result<ExplainJobResponse> {
        let request = ExplainJobRequest { namespace, job_id, skip_logs: self.no_logs, stale: false };
        session.call(Diagnosis::explain_job, request).await
    }
}

fn describe(page: &mut Page, answer: &ExplainJobResponse, showing: &Showing) {
    let tone = match answer.state() {
        _ if !answer.hindered => Tone::Good,
        JobState::Waiting | JobState::Failed => Tone::Bad,
        _ => Tone::Caution,
    };
    page.toned(tone, &answer.summary);
    let mut last_stderr = &Vec::new();
    for finding in &answer.findings {
        page.heading(title(finding));
        // Which allocations are well is not the question.
        if matches!(finding.cause(), Cause::Running | Cause::Succeeded) && !showing.verbose {
            continue;
        }
        page.lines(finding.details.iter().map(|detail| format!("  - {detail}")));
        let examples = finding.examples.iter().map(|it| example(it, &answer.job_id, showing));
        let such_as = if finding.allocations > finding.examples.len() as u64 { "Such as" } else { "Which" };
        let fields = [
            (such_as, words::listed(examples)),
            ("Since", words::date_and_age(finding.since_time)),
            (next_event(finding.cause()), words::date_and_age(finding.next_time)),
        ];
        page.lines(fields.iter().filter(|(_, it)| !it.is_empty()).map(|(label, value)| format!("  {label}: {value}")));
        if finding.stderr.is_empty() {
            continue;
        }
        if std::mem::replace(&mut last_stderr, &finding.stderr) == &finding.stderr {
            page.line("  Its stderr ends as above.");
        } else {
            page.line("  The end of its stderr:").lines(finding.stderr.iter().map(|line| format!("  | {line}")));
        }
    }
    if answer.omitted_findings > 0 {
        page.gap().line(format_args!("... and {}", words::counted(answer.omitted_findings, "lesser finding")));
    }
}

fn title(finding: &Finding) -> String {
    if finding.group.is_empty() {
        let mut letters = finding.message.chars();
        return letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
    }
    format!("{} of group {:?}: {}", words::counted(finding.allocations, "allocation"), finding.group, finding.message)
}

fn example(example: &FindingExample, job_id: &str, showing: &Showing) -> String {
    let child = words::when(example.job_id != job_id, format_args!(" of {}", example.job_id));
    let node = if example.node_name.is_empty() { showing.id(&example.node_id) } else { example.node_name.clone() };
    format!("{}{child} on {node}", showing.id(&example.allocation_id))
}

fn next_event(cause: Cause) -> &'static str {
    match cause {
        Cause::Idle => "Next launch",
        Cause::Rescheduling | Cause::StartError | Cause::RestartLoop => "Next try",
        _ => "Deadline",
    }
}
