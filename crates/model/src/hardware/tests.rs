use super::*;
use crate::job::{Affinity, Constraint, Operator, TaskResources};
use crate::{Lack, NodeId};

fn node() -> NodeInfo {
    let group = |name: &str, ids: &[&str], memory: &str| DeviceGroup {
        name: name.into(),
        ids: ids.iter().map(|&id| id.into()).collect(),
        attributes: [("memory".into(), memory.into())].into(),
        ..DeviceGroup::default()
    };
    let devices = vec![group("nvidia/gpu/t4", &["t0"], "16 GiB"), group("amd/gpu/mi6", &["m0", "m1"], "2048 MiB")];
    NodeInfo { cores: vec![2, 3, 5], core_mhz: 1000, devices, ..NodeInfo::bare(NodeId::MIN, "n".into()) }
}

fn asking(cores: Option<u32>, devices: Vec<Device>) -> Group {
    let resources = TaskResources { cores, devices, cpu_mhz: 0, ..TaskResources::default() };
    Group { tasks: vec![Task { name: "t".into(), resources, ..Task::default() }], ..Group::default() }
}

fn device(name: &str, count: u32) -> Device {
    Device { name: name.into(), count, ..Device::default() }
}

fn rule(attribute: &str, operator: Operator, value: &str) -> Constraint {
    Constraint { attribute: format!("${{device.{attribute}}}"), operator, value: value.into() }
}

/// The IDs that each block gets, or nothing if one gets none.
fn ids(devices: Vec<Device>) -> String {
    let group = asking(None, devices);
    let wants = Wants::of(&group).unwrap();
    let Ok(Pick { hardware, .. }) = wants.pick(&node(), &|_| false) else { return String::new() };
    assert!(Hardware::answers(Some(&hardware), &group, &node()) && wants.are_met_by(&hardware, &node()));
    Vec::from_iter(hardware.0["t"].devices.iter().map(|given| given.ids.join("+"))).join(" ")
}

#[test]
fn devices_go_by_name_and_come_from_one_model() {
    for (name, count, expected) in [
        ("gpu", 2, "m0+m1"),
        ("gpu", 3, ""),
        ("amd/gpu", 1, "m0"),
        ("nvidia/gpu/t4", 1, "t0"),
        ("nvidia/gpu/a100", 1, ""),
        ("nvidia", 1, ""),
    ] {
        assert_eq!(ids(vec![device(name, count)]), expected, "{name}");
    }
    assert_eq!(ids(vec![device("gpu", 1), device("nvidia/gpu", 1)]), "m0 t0");
}

#[test]
fn constraints_know_units_and_affinities_choose() {
    for (attribute, operator, value, expected) in [
        ("attr.memory", Operator::Equal, "2 GiB", "m0"),
        ("attr.memory", Operator::Greater, "3GB", "t0"),
        ("attr.memory", Operator::Less, "2 GB", ""),
        ("attr.memory", Operator::Greater, "1 MHz", ""),
        ("attr.memory", Operator::Greater, "1", ""),
        ("ids", Operator::SetContainsAny, "m1,x", "m1"),
        ("vendor", Operator::NotEqual, "nvidia", "m0"),
    ] {
        let constraints = vec![rule(attribute, operator, value)];
        assert_eq!(ids(vec![Device { constraints, ..device("gpu", 1) }]), expected, "{attribute} {value}");
    }
    let affinities = vec![Affinity { rule: rule("model", Operator::Regexp, "^t"), weight: -50 }];
    assert_eq!(ids(vec![Device { affinities, ..device("gpu", 1) }]), "m0");
}

#[test]
fn cores_are_those_that_are_free_and_are_charged_as_cpu() {
    let (group, node) = (asking(Some(2), Vec::new()), node());
    let pick = |taken: &[u16]| {
        Wants::of(&group).unwrap().pick(&node, &|unit| taken.iter().any(|&core| *unit == Unit::Core(core)))
    };
    assert_eq!(pick(&[2, 5]).err(), Some(Lack::Cores { count: 2 }));
    let mut hardware = pick(&[3]).unwrap().hardware;
    assert_eq!((hardware.0["t"].core_list().unwrap().as_str(), group.resources_on(&node).cpu_mhz), ("2,5", 2000));

    hardware.0.get_mut("t").unwrap().cores[0] = 0;
    assert!(!Hardware::answers(Some(&hardware), &group, &node) && !Hardware::answers(None, &group, &node));
}
