//! The scheduler configuration, and the commands that it can turn away.

use std::sync::Arc;

use drover_model::{Effect, Index, OperatorCommand, Record, Refusal, SchedulerConfig};

use crate::Ledger;
use crate::tx::Tx;

impl Ledger {
    pub fn scheduler_config(&self) -> &SchedulerConfig {
        self.tables.scheduler_config.as_deref().unwrap_or(&SchedulerConfig::INITIAL)
    }

    pub(crate) fn check_not_rejected(&self, command: &OperatorCommand) -> Result<(), Refusal> {
        use OperatorCommand::{Dispatch, RegisterJob, RevertJob, ScaleJob};

        let brings_work = matches!(command, RegisterJob { .. } | RevertJob { .. } | ScaleJob { .. } | Dispatch { .. });
        if brings_work && self.scheduler_config().reject_job_registration {
            let why = "the scheduler configuration rejects job registration, scaling and dispatch";
            return Err(Refusal::Forbidden(why.to_owned()));
        }
        Ok(())
    }
}

impl Tx<'_> {
    pub(crate) fn configure_scheduler(
        &mut self,
        config: SchedulerConfig,
        expect: Option<Index>,
    ) -> Result<Effect, Refusal> {
        let actual = self.scheduler_config().modified;
        if let Some(expected) = expect.filter(|&expected| expected != actual) {
            return Err(Refusal::SchedulerConfigChanged { expected, actual });
        }
        self.put(Record::SchedulerConfig(Arc::new(SchedulerConfig { modified: self.index(), ..config })));
        Ok(Effect::Done)
    }
}
