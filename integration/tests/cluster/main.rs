//! Tests on real processes, a module for each topic. Each test has a cluster of its own.

mod blocked;
mod commands;
mod dev;
mod disks;
mod examples;
mod exec;
mod groups;
mod grpc_api;
mod inside;
mod job_files;
mod layout;
mod nomad_api;
mod promises;
mod survive;
mod tasks;
mod templates;
mod tls;
mod variables;
mod vault;

use drover_integration::harness::{Drover, Shape};

/// The binary that Cargo has just built.
fn drover() -> Drover {
    Drover::new(env!("CARGO_BIN_EXE_drover"))
}

fn cluster() -> Shape {
    Shape::new(drover())
}

/// A cluster that can lose any one of its services' processes.
fn redundant_cluster() -> Shape {
    cluster().replicas(3).schedulers(2)
}
