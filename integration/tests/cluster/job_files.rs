//! How the CLI reads job files.

use std::fs;

use drover_integration::harness::{Drover, Journal, Ports};
use serde_json::{Value, json};

use crate::{cluster, drover};

/// The CLI, pointed at a port where nothing listens.
fn without_a_cluster(ports: &Ports) -> Drover {
    drover().env("NOMAD_ADDR", format!("127.0.0.1:{}", ports.first()))
}

#[test]
fn output_needs_no_cluster_and_takes_variables_from_every_source() {
    let (ports, scratch) = (Ports::claim(), tempfile::tempdir().unwrap());
    let [values, note] = [("values.hcl", "b = \"file\"\nc = \"file\""), ("note", "read")].map(|(name, text)| {
        fs::write(scratch.path().join(name), text).unwrap();
        scratch.path().join(name).display().to_string()
    });
    let variables = "variable \"a\" {}\nvariable \"b\" {}\nvariable \"c\" {}\n";
    let job =
        format!("{variables}job \"j\" {{\n meta {{\n a = var.a\n b = var.b\n c = var.c\n d = file({note:?})\n }}\n}}");
    let cli = ["a", "b", "c"]
        .iter()
        .fold(without_a_cluster(&ports), |cli, name| cli.env(&format!("NOMAD_VAR_{name}"), "env"));

    let output = cli.input(job).ok(&["job", "run", "-var", "c=flag", "-", "-output", "-var-file", &values]);
    let output: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(output["Job"]["Meta"], json!({ "a": "env", "b": "file", "c": "flag", "d": "read" }));
}

#[test]
fn an_unreachable_cluster_is_one_line() {
    let (ports, journal) = (Ports::claim(), Journal::default());
    let cli = without_a_cluster(&ports).input(journal.batch("work", "exit 0"));
    let unreachable = format!("can't reach Drover at 127.0.0.1:{}", ports.first());
    for command in ["job run -", "job status", "node drain -enable node-1", "alloc logs 0a1b", "server members"] {
        cli.run(&Vec::from_iter(command.split(' '))).refused(&unreachable);
    }
    cli.run(&["job", "plan", "-"]).exited(255).said(&unreachable);
    cli.run(&["job", "validate", "-"]).exited(0).said("is valid").said("not checked against a cluster");
}

#[test]
fn a_gateway_with_no_replica_and_a_service_that_is_no_gateway_are_told_apart() {
    let ports = Ports::claim();
    let [gateway, broker, state] = [0, 1, 2].map(|offset| format!("127.0.0.1:{}", ports.first() + offset));
    let _services = [("gateway", &gateway), ("broker", &broker)].map(|(service, address)| {
        let mut process = drover().spawn(&[service, "--listen", address, "--state", &state]);
        process.until_said("listening on");
        process
    });
    drover().run(&["job", "status", "-address", &broker]).refused("is not a gateway");
    drover().run(&["job", "status", "-address", &gateway]).refused(&format!("no replica can be reached ({state}"));
}

#[test]
fn a_bad_job_is_shown_its_mistake_and_nothing_is_stored() {
    let cluster = cluster().nodes(0).start();
    let good = cluster.journal.service("web", "stay");
    let misspelt = good.to_string().replace("command =", "comand =");
    let line = misspelt.lines().position(|line| line.contains("comand")).unwrap() + 1;
    for (command, code) in [("run", 1), ("validate", 1), ("plan", 255)] {
        let outcome = cluster.cli().input(&misspelt).run(&["job", command, "-"]).exited(code);
        outcome.said(&format!("<stdin>:{line}")).said("^^^^^^").said("did you mean \"command\"?");
    }
    cluster.run(&good.clone().in_task("kind = \"connect-native:web\"")).exited(1).said("is not supported");
    cluster.run(&good.in_job("region = \"mars\"")).refused("mars");

    assert_eq!(cluster.api.list("/v1/jobs?namespace=*").len(), 0);
    assert_eq!(cluster.api.list("/v1/evaluations?namespace=*").len(), 0);
}
