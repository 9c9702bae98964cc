//! A rolling restart as callers ask for it.

use drover_model::{BatchSize, JobKey, Name, OperatorCommand, RestartMethod, RestartTerms, Span};

use crate::error::{Error, Result};

const MAX_BATCH_WAIT: Span = Span::hours(24);

pub struct RestartAsk {
    /// Empty for one at a time.
    pub batch_size: String,
    pub batch_wait: Span,
    pub groups: Vec<Name>,
    pub tasks: Vec<Name>,
    pub all_tasks: bool,
    pub reschedule: bool,
    pub continues_on_error: bool,
}

impl RestartAsk {
    pub fn command(self, job: JobKey) -> Result<OperatorCommand> {
        let Self { batch_size, batch_wait, groups, tasks, all_tasks, reschedule, continues_on_error } = self;
        let method = match (tasks.is_empty(), all_tasks, reschedule) {
            (true, false, false) => RestartMethod::RunningTasks,
            (false, false, false) => RestartMethod::Tasks(tasks),
            (true, true, false) => RestartMethod::AllTasks,
            (true, false, true) => RestartMethod::Reschedule,
            _ => return Err(Error::invalid("name tasks, restart all tasks, or reschedule, but only one of these")),
        };
        if batch_wait > MAX_BATCH_WAIT {
            return Err(Error::invalid(format!("a batch wait of {batch_wait} is above the limit of {MAX_BATCH_WAIT}")));
        }
        let batch_size =
            (!batch_size.is_empty()).then(|| batch_size.parse::<BatchSize>()).transpose().map_err(Error::invalid)?;
        let terms =
            RestartTerms { groups, method, batch_size: batch_size.unwrap_or_default(), batch_wait, continues_on_error };
        Ok(OperatorCommand::RestartJob { job, terms: Box::new(terms) })
    }
}
