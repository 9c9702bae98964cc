//! The queue, the fleet and the work that fits nowhere, counted when the leader is scraped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_ledger::Ledger;
use drover_model::{
    Dimension, EvalStatus, Evaluation, Lack, Name, Node, NodeStanding, Resources, Span, Timestamp, Unplaced,
};
use drover_serve::{now, register};
use prometheus::{GaugeVec, Opts, Registry};

use crate::blocking;
use crate::machine::Keeper;

/// Operators name the classes, so only this many, of this length, become labels.
const MAX_CLASSES: usize = 64;
const MAX_CLASS_BYTES: usize = 64;
const OTHER_CLASS: Name = Name::new_static("<other>");
/// Stands for the class of work that no node is allowed to run.
const NO_NODE: Name = Name::new_static("<no node>");

const WAITS: [&str; 3] = ["ready", "delayed", "blocked"];
const STANDINGS: [&str; 5] = ["ready", "ineligible", "draining", "disconnected", "down"];
const LACKS: [&str; 8] = ["cpu", "memory", "disk", "ports", "cores", "devices", "claimed", "nodes"];

#[derive(Default)]
struct Census {
    evaluations: BTreeMap<&'static str, u64>,
    oldest: BTreeMap<&'static str, Span>,
    nodes: BTreeMap<&'static str, u64>,
    unplaced: BTreeMap<&'static str, u64>,
    /// The classes that are shown by name.
    classes: BTreeSet<Name>,
    capacity: BTreeMap<Name, Resources>,
    allocated: BTreeMap<Name, Resources>,
    demand: BTreeMap<Name, Resources>,
}

/// A follower shows nothing: it would only repeat the leader, or be out of date.
pub async fn show(keeper: Keeper, registry: Registry) {
    let taken = keeper
        .read(|machine| machine.fleet.is_some().then(|| (Census::of_fleet(&machine.ledger), machine.ledger.freeze())));
    let Some((mut census, ledger)) = taken.await else { return };
    // There can be a million, and writes must not wait for them.
    let counted = blocking(move || {
        let now = now();
        ledger.evals().filter(|eval| eval.status.is_open()).for_each(|eval| census.count_eval(eval, now));
        census
    });
    counted.await.show(&registry);
}

impl Census {
    fn of_fleet(ledger: &Ledger) -> Self {
        let classes: BTreeSet<&Name> = ledger.nodes().map(|node| &node.info.class).collect();
        let short = classes.into_iter().filter(|class| class.len() <= MAX_CLASS_BYTES);
        let mut census = Self { classes: short.take(MAX_CLASSES).cloned().collect(), ..Self::default() };
        for node in ledger.nodes() {
            census.count_node(node, ledger.usage(node.id()).resources);
        }
        census
    }

    fn label(&self, class: &Name) -> Name {
        if self.classes.contains(class) { class.clone() } else { OTHER_CLASS }
    }

    fn count_node(&mut self, node: &Node, allocated: Resources) {
        let standing = match node.standing() {
            NodeStanding::Down => "down",
            NodeStanding::Disconnected => "disconnected",
            NodeStanding::Draining => "draining",
            NodeStanding::Ineligible => "ineligible",
            NodeStanding::Ready => "ready",
        };
        *self.nodes.entry(standing).or_default() += 1;
        if node.takes_work() {
            let class = self.label(&node.info.class);
            add(&mut self.capacity, class.clone(), node.info.capacity());
            add(&mut self.allocated, class, allocated);
        }
    }

    fn count_eval(&mut self, eval: &Evaluation, now: Timestamp) {
        let (wait, since) = match eval.status {
            EvalStatus::Delayed(due) if due <= now => ("ready", due),
            EvalStatus::Delayed(_) => ("delayed", eval.stamp.created_at),
            EvalStatus::Blocked => ("blocked", eval.stamp.created_at),
            _ => ("ready", eval.stamp.created_at),
        };
        *self.evaluations.entry(wait).or_default() += 1;
        let oldest = self.oldest.entry(wait).or_default();
        *oldest = now.since(since).max(*oldest);
        if eval.status == EvalStatus::Blocked {
            for unplaced in eval.unplaced.iter() {
                self.count_unplaced(unplaced);
            }
        }
    }

    fn count_unplaced(&mut self, unplaced: &Unplaced) {
        let commonest = unplaced.exhausted.iter().max_by_key(|(_, nodes)| **nodes).map(|(lack, _)| lack);
        let lack = match commonest {
            Some(Lack::Resource(dimension)) => dimension.name(),
            Some(Lack::StaticPort { .. } | Lack::DynamicPorts) => "ports",
            Some(Lack::Cores { .. }) => "cores",
            Some(Lack::Device { .. }) => "devices",
            Some(Lack::Claimed) => "claimed",
            None => "nodes",
        };
        *self.unplaced.entry(lack).or_default() += u64::from(unplaced.count);

        // More room in any of these classes would do.
        let mut classes: BTreeSet<Name> = unplaced.exhausted_by_class.keys().map(|class| self.label(class)).collect();
        if unplaced.exhausted.values().sum::<u32>() > unplaced.exhausted_by_class.values().sum::<u32>() {
            classes.insert(self.label(&Name::default()));
        }
        if classes.is_empty() {
            classes.insert(NO_NODE);
        }
        for class in classes {
            add(&mut self.demand, class, unplaced.need.times(u64::from(unplaced.count)));
        }
    }

    fn show(&self, registry: &Registry) {
        let gauges =
            |name: &str, help: &str, labels: &[&str]| register(registry, GaugeVec::new(Opts::new(name, help), labels));
        let evaluations = gauges("drover_queue_evaluations", "Open evaluations, by what they wait for", &["state"]);
        let oldest = gauges("drover_queue_oldest_age_seconds", "How long the oldest of them has waited", &["state"]);
        let nodes = gauges("drover_fleet_nodes", "Nodes, by whether they take work", &["status"]);
        let unplaced = gauges("drover_unplaced_allocations", "Allocations that fit nowhere, by why", &["lack"]);
        show_counts(&evaluations, &WAITS, &self.evaluations);
        show_counts(&nodes, &STANDINGS, &self.nodes);
        show_counts(&unplaced, &LACKS, &self.unplaced);
        for wait in WAITS {
            let age = self.oldest.get(wait).copied().unwrap_or_default();
            oldest.with_label_values(&[wait]).set(Duration::from(age).as_secs_f64());
        }

        let by_class = [
            ("drover_fleet_capacity", "What the nodes that take work have, in MHz or MiB", &self.capacity),
            ("drover_fleet_allocated", "What allocations hold of that, in MHz or MiB", &self.allocated),
            ("drover_unplaced_demand", "What allocations that fit nowhere ask for, in MHz or MiB", &self.demand),
        ];
        for (name, help, amounts) in by_class {
            let gauge = gauges(name, help, &["node_class", "resource"]);
            for (class, amount) in amounts {
                for dimension in Dimension::ALL {
                    gauge.with_label_values(&[class.as_str(), dimension.name()]).set(amount.get(dimension) as f64);
                }
            }
        }
    }
}

fn add(totals: &mut BTreeMap<Name, Resources>, class: Name, amount: Resources) {
    let total = totals.entry(class).or_default();
    *total = *total + amount;
}

/// With a zero for each label that has no count, so that an alert can tell "none" from "not scraped".
fn show_counts(gauges: &GaugeVec, labels: &[&'static str], counts: &BTreeMap<&'static str, u64>) {
    for &label in labels {
        gauges.with_label_values(&[label]).set(counts.get(label).copied().unwrap_or(0) as f64);
    }
}
