//! The few ways in which simulated jobs and nodes differ, as `key=value` settings.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use drover_model::job::{
    Affinity, Constraint, DelayFunction, Device, Group, JobKind, Network, Operator, Parameterized, Periodic, Port,
    Reconcile, ReschedulePolicy, RestartMode, RestartPolicy, Spread, SpreadTarget, Task, Update,
};
use drover_model::{
    Algorithm, DeviceGroup, DriverHealth, Job, JobKey, NodeId, NodeInfo, OperatorCommand, Resources, RestartMethod,
    RestartTerms, SchedulerConfig, Span,
};

const DRIVER: &str = "raw_exec";
const RACK: &str = "${meta.rack}";
const CORE_MHZ: u64 = 250;
/// How long a task takes to exit once it is signalled, where that is not left to chance.
pub const LINGER: &str = "LINGER";

/// `namespace/id`, or just the ID. A child's ID has a slash of its own, after its parent's name.
pub fn job_key(name: &str) -> JobKey {
    match name.split_once('/').filter(|(_, id)| !id.starts_with("periodic-") && !id.starts_with("dispatch-")) {
        Some((namespace, id)) => JobKey::new(namespace, id),
        None => JobKey::new("default", name),
    }
}

pub fn span(text: &str) -> Result<Span> {
    Ok(humantime::parse_duration(text).with_context(|| format!("{text:?} is not a duration"))?.into())
}

/// A service of one task, which is neither restarted nor rescheduled, and is updated all at once.
pub fn plain_job(key: JobKey) -> Job {
    let restart =
        RestartPolicy { attempts: 0, interval: Span::hours(1), delay: Span::seconds(2), ..RestartPolicy::default() };
    let mut task = Task { name: "main".into(), driver: DRIVER.into(), restart, ..Task::default() };
    (task.resources.cpu_mhz, task.resources.memory_mb) = (100, 100);
    let reschedule =
        ReschedulePolicy { attempts: 0, interval: Span::hours(1), ..ReschedulePolicy::default_for(JobKind::Batch) };
    let update = Some(Update { max_parallel: 0, ..Update::default() });
    let group = Group { name: "a".into(), reschedule, update, tasks: vec![task], ..Group::default() };
    Job { id: key.id, namespace: key.namespace, groups: vec![group], ..Job::default() }
}

/// Applies settings such as `count=3 cpu=500 batch`. Those of groups and tasks apply to all of them, or
/// after `last.` to the last group alone.
pub fn configure(job: &mut Job, settings: &str) -> Result<()> {
    for setting in settings.split_whitespace() {
        let (key, value) = setting.split_once('=').unwrap_or((setting, "true"));
        set_on_job(job, key, value).with_context(|| format!("in {setting:?}"))?;
    }
    // What validation would refuse.
    for group in job.groups.iter_mut().filter(|_| job.kind.is_per_node()) {
        (group.count, group.reschedule) = (group.count.min(1), ReschedulePolicy::default_for(job.kind));
        update(group).canary = 0;
    }
    Ok(())
}

fn set_on_job(job: &mut Job, key: &str, value: &str) -> Result<()> {
    match key {
        "batch" => job.kind = JobKind::Batch,
        "system" => job.kind = JobKind::System,
        "sysbatch" => job.kind = JobKind::Sysbatch,
        "priority" => job.priority = value.parse()?,
        "datacenters" => job.datacenters = value.split(',').map(Into::into).collect(),
        "groups" => {
            let like_first = |name: &str| Group { name: name.into(), ..job.groups[0].clone() };
            job.groups = value.split(',').map(like_first).collect();
        }
        "nodes" => {
            let names = (value != "any").then(|| format!("^({})$", value.replace(',', "|")));
            constrain(&mut job.constraints, "${node.unique.name}", Operator::Regexp, names);
        }
        "job_distinct_hosts" => distinct_hosts(&mut job.constraints, value)?,
        "job_per_rack" => per_rack(&mut job.constraints, value),
        "all_at_once" => job.all_at_once = value.parse()?,
        "spread" => job.spreads = value.split(',').filter_map(spread).collect(),
        "prefer" => {
            let rule = Constraint { attribute: RACK.into(), operator: Operator::Equal, value: value.into() };
            job.affinities = Vec::from_iter((value != "none").then_some(Affinity { rule, weight: 50 }));
        }
        "cron" => {
            job.periodic.get_or_insert_default().crons = value.replace('_', " ").split(';').map(Into::into).collect()
        }
        "time_zone" => periodic(job)?.time_zone = value.into(),
        "prohibit_overlap" => periodic(job)?.prohibit_overlap = value.parse()?,
        "parameterized" => {
            job.parameterized = Some(Parameterized { meta_optional: vec!["n".into()], ..Default::default() })
        }
        "max_concurrent" => {
            job.parameterized.as_mut().context("not parameterized")?.max_concurrent = Some(value.parse()?)
        }
        _ if key.starts_with("last.") => set_on_group(job.groups.last_mut().context("no group")?, &key[5..], value)?,
        _ => job.groups.iter_mut().try_for_each(|group| set_on_group(group, key, value))?,
    }
    Ok(())
}

