//! The files in examples/, and the one that `job init` writes.

use std::fs;

use drover_integration::harness::Ports;

use crate::{cluster, drover};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

#[test]
fn hello_runs_to_its_end() {
    let ports = Ports::claim();
    let output = drover().ok(&["dev", &format!("{EXAMPLES}/hello.nomad.hcl"), "--port", &ports.first().to_string()]);
    for index in 0..3 {
        assert!(
            output.contains(&format!("greet[{index}] | Hello, world, from allocation {index} on node-1\n")),
            "{output}"
        );
    }
    assert!(output.ends_with("Job \"hello\" succeeded\n"), "{output}");
}

#[test]
fn every_example_runs_without_a_warning() {
    let (cluster, scratch) = (cluster().start(), tempfile::tempdir().unwrap());
    let (cli, fresh) = (cluster.cli(), scratch.path().join("new.nomad.hcl"));
    cli.ok(&["job", "init", fresh.to_str().unwrap()]);
    cli.run(&["job", "init", fresh.to_str().unwrap()]).refused("File exists");

    let paths = fs::read_dir(EXAMPLES).unwrap().map(|entry| entry.unwrap().path());
    for file in paths.filter(|path| path.is_file()).chain([fresh]) {
        assert_eq!(cli.run(&["job", "run", file.to_str().unwrap()]).exited(0).stderr, "", "{file:?}");
    }

    let output =
        cli.clone().input("one two three").ok(&["job", "dispatch", "-wait", "-meta", "unit=words", "count", "-"]);
    let child = output.lines().find_map(|line| line.strip_prefix("Dispatched Job ID = ")).unwrap();
    assert_eq!(cli.ok(&["alloc", "logs", "-job", child]), "3 local/input\n");
}
