//! An operator who does anything that the API allows, sensible or not.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use drover_model::{DispatchInput, Job, JobKey, OperatorCommand, Removal, Span, Steer};

use crate::recipe;
use crate::world::World;

/// One choice from each row makes a job. Of these, only the reschedule policy, the priority and the size change later.
const NATURES: [&[&str]; 12] = [
    &[
        "",
        "",
        "",
        "",
        "batch",
        "batch",
        "batch max_run_duration=12s",
        "batch cron=*/20_*_*_*_*_*_*",
        "batch cron=*/7_*_*_*_*_*_* prohibit_overlap",
        "batch parameterized",
        "batch parameterized max_concurrent=2",
        "system",
        "system update.stagger=3s",
        "sysbatch",
        "sysbatch cron=*/7_*_*_*_*_*_* prohibit_overlap",
        "sysbatch parameterized max_concurrent=2",
    ],
    &["", "", "tasks=main,side"],
    &["", "", "", "all_at_once"],
    &["priority=20", "priority=20 cpu=450", "priority=45", "", "cpu=450", "priority=80 cpu=450"],
    &["", "", "restart.attempts=2", "restart.attempts=1 restart.mode=delay restart.interval=15s"],
    &[
        "",
        "reschedule.attempts=1",
        "reschedule.attempts=2",
        "reschedule.attempts=1 reschedule.interval=20s",
        "reschedule.unlimited reschedule.exponential reschedule.max_delay=20s",
        "reschedule.attempts=3 reschedule.fibonacci reschedule.max_delay=20s",
    ],
    &[
        "",
        "",
        "update.max_parallel=1",
        "update.max_parallel=2 update.auto_revert",
        "update.max_parallel=1 update.canary=1",
        "update.max_parallel=2 update.canary=2 update.auto_promote",
        "update.max_parallel=1 update.canary=5 update.auto_promote update.auto_revert",
    ],
    &["update.min_healthy_time=0s", "update.min_healthy_time=2s"],
    &[
        "update.healthy_deadline=8s update.progress_deadline=12s",
        "update.healthy_deadline=30s update.progress_deadline=1m",
    ],
    &["", "migrate.max_parallel=2", "migrate.start_first", "migrate.start_first migrate.max_parallel=2"],
    &["migrate.min_healthy_time=0s", "migrate.min_healthy_time=4s migrate.healthy_deadline=20s"],
    &[
        "",
        "",
        "disconnect.replace=false",
        "disconnect.stop_on_client_after=10s",
        "disconnect.lost_after=15s",
        "disconnect.lost_after=1m disconnect.keep_original",
        "disconnect.lost_after=1m disconnect.keep_replacement",
        "disconnect.lost_after=1m disconnect.longest_running",
    ],
];

/// One choice from each row that is picked makes an update.
const UPDATES: [&[&str]; 12] = [
    &["count=0", "count=1", "count=2", "count=2", "count=3", "count=4", "count=5"],
    &["release=1", "release=2", "release=3"],
    &["cpu=100 memory=100", "cpu=100 memory=100", "cpu=200", "cpu=450", "memory=1500", "cores=1", "gpus=1", "gpus=0"],
    &["reschedule.attempts=0", "reschedule.attempts=1", "reschedule.attempts=2", "reschedule.delay=8s"],
    &[
        "nodes=any",
        "nodes=any",
        "nodes=node-1,node-2",
        "nodes=node-2,node-3,node-4",
        "datacenters=dc1",
        "datacenters=*",
    ],
    &["distinct_hosts=false job_distinct_hosts=false", "distinct_hosts=false", "distinct_hosts", "job_distinct_hosts"],
    &["ports=none", "ports=none", "ports=80", "ports=dynamic", "ports=20001,dynamic,dynamic"],
    &["groups=a", "groups=a", "groups=a,b", "groups=b"],
    &["priority=20", "priority=50", "priority=80"],
    &["per_rack=any job_per_rack=any", "per_rack=any job_per_rack=any", "per_rack=1", "per_rack=2", "job_per_rack=2"],
    &["spread=none prefer=none", "spread=racks", "spread=racks,nodes prefer=r2", "spread=mostly-dc1", "prefer=r1"],
    &["dense_indexes=false", "dense_indexes=false", "dense_indexes"],
];

