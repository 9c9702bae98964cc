//! One small process for each attempt, which holds the task's output and exit status whatever becomes of the client.
//!
//! An attempt has two files. Its *socket* is bound by the client and handed to the supervisor, so connecting succeeds
//! for exactly as long as a supervisor exists or is on its way, and no process ID is ever trusted. Its *record* is
//! created exclusively by the supervisor before it spawns, which is the lock that keeps an attempt from running twice.
//!
//! Supervisors outlive the binary that started them: what they say and store must stay readable by later clients.

mod attach;
mod container;
mod isolation;
mod launcher;
mod protocol;
mod record;
mod root;
mod supervise;
mod surroundings;
mod tree;
mod visitor;
mod visits;

pub use attach::{Intent, Orders, Supervisors, is_forgotten};
pub use container::Container;
pub use isolation::Isolation;
pub use launcher::branch_off_supervisor;
pub use protocol::{Containment, Program, Stop};
pub use root::probe_mounts;
pub use surroundings::Adjustments;
pub use tree::Process;
