//! What each command does. Every module adds methods to [`Tx`](crate::tx::Tx).

mod access;
mod admission;
mod chronicle;
mod collect;
mod deployments;
mod disconnect;
mod drain;
mod evals;
mod jobs;
mod launch;
mod namespaces;
mod nodes;
mod outbox;
mod per_node;
mod plan;
mod pools;
mod preemption;
mod regions;
mod rehearsal;
mod restarts;
mod retry;
mod scaling;
mod scheduler_config;
mod services;
mod settle;
mod slots;
mod trials;
mod versions;

pub(crate) use chronicle::News;
