//! The scheduler configuration, both ways.

use drover_model::{Algorithm, Index, Preemptors, SchedulerConfig};
use drover_proto::v1::{self, SchedulerAlgorithm};

use crate::error::{Error, Result};

pub fn scheduler_config(config: SchedulerConfig) -> v1::SchedulerConfig {
    let algorithm = match config.algorithm {
        Algorithm::Binpack => SchedulerAlgorithm::Binpack,
        Algorithm::Spread => SchedulerAlgorithm::Spread,
    };
    v1::SchedulerConfig {
        algorithm: algorithm.into(),
        preempt_system: config.preemption.system,
        preempt_sysbatch: config.preemption.sysbatch,
        preempt_service: config.preemption.service,
        preempt_batch: config.preemption.batch,
        memory_oversubscription: config.memory_oversubscription,
        reject_job_registration: config.reject_job_registration,
        pause_eval_broker: config.pause_eval_broker,
    }
}

pub fn asked_scheduler_config(asked: v1::SchedulerConfig) -> Result<SchedulerConfig> {
    let algorithm = match asked.algorithm() {
        SchedulerAlgorithm::Binpack => Algorithm::Binpack,
        SchedulerAlgorithm::Spread => Algorithm::Spread,
        SchedulerAlgorithm::Unspecified => return Err(Error::invalid("config.algorithm must be binpack or spread")),
    };
    Ok(SchedulerConfig {
        algorithm,
        preemption: Preemptors {
            system: asked.preempt_system,
            sysbatch: asked.preempt_sysbatch,
            service: asked.preempt_service,
            batch: asked.preempt_batch,
        },
        memory_oversubscription: asked.memory_oversubscription,
        reject_job_registration: asked.reject_job_registration,
        pause_eval_broker: asked.pause_eval_broker,
        modified: Index::default(),
    })
}
