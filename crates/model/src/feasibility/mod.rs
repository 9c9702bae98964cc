//! Whether a node may run a group at all, leaving aside how full it is.

mod check;
mod network;
mod quotas;
mod version;

use std::borrow::Cow;
use std::sync::LazyLock;

pub use check::Check;
pub use network::{NetworkNeed, missing_network, network_needs};
pub use quotas::Quotas;

use crate::job::{Constraint, Device, Group, Job, Operator, Volume};
use crate::{NodeInfo, Wants, wildcard_matches};

/// A group's node pool, datacenters, networks, devices and constraints, compiled.
///
/// Regular expressions may match differently from one build to the next, so the ledger never uses these as it applies
/// a command. The leader does beforehand, and its findings are replicated.
#[derive(Debug)]
pub struct Rules<'a> {
    pool: &'a str,
    datacenters: &'a [String],
    group: &'a Group,
    /// A constraint that does not compile rules out every node. Validation keeps such jobs out.
    checks: Vec<(&'a Constraint, Option<Check>)>,
    wants: Option<Wants<'a>>,
}

impl<'a> Rules<'a> {
    pub fn new(job: &'a Job, group: &'a Group) -> Self {
        let checks = constraints(job, group).map(|constraint| (constraint, Check::compile(constraint).ok()));
        Self {
            pool: job.pool(),
            datacenters: &job.datacenters,
            group,
            checks: checks.collect(),
            wants: Wants::of(group),
        }
    }

    pub fn covers_datacenter(&self, datacenter: &str) -> bool {
        self.datacenters.iter().any(|pattern| wildcard_matches(pattern, datacenter))
    }

    /// The first constraint that `node` does not meet.
    pub fn unmet(&self, node: &NodeInfo) -> Option<&'a Constraint> {
        let meets = |check: &Option<Check>| check.as_ref().is_some_and(|check| check.holds(node));
        self.checks.iter().find(|(_, check)| !meets(check)).map(|(constraint, _)| *constraint)
    }

    pub fn missing_device(&self, node: &NodeInfo) -> Option<&'a Device> {
        self.wants.as_ref()?.missing_device(node)
    }

    pub fn allow(&self, node: &NodeInfo) -> bool {
        node.is_in_pool(self.pool)
            && self.covers_datacenter(&node.datacenter)
            && self.unmet(node).is_none()
            && missing_network(self.group, node).is_none()
            && self.missing_device(node).is_none()
    }
}

/// The constraints on a group's nodes: the job's, its own, its tasks', and the one that a `vault` block implies.
pub fn constraints<'a>(job: &'a Job, group: &'a Group) -> impl Iterator<Item = &'a Constraint> {
    static HAS_VAULT: LazyLock<Constraint> = LazyLock::new(|| Constraint {
        attribute: "${attr.vault.version}".to_owned(),
        operator: Operator::IsSet,
        value: String::new(),
    });
    let implied = group.tasks.iter().any(|task| task.vault.is_some()).then(|| &*HAS_VAULT);
    job.constraints
        .iter()
        .chain(&group.constraints)
        .chain(group.tasks.iter().flat_map(|task| &task.constraints))
        .chain(implied)
}

/// Everything that is compared for a group: its constraints and affinities, on nodes and on devices.
pub fn comparisons<'a>(job: &'a Job, group: &'a Group) -> impl Iterator<Item = &'a Constraint> {
    let devices = || group.tasks.iter().flat_map(|task| &task.resources.devices);
    let of_tasks = group.tasks.iter().flat_map(|task| &task.affinities).chain(devices().flat_map(|it| &it.affinities));
    let affinities = job.affinities.iter().chain(&group.affinities).chain(of_tasks).map(|affinity| &affinity.rule);
    constraints(job, group).chain(devices().flat_map(|device| &device.constraints)).chain(affinities)
}

/// About how long it takes to try a group's rules on so many nodes, where one plain rule on one node counts 1.
pub fn effort_of_rules(job: &Job, group: &Group, nodes: usize) -> usize {
    /// For a regular expression that is large, but not the largest.
    const COMPILING: usize = 100_000;
    let of_rule = |rule: &Constraint| match rule.operator {
        // One that is a node's own is compiled anew for each.
        Operator::Regexp if rule.value.starts_with("${") => nodes * COMPILING,
        Operator::Regexp => nodes + COMPILING,
        _ => nodes,
    };
    comparisons(job, group).map(of_rule).sum::<usize>() + nodes * job.datacenters.len()
}

/// The first of the group's drivers that does not work on `node`.
pub fn missing_driver<'a>(group: &'a Group, node: &NodeInfo) -> Option<&'a str> {
    let works = |driver: &str| node.drivers.get(driver).is_some_and(|health| health.healthy);
    group.tasks.iter().map(|task| task.driver.as_str()).find(|driver| !works(driver))
}

/// The first of the group's volumes that `node` does not have, or has only for reading where the group would write.
pub fn missing_volume<'a>(group: &'a Group, node: &NodeInfo) -> Option<&'a Volume> {
    let is_offered =
        |asked: &Volume| node.host_volumes.get(&asked.source).is_some_and(|has| asked.read_only || !has.read_only);
    group.volumes.iter().find(|asked| !is_offered(asked))
}

/// Which allocations `distinct_hosts` keeps off a node that a group's allocation is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    Job,
    Group,
}

impl Exclusion {
    pub fn of(job: &Job, group: &Group) -> Option<Self> {
        let asks = |rules: &[Constraint]| {
            let is_off = |value: &str| value == "0" || value.eq_ignore_ascii_case("false");
            rules.iter().any(|rule| rule.operator == Operator::DistinctHosts && !is_off(&rule.value))
        };
        if asks(&job.constraints) { Some(Self::Job) } else { asks(&group.constraints).then_some(Self::Group) }
    }

    pub fn separates(self, group: &str, other_group: &str) -> bool {
        self == Self::Job || group == other_group
    }
}

impl NodeInfo {
    /// The value of an `attribute` such as `${meta.rack}`.
    pub fn property(&self, attribute: &str) -> Option<Cow<'_, str>> {
        self.lookup(attribute.strip_prefix("${")?.strip_suffix('}')?)
    }

    /// The value of what a job file writes between `${` and `}`, such as `attr.kernel.name`.
    pub fn lookup(&self, reference: &str) -> Option<Cow<'_, str>> {
        let value = match reference.split_once('.')? {
            ("node", "unique.id") => return Some(self.id.to_string().into()),
            ("node", "unique.name") => self.name.as_str(),
            ("node", "datacenter") => &self.datacenter,
            ("node", "class") => &self.class,
            ("node", "pool") => &self.pool,
            ("attr", key) => self.attributes.get(key)?,
            ("meta", key) => self.meta.get(key)?,
            _ => return None,
        };
        Some(value.into())
    }
}
