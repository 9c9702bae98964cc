//! Tests on real processes, a module for each topic. Each test has a cluster of its own.

mod acl;
mod artifacts;
mod blocked;
mod bridge;
mod brokers;
mod commands;
mod compose;
mod dev;
mod disks;
mod docker;
mod examples;
mod exec;
mod faults;
mod groups;
mod grpc_api;
mod history;
mod hostile;
mod inside;
mod job_files;
mod layout;
mod limits;
mod metrics;
mod mutual_tls;
mod nodes;
mod nomad_api;
mod nomad_clients;
mod old_jobs;
mod operations;
mod overload;
mod promises;
mod regions;
mod rollouts;
mod rough_edges;
mod scale;
mod services;
mod storage;
mod survive;
mod system_jobs;
mod systemd;
mod tasks;
mod templates;
mod tls;
mod ui;
mod variables;
mod vault;
mod why;

use drover_integration::harness::{Drover, Shape};

/// The binary that Cargo has just built, unless `DROVER_TEST_BINARY` names another, such as a release build.
fn drover() -> Drover {
    Drover::new(std::env::var_os("DROVER_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_drover").into()))
}

fn cluster() -> Shape {
    Shape::new(drover())
}

/// A cluster that can lose any one of its services' processes.
fn redundant_cluster() -> Shape {
    cluster().replicas(3).schedulers(2)
}
