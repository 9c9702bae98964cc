//! Job files, in HCL and Nomad's JSON, to and from the model.
//!
//! ```text
//!   HCL2, HCL1 --hcl--> +------+ --bind--> Job --validate, admit--> accepted
//!   JSON     <--json--> | tree | <--bind-- Job
//!                       +------+ --diff--> Diff
//! ```
//!
//! `schema` describes every block once. The tree holds what a file says, typed by the schema and with positions, but
//! with no defaults: those come from the model.

mod admit;
mod admit_around;
mod admit_templates;
mod bind;
mod diff;
mod docker;
mod document;
mod drivers;
mod hcl;
mod json;
pub mod limits;
mod place;
mod plain;
mod policy;
mod pool;
mod problem;
mod schema;
mod setting;
mod source;
#[cfg(test)]
mod tests;
mod tree;
mod validate;
mod warnings;

pub use diff::{Change, Diff, FieldDiff, diff};
pub use document::{Defaults, Document, Options, VarFile, read, to_nomad_json};
pub use policy::read_policy;
pub use pool::read_node_pool;
pub use problem::{Problem, Problems, Severity};
pub use source::Location;

/// The job file that `job init` writes.
pub const EXAMPLE: &str = include_str!("example.nomad.hcl");
