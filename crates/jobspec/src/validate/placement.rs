//! Constraints, affinities and spreads.

use drover_model::job::{Affinity, Constraint, Device, Operator, Spread};
use drover_model::{Check, DeviceGroup};

use super::{at_most, distinct, required};
use crate::limits::{MAX_CONSTRAINTS, MAX_DEVICE_BLOCKS, MAX_NAME_BYTES, MAX_SPREADS};
use crate::place::Place;
use crate::setting::parse_flag;
use crate::tree::{Block, Entry};

pub(super) fn rules(place: &Place, constraints: &[Constraint], affinities: &[Affinity], spreads: &[Spread]) {
    comparisons(place, constraints, affinities, Check::compile);
    if at_most(place, "spread", spreads.len(), MAX_SPREADS) {
        spreads.iter().zip(place.each("spread")).for_each(|(each, place)| spread(each, &place));
    }
}

pub(super) fn devices(place: &Place, devices: &[Device]) {
    if !at_most(place, "device", devices.len(), MAX_DEVICE_BLOCKS) {
        return;
    }
    for (Device { name, count, constraints, affinities }, place) in devices.iter().zip(place.each("device")) {
        let is_name = name.len() <= MAX_NAME_BYTES && name.splitn(3, '/').all(|part| !part.is_empty());
        place.require(is_name, "name", "a device's name is TYPE, VENDOR/TYPE or VENDOR/TYPE/MODEL");
        if !(1..=DeviceGroup::MAX_INSTANCES).contains(&(*count as usize)) {
            place.error("count", format!("count must be from 1 to {}", DeviceGroup::MAX_INSTANCES));
        }
        for (rule, place) in constraints.iter().zip(place.each("constraint")) {
            if matches!(rule.operator, Operator::DistinctHosts | Operator::DistinctProperty) {
                place.error("operator", format!("a device's constraint can't use {}", rule.operator.name()));
            }
        }
        comparisons(&place, constraints, affinities, Check::compile_for_devices);
    }
}

/// It settles what a rule may refer to.
type Compile = fn(&Constraint) -> Result<Check, String>;

fn comparisons(place: &Place, constraints: &[Constraint], affinities: &[Affinity], compile: Compile) {
    if at_most(place, "constraint", constraints.len(), MAX_CONSTRAINTS) {
        constraints.iter().zip(place.each("constraint")).for_each(|(each, place)| constraint(each, &place, compile));
    }
    if at_most(place, "affinity", affinities.len(), MAX_CONSTRAINTS) {
        affinities.iter().zip(place.each("affinity")).for_each(|(each, place)| affinity(each, &place, compile));
    }
}

pub(super) fn count_regexps(block: &Block) -> usize {
    let inner: usize = block.entries.iter().flat_map(Entry::blocks).map(count_regexps).sum();
    inner + usize::from(block.text("operator") == Some(Operator::Regexp.name()))
}

fn constraint(constraint: &Constraint, place: &Place, compile: Compile) {
    let Constraint { attribute, operator, value } = constraint;
    match operator {
        Operator::DistinctHosts => {
            let is_flag = value.is_empty() || parse_flag(value).is_some();
            return place.require(is_flag, "value", "distinct_hosts must be true or false");
        }
        Operator::DistinctProperty => {
            let is_count = value.is_empty() || value.parse::<u32>().is_ok_and(|count| count > 0);
            place.require(is_count, "value", "value must be how many may share the property, at least 1");
            return property(attribute, place);
        }
        Operator::IsSet | Operator::IsNotSet => {
            place.require(value.is_empty(), "value", "this operator takes no value");
            required(place, &["attribute"]);
        }
        _ => required(place, &["attribute", "value"]),
    }
    if !attribute.is_empty()
        && !place.is_full()
        && let Err(error) = compile(constraint)
    {
        place.error(if compile(&alone(attribute)).is_ok() { "value" } else { "attribute" }, error);
    }
}

/// An attribute by whose values nodes are told apart. Plain text would be the same on all of them.
fn property(attribute: &str, place: &Place) {
    required(place, &["attribute"]);
    let is_reference = attribute.is_empty() || attribute.starts_with("${");
    place.require(is_reference, "attribute", "attribute must be something that a node has, such as ${meta.rack}");
    if let Err(error) = Check::compile(&alone(attribute)) {
        place.error("attribute", error);
    }
}

fn alone(attribute: &str) -> Constraint {
    Constraint { attribute: attribute.to_owned(), operator: Operator::IsSet, value: String::new() }
}

fn affinity(affinity: &Affinity, place: &Place, compile: Compile) {
    use Operator::{DistinctHosts, DistinctProperty, IsNotSet, IsSet};

    let weighs = affinity.weight != 0 && (-100..=100).contains(&affinity.weight);
    place.require(weighs, "weight", "weight must be from -100 to 100, and not 0");
    match affinity.rule.operator {
        operator @ (DistinctHosts | DistinctProperty | IsSet | IsNotSet) => {
            place.error("operator", format!("an affinity can't use {}", operator.name()));
        }
        _ => constraint(&affinity.rule, place, compile),
    }
}

fn spread(spread: &Spread, place: &Place) {
    property(&spread.attribute, place);
    place.require((1..=100).contains(&spread.weight), "weight", "weight must be from 1 to 100");
    distinct(place, "target", "value");
    let total: u64 = spread.targets.iter().map(|target| u64::from(target.percent)).sum();
    place.require(total <= 100, "target", "the targets add up to more than 100 percent");
}
