//! `drover operator scheduler`.

use anyhow::Result;
use drover_proto::v1::{GetSchedulerConfigRequest, SchedulerAlgorithm, SchedulerConfig, SetSchedulerConfigRequest};

use crate::output::{Page, json, remark, say};
use crate::session::{Operator, Target, request_id, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the scheduler configuration
    GetConfig {
        /// Print the answer of the gRPC API as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Change the settings that are named, and no others
    SetConfig {
        #[command(flatten)]
        changes: Changes,
        /// Only if the configuration's modify index is this
        #[arg(long, value_name = "INDEX")]
        check_index: Option<u64>,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Changes {
    /// Place work on the fullest node that has room, or on the emptiest
    #[arg(long, value_name = "NAME")]
    scheduler_algorithm: Option<Algorithm>,
    /// Let system jobs evict work of a lower priority
    #[arg(long, value_name = "BOOL")]
    preempt_system_scheduler: Option<bool>,
    /// The same for sysbatch jobs
    #[arg(long, value_name = "BOOL")]
    preempt_sysbatch_scheduler: Option<bool>,
    /// The same for service jobs
    #[arg(long, value_name = "BOOL")]
    preempt_service_scheduler: Option<bool>,
    /// The same for batch jobs
    #[arg(long, value_name = "BOOL")]
    preempt_batch_scheduler: Option<bool>,
    /// Only kept for tools that read it: memory_max holds either way
    #[arg(long, value_name = "BOOL")]
    memory_oversubscription: Option<bool>,
    /// Refuse to run, revert, scale or dispatch jobs
    #[arg(long, value_name = "BOOL")]
    reject_job_registration: Option<bool>,
    /// Hand no evaluation to a scheduler, so that nothing is placed
    #[arg(long, value_name = "BOOL")]
    pause_eval_broker: Option<bool>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Algorithm {
    Binpack,
    Spread,
}

impl Changes {
    fn applied_to(&self, old: SchedulerConfig) -> SchedulerConfig {
        let algorithm = match self.scheduler_algorithm {
            Some(Algorithm::Binpack) => SchedulerAlgorithm::Binpack,
            Some(Algorithm::Spread) => SchedulerAlgorithm::Spread,
            None => old.algorithm(),
        };
        SchedulerConfig {
            algorithm: algorithm.into(),
            preempt_system: self.preempt_system_scheduler.unwrap_or(old.preempt_system),
            preempt_sysbatch: self.preempt_sysbatch_scheduler.unwrap_or(old.preempt_sysbatch),
            preempt_service: self.preempt_service_scheduler.unwrap_or(old.preempt_service),
            preempt_batch: self.preempt_batch_scheduler.unwrap_or(old.preempt_batch),
            memory_oversubscription: self.memory_oversubscription.unwrap_or(old.memory_oversubscription),
            reject_job_registration: self.reject_job_registration.unwrap_or(old.reject_job_registration),
            pause_eval_broker: self.pause_eval_broker.unwrap_or(old.pause_eval_broker),
        }
    }
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::GetConfig { json, target } => {
                let request = GetSchedulerConfigRequest::default();
                let answer = target.connect().await?.call(Operator::get_scheduler_config, request).await?;
                if json {
                    return json::print(&json::of(&answer)?);
                }
                show(&required(answer.config)?, answer.modify_index)
            }
            Self::SetConfig { changes, check_index, target } => {
                let session = target.connect().await?;
                let old = session.call(Operator::get_scheduler_config, GetSchedulerConfigRequest::default()).await?;
                let request = SetSchedulerConfigRequest {
                    config: Some(changes.applied_to(required(old.config)?)),
                    // Always checked, so that a change made since the read is not undone.
                    check_index: check_index.or(Some(old.modify_index)),
                    request_id: request_id(),
                };
                session.call(Operator::set_scheduler_config, request).await?;
                if changes.memory_oversubscription.is_some() {
                    remark("A task's memory_max holds whether memory oversubscription is on or off");
                }
                say("The scheduler configuration is updated")
            }
        }
    }
}

fn show(config: &SchedulerConfig, modify_index: u64) -> Result<()> {
    let algorithm = if config.algorithm() == SchedulerAlgorithm::Spread { "spread" } else { "binpack" };
    let fields = [
        ("Scheduler Algorithm", algorithm.to_owned()),
        ("Memory Oversubscription", config.memory_oversubscription.to_string()),
        ("Reject Job Registration", config.reject_job_registration.to_string()),
        ("Pause Eval Broker", config.pause_eval_broker.to_string()),
        ("Preemption System Scheduler", config.preempt_system.to_string()),
        ("Preemption Service Scheduler", config.preempt_service.to_string()),
        ("Preemption Batch Scheduler", config.preempt_batch.to_string()),
        ("Preemption SysBatch Scheduler", config.preempt_sysbatch.to_string()),
        ("Modify Index", modify_index.to_string()),
    ];
    Page::new().fields(fields).print()
}
