//! The model in the shapes of Nomad's JSON. What can come in thousands is written straight from borrowed records.

mod allocation;
mod deployment;
mod evaluation;
mod job;
mod listed;
mod node;
mod plan;
mod resources;
mod scaling;
mod service;
mod task;

use std::fmt::Display;

use serde::{Serialize, Serializer};

pub use self::allocation::{StubParts, alloc_stubs, allocation};
pub use self::deployment::deployment;
pub use self::evaluation::{evaluation, evaluations};
pub use self::job::{job, job_of, job_stub, summary};
pub use self::listed::ListedJob;
pub use self::node::{node, node_stub};
pub use self::plan::plan;
pub use self::scaling::{policy, policy_stub, scaling_events};
pub use self::service::{listings, registration};

/// Written as text. For a time, that is RFC 3339.
struct Text<T>(T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// Go's absent string.
pub struct OrEmpty<T>(pub Option<T>);

impl<T: Serialize> Serialize for OrEmpty<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(value) => value.serialize(serializer),
            None => serializer.serialize_str(""),
        }
    }
}

/// An object whose fields are made as they are written.
struct Pairs<I>(I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Pairs<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.clone())
    }
}

/// An array whose items are made as they are written.
pub struct Items<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Items<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Go's absent slice or map.
fn unless_empty<'a, T>(collection: &'a T) -> Option<&'a T>
where
    &'a T: IntoIterator,
{
    collection.into_iter().next().map(|_| collection)
}

/// One text, which Nomad's CLI prints as it is.
pub fn warnings(lines: &[String]) -> String {
    lines.iter().map(|line| format!("* {line}")).collect::<Vec<_>>().join("\n")
}
