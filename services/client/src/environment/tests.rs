use std::sync::Arc;

use drover_model::job::{Network, Port};
use drover_model::{AllocId, Child, DispatchInput, JobKey, NodeId, Origin, SpecId};
use serde_json::json;

use super::*;

fn map(pairs: &[(&str, &str)]) -> Variables {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

fn network(label: &str, to: Option<u16>) -> Vec<Network> {
    vec![Network { ports: vec![Port { label: label.into(), to, ..Port::default() }], ..Network::default() }]
}

/// The task is one of two, in a dispatched job.
fn resolve(task: Task) -> Result<Resolved, StartError> {
    let mut other = Task { name: "other".into(), ..Task::default() };
    other.resources.networks = network("old", None);
    let tasks = vec![Task { name: "main".into(), ..task }, other];
    let group = Group { name: "g".into(), networks: network("http-alt", Some(80)), tasks, ..Group::default() };
    let job = Job { meta: map(&[("a", "job"), ("b-c", "${node.unique.name}/${NOMAD_ALLOC_INDEX}")]), ..Job::default() };
    let input = DispatchInput { meta: map(&[("given", "${node.datacenter}")]), ..DispatchInput::default() };
    let assignment = Assignment {
        id: AllocId::MAX,
        job: JobKey::new("team", "work/dispatch-1"),
        child: Some(Arc::new(Child { parent: "work".into(), origin: Origin::Dispatch(input) })),
        group: "g".into(),
        index: 3,
        spec: SpecId(1),
        ports: vec![7001, 7002],
        hardware: None,
        canary: false,
        restart: None,
        stop: None,
        no_shutdown_delay: false,
        predecessors: Vec::new(),
    };
    let node = NodeInfo { meta: map(&[("rack", "r1")]), ..NodeInfo::bare(NodeId::MIN, "n1".into()) };
    let (task, alloc_dir) = (&group.tasks[0], Path::new("/a"));
    let placement = Placement {
        node: &node,
        region: "west",
        assignment: &assignment,
        job: &job,
        group: &group,
        task,
        user: None,
        alloc_dir,
        layout: Layout::Host,
        supplied: &Variables::new(),
    };
    placement.resolve(&map(&[("PATH", "/bin")]))
}

fn argument(text: &str) -> Result<Value, StartError> {
    let task = Task { config: [("args".into(), json!([text]))].into(), env: map(&[("Y", "y")]), ..Task::default() };
    Ok(resolve(task)?.config["args"][0].clone())
}

#[test]
fn a_task_gets_nomads_variables() {
    let env = resolve(Task { meta: map(&[("a", "task")]), ..Task::default() }).unwrap().env;
    for (name, value) in [
        ("ALLOC_NAME", "work/dispatch-1.g[3]"),
        ("SHORT_ALLOC_ID", "ffffffff"),
        ("JOB_NAME", "work/dispatch-1"),
        ("JOB_PARENT_ID", "work"),
        ("NAMESPACE", "team"),
        ("REGION", "west"),
        ("ALLOC_DIR", "/a/alloc"),
        ("TASK_DIR", "/a/main/local"),
        ("SECRETS_DIR", "/a/main/secrets"),
        ("MEMORY_LIMIT", "300"),
        ("PORT_http_alt", "80"),
        ("HOST_PORT_http_alt", "7001"),
        ("HOST_ADDR_http-alt", "127.0.0.1:7001"),
        ("ADDR_other_old", "127.0.0.1:7002"),
        ("META_a", "task"),
        ("META_A", "task"),
        ("META_B_C", "n1/3"),
        ("META_given", "${node.datacenter}"),
    ] {
        assert_eq!(env[&format!("NOMAD_{name}")], value, "{name}");
    }
}

#[test]
fn env_sees_the_node_and_the_layers_below_it() {
    let given = [("X", "${meta.rack}|${NOMAD_META_a}|${PATH}|${Y}|${meta.none}"), ("Y", "y"), ("NOMAD_DC", "mine")];
    let env = resolve(Task { env: map(&given), ..Task::default() }).unwrap().env;
    assert_eq!((&*env["X"], &*env["NOMAD_DC"]), ("r1|job|/bin|${Y}|${meta.none}", "mine"));
}

#[test]
fn config_is_expanded_once_and_leaves_the_shell_its_own() {
    for (text, expected) in [
        ("${Y} ${env[\"Y\"]} ${node.region} ${NOMAD_PORT_http-alt}", "y y west 80"),
        ("${NOMAD_META_given}", "${node.datacenter}"),
        ("$${Y} $$ ${i} ${NOMAD_X:-${Y}} ${", "${Y} $$ ${i} ${NOMAD_X:-y} ${"),
    ] {
        assert_eq!(argument(text).unwrap(), expected);
    }
    for mistake in ["${NOMAD_PORT_htpp}", "${meta.none}", "${attr.none}"] {
        let error = argument(mistake).unwrap_err();
        assert!(error.permanent && error.message.contains(mistake), "{error:?}");
    }
}

#[test]
fn expansion_has_a_limit() {
    let (meta, env) = (map(&[("big", &"x".repeat(1 << 16))]), map(&[("X", &"${NOMAD_META_big}".repeat(1 << 10))]));
    assert!(resolve(Task { meta, env, ..Task::default() }).err().unwrap().permanent);
}

#[test]
fn the_clients_credentials_and_settings_are_not_inherited() {
    let own = map(&[("PATH", ""), ("VAULT_TOKEN", ""), ("NOMAD_TOKEN", ""), ("DROVER_NAME", ""), ("NOMAD_ADDR", "")]);
    assert_eq!(inheritable(own.into_iter()), map(&[("PATH", ""), ("NOMAD_ADDR", "")]));
}

#[test]
fn no_mangled_reference_causes_a_panic() {
    let samples =
        ["${Y} ${env[\"Y\"]} ${node.region} ${NOMAD_PORT_http-alt}", "$${Y} $$ ${meta.rack} ${NOMAD_X:-${Y}} ${"];
    drover_fuzz::texts(&samples, 1000, |text| argument(text).is_ok());
}
