//! What the services show Prometheus, and that the docs, the alerts and the dashboard speak of the same metrics.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use drover_integration::harness::{Cluster, Shape, until, until_equal};

use crate::cluster;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn names(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("drover_")).map(str::to_owned).collect()
}

/// Those that are in the first column of a table.
fn documented() -> BTreeSet<String> {
    let manual = read("docs/metrics.md");
    manual.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next()).flat_map(names).collect()
}

/// The names that are whole string literals in the code under `path`, tests aside.
fn in_source(path: &Path) -> BTreeSet<String> {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        return BTreeSet::new();
    }
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| in_source(&entry.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return BTreeSet::new();
    }
    let code = fs::read_to_string(path).unwrap();
    names(&code).into_iter().filter(|name| code.contains(&format!("\"{name}\""))).collect()
}

fn scrape(cluster: &Cluster, process: &str) -> String {
    let role = process.split('-').next().unwrap();
    let answer = cluster.api_of(process).named(&format!("{role}.global.drover")).send("GET", "/metrics", "");
    assert_eq!(answer.status, 200, "{process}: {}", answer.body);
    answer.body
}

fn value(cluster: &Cluster, process: &str, series: &str) -> Option<f64> {
    scrape(cluster, process).lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn the_docs_the_alerts_and_the_dashboard_name_only_real_metrics() {
    let (documented, mut real) = (documented(), in_source(&root().join("services")));
    real.extend(in_source(&root().join("crates/serve")));
    let invented = Vec::from_iter(documented.difference(&real));
    assert!(invented.is_empty(), "docs/metrics.md has metrics that are in no source: {invented:?}");

    for file in ["docs/metrics.md", "deploy/prometheus/alerts.yml", "deploy/grafana/drover.json"] {
        let used = names(&read(file));
        assert!(!used.is_empty(), "{file} names no metric");
        for name in used {
            let histogram = ["_bucket", "_count", "_sum"].into_iter().find_map(|part| name.strip_suffix(part));
            assert!(documented.contains(histogram.unwrap_or(name.as_str())), "{file} names the unknown metric {name}");
        }
    }
}

#[test]
fn metrics_follow_the_work_and_are_all_documented() {
    let shape = cluster().nodes(2).tls().client_flag("node-1:node-class=large");
    let cluster = shape.client_flag(format!("node-2:node-class={}", "x".repeat(65))).start();
    let shows = |process: &str, series: &str, wanted: f64| {
        until_equal(series, || value(&cluster, process, series), Some(wanted));
    };
    let exceeds = |process: &str, series: &str, least: f64| {
        until(series, || value(&cluster, process, series).is_some_and(|value| value > least));
    };
    shows("state-1", r#"drover_fleet_nodes{status="ready"}"#, 2.0);
    shows("state-1", r#"drover_fleet_capacity{node_class="large",resource="memory"}"#, f64::from(Shape::NODE_MEMORY));
    shows("broker-1", "drover_broker_feeding", 1.0);

    let on = |class: &str| format!("constraint {{\nattribute = \"${{node.class}}\"\nvalue = \"{class}\"\n}}");
    cluster.run(&cluster.journal.batch("private-runs", "stay").memory(100).in_job(&on("large"))).exited(0);
    cluster.run(&cluster.journal.batch("private-big", "stay").count(2).memory(9000)).exited(2);
    cluster.run(&cluster.journal.batch("private-picky", "stay").memory(50).in_job(&on("private-class"))).exited(2);
    exceeds("broker-1", "drover_broker_placement_seconds_count", 2.0);
    exceeds("state-1", r#"drover_queue_oldest_age_seconds{state="blocked"}"#, 0.0);
    for (series, wanted) in [
        (r#"drover_queue_evaluations{state="blocked"}"#, 2.0),
        (r#"drover_unplaced_allocations{lack="memory"}"#, 2.0),
        (r#"drover_unplaced_allocations{lack="nodes"}"#, 1.0),
        (r#"drover_unplaced_demand{node_class="large",resource="memory"}"#, 18_000.0),
        (r#"drover_unplaced_demand{node_class="<other>",resource="cpu"}"#, 20.0),
        (r#"drover_unplaced_demand{node_class="<no node>",resource="memory"}"#, 50.0),
        (r#"drover_fleet_allocated{node_class="large",resource="memory"}"#, 100.0),
    ] {
        shows("state-1", series, wanted);
    }
    let [run] = cluster.journal.until_live("private-runs");
    let of_task = |name: &str| format!("{name}{{allocation=\"{}\",task=\"0\"}}", run.alloc);
    exceeds("node-1", &of_task("drover_task_memory_bytes"), 0.0);
    shows("node-1", &of_task("drover_task_memory_asked_bytes"), 100.0 * 1024.0 * 1024.0);

    let documented = documented();
    for process in cluster.processes().into_keys() {
        let text = scrape(&cluster, &process);
        let served: BTreeSet<String> =
            text.lines().filter(|line| line.starts_with("# TYPE ")).flat_map(names).collect();
        let missing = Vec::from_iter(served.difference(&documented));
        assert!(!served.is_empty() && missing.is_empty(), "docs/metrics.md lacks these of {process}: {missing:?}");
        assert!(!text.contains("private-"), "{process} shows what a job says:\n{text}");
    }

    // The queue's age needs neither a broker nor a scheduler, since their absence is what it must reveal.
    cluster.freeze("broker-1");
    cluster.submit(&cluster.journal.batch("late", "exit 0"));
    exceeds("state-1", r#"drover_queue_oldest_age_seconds{state="ready"}"#, 0.0);
    cluster.thaw("broker-1");
    shows("state-1", r#"drover_queue_oldest_age_seconds{state="ready"}"#, 0.0);

    run.exit(0);
    cluster.cli().ok(&["job", "stop", "-detach", "private-big"]);
    until("the task's series to go", || !scrape(&cluster, "node-1").contains(&run.alloc));
    let demand = r#"drover_unplaced_demand{node_class="large",resource="memory"}"#;
    until("the demand to go", || value(&cluster, "state-1", demand).is_none());
}
