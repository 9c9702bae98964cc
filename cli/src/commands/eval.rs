//! `drover eval`.

use std::cmp::Reverse;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use drover_proto::v1::{
    Evaluation, EvaluationState, GetEvaluationRequest, ListAllocationsRequest, ListEvaluationsRequest,
    WatchEvaluationRequest,
};

use super::{Showing, alloc};
use crate::exit::Exit;
use crate::output::{Page, json, words};
use crate::session::{Evaluations, Target, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List evaluations, newest first
    List(List),
    /// Show one evaluation: what it placed, and why the rest waits
    Status(Status),
}

#[derive(clap::Args)]
pub struct List {
    /// Only those of the job with this exact ID
    #[arg(long)]
    job: Option<String>,
    /// Only those with this status
    #[arg(long, ignore_case = true, value_parser = state())]
    status: Option<EvaluationState>,
    /// List only those that meet an expression over the HTTP API's fields, such as 'Type == batch'
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Status {
    /// The evaluation's ID, or the start of it
    evaluation: String,
    /// Wait until a scheduler has planned it, and exit with 2 if it left work unplaced
    #[arg(long)]
    monitor: bool,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    target: Target,
}

fn state() -> impl TypedValueParser<Value = EvaluationState> {
    let named = |word: String| EvaluationState::from_str_name(&format!("EVALUATION_STATE_{}", word.to_uppercase()));
    let words = PossibleValuesParser::new(["pending", "delayed", "blocked", "complete", "canceled"]);
    words.try_map(move |word| named(word).ok_or("the API has no such status"))
}

impl Command {
    pub async fn run(self) -> Result<Exit> {
        match self {
            Self::List(list) => list.run().await.map(Exit::from),
            Self::Status(status) => status.run().await,
        }
    }
}

impl List {
    async fn run(self) -> Result<()> {
        let session = self.target.connect().await?;
        let request = ListEvaluationsRequest {
            namespace: session.namespace.clone(),
            job_id: self.job.unwrap_or_default(),
            filter: self.filter.unwrap_or_default(),
            state: self.status.unwrap_or_default().into(),
            ..Default::default()
        };
        let mut evaluations = session.list_evaluations(request).await?;
        newest_first(&mut evaluations);
        if self.showing.json {
            return json::print(&json::of_all(&evaluations)?);
        }
        let rows = evaluations.iter().map(|eval| row(eval, &self.showing, session.spans_namespaces()));
        Page::new().listing("No evaluations", TITLES, rows).print()
    }
}

impl Status {
    async fn run(self) -> Result<Exit> {
        let (session, showing) = (self.target.connect().await?, &self.showing);
        let request = GetEvaluationRequest { evaluation_id: self.evaluation, stale: false };
        let mut eval = required(session.call(Evaluations::get_evaluation, request).await?.evaluation)?;
        while self.monitor && eval.state() == EvaluationState::Pending {
            let request = WatchEvaluationRequest { evaluation_id: eval.id.clone() };
            let mut updates = session.call(Evaluations::watch_evaluation, request).await?;
            while eval.state() == EvaluationState::Pending {
                match updates.message().await {
                    Ok(update) => eval = required(required(update)?.evaluation)?,
                    Err(status) => {
                        session.may_resume(status).await?;
                        break;
                    }
                }
            }
        }
        let exit = if self.monitor && !eval.unplaced.is_empty() { Exit::UNPLACED } else { Exit::SUCCESS };
        if showing.json {
            return json::print(&json::of(&eval)?).map(|()| exit);
        }
        let (namespace, evaluation_id) = (eval.namespace.clone(), eval.id.clone());
        let request = ListAllocationsRequest { namespace, evaluation_id, ..Default::default() };
        let placed = session.list_allocations(request).await?;

        let mut page = Page::new();
        page.fields([
            ("ID", eval.id.clone()),
            ("Job", eval.job_id.clone()),
            ("Namespace", eval.namespace.clone()),
            ("Priority", eval.priority.to_string()),
            ("Triggered By", trigger(&eval)),
            ("Status", words::last_word(eval.state().as_str_name())),
            ("Due", words::date_and_age(eval.due_time)),
            ("Previous Evaluation", showing.id(&eval.previous_evaluation_id)),
            ("Blocked Evaluation", showing.id(&eval.blocked_evaluation_id)),
            ("Created", words::created(eval.stamp)),
            ("Modified", words::modified(eval.stamp)),
        ]);
        for unplaced in &eval.unplaced {
            page.gap().lines(words::unplaced(unplaced));
        }
        alloc::section(&mut page, placed, showing);
        page.print().map(|()| exit)
    }
}

pub const TITLES: [&str; 8] = ["ID", "Namespace", "Job", "Priority", "Triggered By", "Status", "Unplaced", "Created"];

pub fn row(eval: &Evaluation, showing: &Showing, with_namespace: bool) -> [String; 8] {
    let unplaced: u64 = eval.unplaced.iter().map(|work| u64::from(work.count)).sum();
    [
        showing.id(&eval.id),
        words::when(with_namespace, &eval.namespace),
        eval.job_id.clone(),
        eval.priority.to_string(),
        trigger(eval),
        words::last_word(eval.state().as_str_name()),
        words::when(unplaced > 0, unplaced),
        words::created(eval.stamp),
    ]
}

pub fn newest_first(evaluations: &mut [Evaluation]) {
    evaluations.sort_by_key(|eval| Reverse(eval.stamp.map(|stamp| stamp.create_index)));
}

fn trigger(eval: &Evaluation) -> String {
    eval.trigger().as_str_name().trim_start_matches("TRIGGER_").to_lowercase().replace('_', " ")
}
