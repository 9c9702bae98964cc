//! Real replicas, each with its own runtime, reached through the real link.

mod calls;
mod damage;
mod harness;
mod lost_disk;
mod nodes;
mod replication;
mod streams;
