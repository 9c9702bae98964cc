//! Jobs, nodes, slots and allocations as plain types, and the commands, changes and queries that carry them.
//!
//! Nothing here does I/O, reads a clock or draws random numbers.

pub mod access;
mod allocation;
mod archive;
mod assignment;
mod audit;
mod catalogue;
mod change;
mod chronicle;
pub mod codec;
mod command;
mod deployment;
mod evaluation;
mod feasibility;
mod hardware;
mod ids;
pub mod job;
mod job_record;
mod node;
mod plan;
mod pool;
mod preemption;
mod query;
mod region;
mod reply;
mod resources;
mod restart;
mod role;
mod scaling;
mod scan;
mod scheduler_config;
mod slot;
mod task_state;
mod text;
mod time;
mod variable;
mod waiting;

pub use allocation::*;
pub use archive::*;
pub use assignment::*;
pub use audit::*;
pub use catalogue::*;
pub use change::*;
pub use chronicle::*;
pub use command::*;
pub use deployment::*;
pub use evaluation::*;
pub use feasibility::*;
pub use hardware::*;
pub use ids::*;
pub use job::Job;
pub use job_record::*;
pub use node::*;
pub use plan::*;
pub use pool::*;
pub use preemption::*;
pub use query::*;
pub use region::*;
pub use reply::*;
pub use resources::*;
pub use restart::*;
pub use role::*;
pub use scaling::*;
pub use scan::*;
pub use scheduler_config::*;
pub use slot::*;
pub use task_state::*;
pub use text::*;
pub use time::*;
pub use variable::*;
pub use waiting::*;

/// A short name that is cheap to clone: a namespace, a job ID, a group or a task.
pub type Name = smol_str::SmolStr;