fn set_on_group(group: &mut Group, key: &str, value: &str) -> Result<()> {
    match key {
        "count" => group.count = value.parse()?,
        "dense_indexes" => group.dense_indexes = value.parse()?,
        "distinct_hosts" => distinct_hosts(&mut group.constraints, value)?,
        "per_rack" => per_rack(&mut group.constraints, value),
        "tasks" => group.tasks = value.split(',').map(|n| Task { name: n.into(), ..group.tasks[0].clone() }).collect(),
        "ports" => {
            let port = |(n, text): (usize, &str)| Port {
                label: format!("p{n}").into(),
                fixed: text.parse().ok(),
                ..Port::default()
            };
            let ports = value.split(',').filter(|&text| text != "none").enumerate().map(port).collect();
            group.networks = vec![Network { ports, ..Network::default() }];
        }
        "max_run_duration" => group.max_run_duration = Some(span(value)?),
        "reschedule.attempts" => group.reschedule.attempts = value.parse()?,
        "reschedule.interval" => group.reschedule.interval = span(value)?,
        "reschedule.delay" => group.reschedule.delay = span(value)?,
        "reschedule.max_delay" => group.reschedule.max_delay = span(value)?,
        "reschedule.unlimited" => group.reschedule.unlimited = value.parse()?,
        "reschedule.exponential" => group.reschedule.delay_function = DelayFunction::Exponential,
        "reschedule.fibonacci" => group.reschedule.delay_function = DelayFunction::Fibonacci,
        "update.max_parallel" => update(group).max_parallel = value.parse()?,
        "update.canary" => update(group).canary = value.parse()?,
        "update.stagger" => update(group).stagger = span(value)?,
        "update.auto_revert" => update(group).auto_revert = value.parse()?,
        "update.auto_promote" => update(group).auto_promote = value.parse()?,
        "update.min_healthy_time" => update(group).min_healthy_time = span(value)?,
        "update.healthy_deadline" => update(group).healthy_deadline = span(value)?,
        "update.progress_deadline" => update(group).progress_deadline = span(value)?,
        "migrate.max_parallel" => group.migrate.max_parallel = value.parse()?,
        "migrate.min_healthy_time" => group.migrate.min_healthy_time = span(value)?,
        "migrate.healthy_deadline" => group.migrate.healthy_deadline = span(value)?,
        "migrate.start_first" => group.migrate.start_first = value.parse()?,
        "disconnect.lost_after" => group.disconnect.lost_after = Some(span(value)?),
        "disconnect.replace" => group.disconnect.replace = value.parse()?,
        "disconnect.stop_on_client_after" => group.disconnect.stop_on_client_after = Some(span(value)?),
        "disconnect.keep_original" => group.disconnect.reconcile = Reconcile::KeepOriginal,
        "disconnect.keep_replacement" => group.disconnect.reconcile = Reconcile::KeepReplacement,
        "disconnect.longest_running" => group.disconnect.reconcile = Reconcile::LongestRunning,
        _ => group.tasks.iter_mut().try_for_each(|task| set_on_task(task, key, value))?,
    }
    Ok(())
}

fn set_on_task(task: &mut Task, key: &str, value: &str) -> Result<()> {
    match key {
        "cpu" => (task.resources.cpu_mhz, task.resources.cores) = (value.parse()?, None),
        "cores" => (task.resources.cpu_mhz, task.resources.cores) = (0, Some(value.parse()?)),
        "gpus" => {
            let device = Device { name: "gpu".into(), count: value.parse()?, ..Device::default() };
            task.resources.devices = Vec::from_iter((device.count > 0).then_some(device));
        }
        "memory" => task.resources.memory_mb = value.parse()?,
        "release" => task.env.extend([("RELEASE".into(), value.into())]),
        "linger" => task.env.extend([(LINGER.into(), value.into())]),
        "restart.attempts" => task.restart.attempts = value.parse()?,
        "restart.interval" => task.restart.interval = span(value)?,
        "restart.delay" => task.restart.delay = span(value)?,
        "restart.mode" => task.restart.mode = if value == "delay" { RestartMode::Delay } else { RestartMode::Fail },
        _ => bail!("no such setting"),
    }
    Ok(())
}

