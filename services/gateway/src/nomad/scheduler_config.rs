//! The scheduler configuration.

use axum::response::Response;
use drover_model::{Algorithm, Index, OperatorCommand, Preemptors, Query, SchedulerConfig};
use serde_json::json;

use super::body::Fields;
use super::call::Call;
use crate::error::{Error, Kind, Result};

pub async fn get(call: Call) -> Result<Response> {
    call.answer(Query::SchedulerConfig, |call, excerpt| {
        let config = excerpt.scheduler_config.unwrap_or_default();
        let Preemptors { system, sysbatch, service, batch } = config.preemption;
        call.json(&json!({
            "Index": excerpt.index,
            "KnownLeader": true,
            "LastContact": 0,
            "NextToken": "",
            "SchedulerConfig": {
                "SchedulerAlgorithm": config.algorithm.name(),
                "PreemptionConfig": {
                    "SystemSchedulerEnabled": system,
                    "SysBatchSchedulerEnabled": sysbatch,
                    "ServiceSchedulerEnabled": service,
                    "BatchSchedulerEnabled": batch,
                },
                "MemoryOversubscriptionEnabled": config.memory_oversubscription,
                "RejectJobRegistration": config.reject_job_registration,
                "PauseEvalBroker": config.pause_eval_broker,
                "CreateIndex": SchedulerConfig::INITIAL.modified,
                "ModifyIndex": config.modified,
            },
        }))
    })
    .await
}

/// The body is the whole configuration: a switch that it leaves out is turned off.
pub async fn put(mut call: Call) -> Result<Response> {
    let config = read(call.fields()?)?;
    let expect = call.expected()?;
    match call.order(OperatorCommand::ConfigureScheduler { config, expect }).await {
        Ok(stored) => call.stored(stored.index, &json!({ "Updated": true, "Index": stored.index })),
        Err(error) if error.kind == Kind::Outdated => call.json(&json!({ "Updated": false, "Index": 0 })),
        Err(error) => Err(error),
    }
}

fn read(mut fields: Fields) -> Result<SchedulerConfig> {
    let algorithm = fields.take::<String>("SchedulerAlgorithm")?.filter(|name| !name.is_empty());
    let mut preemption: Fields = fields.take_or_default("PreemptionConfig")?;
    let config = SchedulerConfig {
        algorithm: algorithm.map_or(Ok(Algorithm::Binpack), |name| Algorithm::named(&name)).map_err(Error::invalid)?,
        preemption: Preemptors {
            system: preemption.take_or_default("SystemSchedulerEnabled")?,
            sysbatch: preemption.take_or_default("SysBatchSchedulerEnabled")?,
            service: preemption.take_or_default("ServiceSchedulerEnabled")?,
            batch: preemption.take_or_default("BatchSchedulerEnabled")?,
        },
        memory_oversubscription: fields.take_or_default("MemoryOversubscriptionEnabled")?,
        reject_job_registration: fields.take_or_default("RejectJobRegistration")?,
        pause_eval_broker: fields.take_or_default("PauseEvalBroker")?,
        modified: Index::default(),
    };
    fields.discard(&["CreateIndex", "ModifyIndex"]);
    preemption.finish().and(fields.finish()).map(|()| config)
}