const RESTARTS: [&str; 6] =
    ["", "batch=2 wait=2s", "batch=50% continue", "task=main", "all_tasks continue", "reschedule group=a"];
const NODES: [&str; 4] = [
    "cores=2 gpus=2",
    "cpu=2000 ports=4 cores=4 gpus=1",
    "cpu=2000 disk=1000 gpus=1",
    "cpu=3000 datacenter=dc2 cores=8 gpus=8",
];
const SCHEDULERS: [&str; 5] = ["", "spread", "service", "service batch sysbatch", "spread service batch sysbatch"];
/// Two have one ID, in different namespaces.
const JOBS: [&str; 4] = ["web", "other/web", "work", "other/jobs"];

pub struct Operator {
    jobs: Vec<Job>,
}

fn pick<T: Clone>(world: &mut World, choices: &[T]) -> Option<T> {
    world.rng.choice(choices).cloned()
}

impl Operator {
    pub fn new(world: &mut World) -> Result<Self> {
        world.operate(OperatorCommand::PutNamespace {
            name: "other".into(),
            description: String::new(),
            meta: BTreeMap::new(),
        });
        for _ in 0..world.rng.usize(1..=5) {
            add_node(world)?;
        }
        configure_scheduler(world)?;
        let mut operator = Self { jobs: Vec::new() };
        for name in &JOBS[..world.rng.usize(1..=JOBS.len())] {
            let mut job = recipe::plain_job(recipe::job_key(name));
            for row in NATURES.into_iter().chain([UPDATES[0]]) {
                recipe::configure(&mut job, pick(world, row).unwrap_or_default())?;
            }
            world.operate(OperatorCommand::RegisterJob {
                job: Arc::new(job.clone()),
                expect: None,
                terms: Default::default(),
            });
            operator.jobs.push(job);
        }
        Ok(operator)
    }

    pub fn act(&mut self, world: &mut World) -> Result<()> {
        if world.one_in(30) {
            return configure_scheduler(world);
        }
        let position = world.rng.usize(..self.jobs.len());
        let job = &mut self.jobs[position];
        let command = match world.rng.u32(..37) {
            0 if world.machines.len() < 6 => return add_node(world),
            0..=7 => {
                for row in UPDATES {
                    if world.one_in(5) {
                        recipe::configure(job, pick(world, row).unwrap_or_default())?;
                    }
                }
                Some(OperatorCommand::RegisterJob {
                    job: Arc::new(job.clone()),
                    expect: None,
                    terms: Default::default(),
                })
            }
            8..=17 => Some(use_job(world, job)),
            34..=36 if world.one_in(6) => Some(OperatorCommand::CancelRestart { job: job.key() }),
            34..=36 => Some(recipe::restart(job.key(), pick(world, &RESTARTS).unwrap_or_default())?),
            30..=33 => steer(world),
            18..=22 => act_on_what_exists(world),
            _ => Some(act_on_a_node(world)),
        };
        command.into_iter().for_each(|command| world.operate(command));
        Ok(())
    }

    /// Nothing comes to rest while they go on launching.
    pub fn stop_periodic_jobs(&self, world: &mut World) {
        for job in self.jobs.iter().filter(|job| job.periodic.is_some()) {
            world.operate(OperatorCommand::StopJob {
                job: job.key(),
                purge: false,
                no_shutdown_delay: false,
                eval_priority: None,
            });
        }
    }
}

fn add_node(world: &mut World) -> Result<()> {
    let settings = format!("{} rack=r{}", pick(world, &NODES).unwrap_or_default(), world.rng.u8(1..=3));
    world.add_machine(&format!("node-{}", world.machines.len() + 1), &settings)
}

