use std::fs;
use std::os::unix::fs::symlink;

use clap::Parser;
use drover_model::job::TaskResources;
use drover_model::{NodeId, NodeInfo};
use serde_json::{Value, json};

use super::mounts::Source;
use super::*;

pub(super) fn options(mut config: Value) -> Options {
    config.as_object_mut().unwrap().entry("image").or_insert("app:1".into());
    Options::read(&serde_json::from_value(config).unwrap()).unwrap()
}

pub(super) fn settings(flags: &[&str]) -> Settings {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        settings: Settings,
    }
    Line::parse_from(["client"].iter().chain(flags)).settings
}

#[test]
fn a_source_stays_in_the_tasks_directories() {
    let temporary = tempfile::tempdir().unwrap();
    let root = temporary.path().canonicalize().unwrap();
    for dir in ["a/web/local/v2", "a/alloc/data", "a/other/secrets", "outside"] {
        fs::create_dir_all(root.join(dir)).unwrap();
    }
    for (link, target) in
        [("current", "v2"), ("out", "../../../outside"), ("theirs", "../../other/secrets"), ("up", "../..")]
    {
        symlink(target, root.join("a/web/local").join(link)).unwrap();
    }
    for host_paths in [false, true] {
        let scratch = Scratch::of(&root, "attempt");
        let mounter =
            Mounter { alloc_dir: root.join("a"), task: "web".into(), host_paths, has_siblings: false, scratch };
        for (source, real) in [
            (".//local/current/", "a/web/local/v2"),
            ("../alloc/data", "a/alloc/data"),
            ("local/out/../new/dir", "a/web/local/new/dir"),
        ] {
            assert_eq!(mounter.locate(source, true), Ok(Source::Own(root.join(real))));
        }
        for source in ["local/out", "local/out/new", "local/theirs", "local/up"] {
            assert!(mounter.locate(source, true).is_err(), "{source}");
        }
        assert!(mounter.locate("local/missing", false).is_err());
        for (source, path) in [("..", root.join("a")), ("../other", root.join("a/other")), ("/srv", "/srv".into())] {
            assert_eq!(mounter.locate(source, true).ok(), host_paths.then_some(Source::Host(path)));
        }
    }
    assert!(!root.join("outside/new").exists());
}

#[test]
fn limits_follow_the_resources() {
    let mut node = NodeInfo::bare(NodeId::MIN, "node".into());
    node.total.cpu_mhz = 8000;
    node.attributes.insert("cpu.numcores".into(), "4".into());
    let limits = |config, memory_max_mb| {
        let resources = TaskResources { cpu_mhz: 500, memory_mb: 64, memory_max_mb, ..Default::default() };
        let host = blueprint::limits(&options(config), &resources, &node);
        assert_eq!((host.memory_swap, host.cpu_shares), (host.memory, Some(500)));
        (host.memory.unwrap() >> 20, host.memory_reservation, host.cpu_quota.zip(host.cpu_period))
    };
    assert_eq!(limits(json!({}), None), (64, None, None));
    assert_eq!(limits(json!({"cpu_hard_limit": true}), Some(100)), (100, Some(64 << 20), Some((25_000, 100_000))));
    assert_eq!(limits(json!({"memory_hard_limit": 200}), Some(100)).0, 200);
}

#[test]
fn capabilities_are_dropped_and_then_added() {
    let added = |config| blueprint::capabilities(&options(config)).0.join(" ");
    assert_eq!(added(json!({"cap_drop": ["all"], "cap_add": ["net_admin"]})), "NET_ADMIN");
    let fewer = added(json!({"cap_drop": ["chown"]}));
    assert!(fewer.contains("SETUID") && !fewer.contains("CHOWN") && !fewer.contains("NET_RAW"), "{fewer}");
}

#[test]
fn every_task_has_a_container_name_of_its_own() {
    let name = |name: &str| container_name(&Task { name: name.into(), ..Task::default() }, AllocId::MIN);
    assert_eq!(name("web_1"), format!("web_1-{}", AllocId::MIN));
    let names = std::collections::BTreeSet::from(["ab", "a b", "a?b", "_ab", "日本"].map(name));
    assert_eq!(names.len(), 5);
    for name in names {
        assert!(name.starts_with(|c: char| c.is_ascii_alphanumeric()) && !name.contains([' ', '?', '日']), "{name}");
    }
}

#[tokio::test]
async fn a_wait_that_the_engine_gives_up_is_no_exit() {
    let dir = tempfile::tempdir().unwrap();
    let socket = dir.path().join("socket");
    let engine = axum::Router::new().fallback(async |uri: axum::http::Uri| match uri.path().split('/').nth_back(1) {
        Some("-1") => json!({"StatusCode": -1, "Error": {"Message": "context canceled"}}).to_string(),
        code => format!(r#"{{"StatusCode": {}}}"#, code.unwrap()),
    });
    tokio::spawn(axum::serve(tokio::net::UnixListener::bind(&socket).unwrap(), engine).into_future());
    let docker = api::connect(socket.to_str().unwrap()).unwrap();
    for (container, code) in [("0", Some(0)), ("7", Some(7)), ("-1", None)] {
        assert_eq!(api::wait(&docker, container).await, code);
    }
}