fn update(group: &mut Group) -> &mut Update {
    group.update.get_or_insert_default()
}

fn periodic(job: &mut Job) -> Result<&mut Periodic> {
    job.periodic.as_mut().context("there is no cron yet")
}

fn distinct_hosts(constraints: &mut Vec<Constraint>, wanted: &str) -> Result<()> {
    constrain(constraints, "", Operator::DistinctHosts, wanted.parse::<bool>()?.then(|| "true".into()));
    Ok(())
}

fn per_rack(constraints: &mut Vec<Constraint>, limit: &str) {
    constrain(constraints, RACK, Operator::DistinctProperty, (limit != "any").then(|| limit.into()));
}

/// Evenly over `racks` or `nodes`, or `mostly-dc1`.
fn spread(name: &str) -> Option<Spread> {
    let (attribute, targets) = match name {
        "racks" => (RACK, Vec::new()),
        "nodes" => ("${node.unique.name}", Vec::new()),
        "mostly-dc1" => ("${node.datacenter}", vec![SpreadTarget { value: "dc1".into(), percent: 70 }]),
        _ => return None,
    };
    Some(Spread { attribute: attribute.into(), targets, ..Spread::default() })
}

/// What a new cluster has, after words such as `spread service`: the algorithm, and types of job that preempt.
pub fn scheduler_config(words: &str) -> Result<SchedulerConfig> {
    let mut config = SchedulerConfig::INITIAL;
    for word in words.split_whitespace() {
        match word {
            "spread" => config.algorithm = Algorithm::Spread,
            "service" => config.preemption.service = true,
            "batch" => config.preemption.batch = true,
            "sysbatch" => config.preemption.sysbatch = true,
            _ => bail!("no such setting: {word:?}"),
        }
    }
    Ok(config)
}

fn constrain(constraints: &mut Vec<Constraint>, attribute: &str, operator: Operator, value: Option<String>) {
    constraints.retain(|constraint| constraint.operator != operator);
    constraints.extend(value.map(|value| Constraint { attribute: attribute.into(), operator, value }));
}

/// A rolling restart, after settings such as `batch=50% wait=5s reschedule`.
pub fn restart(job: JobKey, settings: &str) -> Result<OperatorCommand> {
    let mut terms = RestartTerms::default();
    for setting in settings.split_whitespace() {
        match setting.split_once('=').unwrap_or((setting, "")) {
            ("batch", size) => terms.batch_size = size.parse().map_err(|why: String| anyhow::anyhow!(why))?,
            ("wait", time) => terms.batch_wait = span(time)?,
            ("group", name) => terms.groups.push(name.into()),
            ("task", name) => terms.method = RestartMethod::Tasks(vec![name.into()]),
            ("all_tasks", _) => terms.method = RestartMethod::AllTasks,
            ("reschedule", _) => terms.method = RestartMethod::Reschedule,
            ("continue", _) => terms.continues_on_error = true,
            _ => bail!("no such setting: {setting:?}"),
        }
    }
    Ok(OperatorCommand::RestartJob { job, terms: Box::new(terms) })
}

/// A node with 1000 MHz, after settings such as `cpu=500 ports=4 datacenter=dc2`.
pub fn node(id: NodeId, name: &str, settings: &str) -> Result<NodeInfo> {
    let mut node = NodeInfo {
        drivers: BTreeMap::from([(DRIVER.into(), DriverHealth { healthy: true, description: String::new() })]),
        total: Resources { cpu_mhz: 1000, memory_mb: 4096, disk_mb: 100_000 },
        meta: [("rack".into(), "r1".into())].into(),
        ..NodeInfo::bare(id, name.into())
    };
    for setting in settings.split_whitespace() {
        match setting.split_once('=') {
            Some(("cpu", value)) => node.total.cpu_mhz = value.parse()?,
            Some(("cores", value)) => (node.cores, node.core_mhz) = ((0..value.parse()?).collect(), CORE_MHZ),
            Some(("gpus", value)) => {
                let ids = (0..value.parse::<u8>()?).map(|id| id.to_string().into()).collect();
                node.devices = vec![DeviceGroup { name: "acme/gpu/one".into(), ids, ..DeviceGroup::default() }];
            }
            Some(("disk", value)) => node.total.disk_mb = value.parse()?,
            Some(("ports", value)) => node.dynamic_ports = 20_001..=20_000 + value.parse::<u16>()?,
            Some(("rack", value)) => node.meta.extend([("rack".into(), value.into())]),
            Some(("datacenter", value)) => node.datacenter = value.into(),
            _ => bail!("no such setting: {setting:?}"),
        }
    }
    Ok(node)
}
