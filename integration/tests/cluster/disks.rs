//! Sticky and migrating ephemeral disks.

use drover_integration::harness::{Cluster, Run, text, until, until_some};

use crate::cluster;

/// Each start adds a line to both parts of the disk, and to a directory that is no part of it.
const SCRIPT: &str = r#"
[ -e local/large ] || { seq 400000 >local/large; ln -s /etc local/link; }
for file in local/starts "$NOMAD_ALLOC_DIR/data/starts" "$NOMAD_ALLOC_DIR/tmp/starts"; do echo x >>"$file"; done
echo $(cat local/starts | wc -l) $(cat "$NOMAD_ALLOC_DIR/data/starts" | wc -l) $(cat "$NOMAD_ALLOC_DIR/tmp/starts" | wc -l) \
  $(seq 400000 | cmp - local/large && readlink local/link)
stay"#;

/// What the task found, and what its events say of its disk.
#[track_caller]
fn account(cluster: &Cluster, run: &Run) -> (String, String) {
    let log = || Some(cluster.cli().ok(&["alloc", "logs", &run.alloc])).filter(|log| log.ends_with('\n'));
    let events = || {
        let events = cluster.alloc(run)["TaskStates"]["main"]["Events"].as_array()?.clone();
        let messages = Vec::from_iter(events.iter().map(|event| text(&event["DisplayMessage"])));
        events.iter().any(|event| event["Type"] == "Started").then(|| messages.join("\n"))
    };
    (until_some("the task's account", log), until_some("the task's events", events))
}

#[track_caller]
fn assert_start(cluster: &Cluster, run: &Run, starts: u32, event: &str) {
    let (found, events) = account(cluster, run);
    assert_eq!(found, format!("{starts} {starts} 1 /etc\n"), "{events}");
    assert!(events.contains(event), "{event:?} is not in:\n{events}");
}

#[test]
fn a_disk_is_taken_over_in_place_and_copied_only_if_it_migrates() {
    let cluster = cluster().nodes(3).env("DROVER_KEEP_FINISHED", 0).env("DROVER_COLLECT_BELOW_DISK", u32::MAX).start();
    let cli = cluster.cli();
    for (job, disk, starts_after_moving, event) in [
        ("moves", "migrate = true", 3, "Copied the disk of allocation"),
        ("sticks", "sticky = true", 1, "it is not on this node, and the disk does not migrate"),
    ] {
        let file = cluster.journal.service(job, SCRIPT).disk(disk);
        cluster.submit(&file);
        let [first] = cluster.journal.until_started(job);
        assert_start(&cluster, &first, 1, "");
        let home = cluster.node_of(&first);

        cli.ok(&["alloc", "stop", &first.alloc]);
        let [_, second] = cluster.journal.until_started(job);
        assert_eq!(cluster.node_of(&second), home);
        assert_start(&cluster, &second, 2, &format!("Took over the disk of allocation {}", &first.alloc[..8]));

        cli.ok(&["node", "eligibility", "-disable", &home]);
        cli.ok(&["alloc", "stop", &second.alloc]);
        let [.., third] = cluster.journal.until_started::<3>(job);
        assert_ne!(cluster.node_of(&third), home);
        assert_start(&cluster, &third, starts_after_moving, event);
        cli.ok(&["node", "eligibility", "-enable", &home]);
    }
}

#[test]
fn work_starts_afresh_when_the_disk_has_been_removed() {
    let cluster = cluster().nodes(2).start();
    let cli = cluster.cli();
    cluster.submit(&cluster.journal.service("work", SCRIPT).disk("migrate = true"));
    let [first] = cluster.journal.until_started("work");
    assert_start(&cluster, &first, 1, "");
    let home = cluster.node_of(&first);
    let other = if home == "node-1" { "node-2" } else { "node-1" };
    for node in [&home, other] {
        cli.ok(&["node", "eligibility", "-disable", node]);
    }
    cli.ok(&["alloc", "stop", "-detach", &first.alloc]);
    cluster.until_statuses("work", &["complete"]);
    let is_gone =
        || cli.run(&["node", "gc", &home]).code == Some(0) && cli.run(&["alloc", "fs", &first.alloc]).code == Some(1);
    until("the directory to be removed", is_gone);

    cli.ok(&["node", "eligibility", "-enable", other]);
    let [_, second] = cluster.journal.until_started("work");
    assert_start(&cluster, &second, 1, "Starting with an empty disk");
}