fn configure_scheduler(world: &mut World) -> Result<()> {
    let config = recipe::scheduler_config(pick(world, &SCHEDULERS).unwrap_or_default())?;
    world.operate(OperatorCommand::ConfigureScheduler { config, expect: None });
    Ok(())
}

/// Launches a child of a parent, and scales any other job.
fn use_job(world: &mut World, job: &Job) -> OperatorCommand {
    if job.periodic.is_some() {
        return OperatorCommand::ForceLaunch { job: job.key() };
    }
    if job.parameterized.is_some() {
        let idempotency_token = pick(world, &[None, None, None, Some("x"), Some("y")]).flatten().map(Into::into);
        return OperatorCommand::Dispatch {
            job: job.key(),
            input: DispatchInput { idempotency_token, ..Default::default() },
        };
    }
    let facts = world.checker.facts();
    let own = facts.allocs.values().filter(|alloc| alloc.is_wanted() && facts.jobs[&alloc.slot.job].key == job.key());
    let removals: Vec<_> = own.flat_map(|alloc| [Removal::Alloc(alloc.id), Removal::Node(alloc.node)]).collect();
    let remove = pick(world, &removals).filter(|_| world.one_in(3)).into_iter().collect();
    let count = world.rng.u32(0..=if job.kind.is_per_node() { 2 } else { 5 });
    OperatorCommand::ScaleJob { job: job.key(), group: job.groups[0].name.clone(), count, remove, note: None }
}

fn act_on_what_exists(world: &mut World) -> Option<OperatorCommand> {
    let facts = world.checker.facts();
    let jobs: Vec<JobKey> = facts.jobs.values().map(|job| job.key.clone()).collect();
    let allocs: Vec<_> = facts.allocs.values().filter(|alloc| alloc.is_live()).map(|alloc| alloc.id).collect();
    Some(match world.rng.u32(..9) {
        0..=1 => OperatorCommand::StopJob {
            job: pick(world, &jobs)?,
            purge: world.one_in(2),
            no_shutdown_delay: false,
            eval_priority: None,
        },
        2..=4 => OperatorCommand::EvaluateJob { job: pick(world, &jobs)?, force_reschedule: world.one_in(2) },
        5..=6 => OperatorCommand::StopAlloc { alloc: pick(world, &allocs)?, no_shutdown_delay: false },
        7 => OperatorCommand::ScaleJob {
            job: pick(world, &jobs)?,
            group: "a".into(),
            count: 2,
            remove: Vec::new(),
            note: None,
        },
        _ => OperatorCommand::CollectGarbage,
    })
}

fn steer(world: &mut World) -> Option<OperatorCommand> {
    let deployments: Vec<_> = world.checker.facts().deployments.values().cloned().collect();
    let active: Vec<_> = deployments.iter().filter(|deployment| deployment.status.is_active()).cloned().collect();
    let steer = match world.rng.u32(..10) {
        0..=3 => Steer::Promote(Vec::new()),
        4 => Steer::Pause,
        5..=6 => Steer::Resume,
        7 => Steer::Fail,
        _ => {
            let earlier = pick(world, &deployments)?;
            return Some(OperatorCommand::RevertJob {
                job: earlier.key.clone(),
                version: earlier.version,
                expect: None,
            });
        }
    };
    pick(world, &active).map(|it| OperatorCommand::SteerDeployment { job: it.key.clone(), id: it.id, steer })
}

fn act_on_a_node(world: &mut World) -> OperatorCommand {
    let node = world.machines[world.rng.usize(..world.machines.len())].info.id;
    match world.rng.u32(..16) {
        0..=4 => {
            let deadline = pick(world, &[None, Some(0), Some(3), Some(30)]).flatten().map(Span::seconds);
            OperatorCommand::Drain { node, deadline, ignore_system: world.one_in(3), meta: BTreeMap::new() }
        }
        5..=12 => OperatorCommand::CancelDrain { node, mark_eligible: !world.one_in(8) },
        13..=14 => OperatorCommand::SetEligible { node, eligible: world.one_in(2) },
        _ => OperatorCommand::PurgeNode(node),
    }
}
