//! The files in examples/, and the one that `job init` writes.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use drover_integration::harness::{Ports, needs, until};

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
    let Some(_) = needs::program("python3") else { return };
    let (cluster, scratch) = (cluster().start(), tempfile::tempdir().unwrap());
    let (cli, fresh) = (cluster.cli(), scratch.path().join("new.nomad.hcl"));
    cli.ok(&["job", "init", fresh.to_str().unwrap()]);
    cli.run(&["job", "init", fresh.to_str().unwrap()]).refused("File exists");
    assert_eq!(cli.ok(&["job", "init", "-"]), fs::read_to_string(&fresh).unwrap());

    let paths = fs::read_dir(EXAMPLES).unwrap().map(|entry| entry.unwrap().path());
    for file in paths.filter(|path| path.is_file()).chain([fresh]) {
        assert_eq!(cli.run(&["job", "run", file.to_str().unwrap()]).exited(0).stderr, "", "{file:?}");
    }

    let output =
        cli.clone().input("one two three").ok(&["job", "dispatch", "-wait", "-meta", "unit=words", "count", "-"]);
    let child = output.lines().find_map(|line| line.strip_prefix("Dispatched Job ID = ")).unwrap();
    assert_eq!(cli.ok(&["alloc", "logs", "-job", child]), "3 local/input\n");
}

#[test]
fn the_tutorials_commands_say_what_it_shows() {
    let (Some(_), Some(_)) = (needs::program("python3"), needs::program("curl")) else { return };
    let cluster = cluster().nodes(2).start();
    let programs = Path::new(env!("CARGO_BIN_EXE_drover")).parent().unwrap();
    let run = |line: &str| {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", line])
            .current_dir(format!("{EXAMPLES}/.."))
            .env_clear()
            .env("DROVER_ADDR", cluster.api.url());
        let output = shell.env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap())).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    let tutorial = include_str!("../../../docs/tutorial.md");
    let steps = Vec::from_iter(tutorial.split("\n$ ").skip(1).map(|step| step.split("\n```").next().unwrap()));
    assert!(steps.len() > 10);
    for step in steps {
        let (line, shown) = step.split_once('\n').unwrap();
        // The rest has IDs, ports and times.
        let is_fixed = |text: &&str| ["Job \"", "Group \"", "Node \""].iter().any(|start| text.starts_with(start));
        let agrees = |said: &str| !said.is_empty() && shown.lines().filter(is_fixed).all(|text| said.contains(text));
        if line.starts_with("drover why") {
            until("why to show the error", || {
                Some(run(line)).is_some_and(|it| agrees(&it) && it.contains("No module named"))
            });
        } else {
            let said = run(line);
            assert!(agrees(&said), "{line} said:\n{said}");
        }
    }
}
