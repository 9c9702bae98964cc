//! How much a job file may ask of the reader. Past a limit comes a quick refusal.

/// A job file, a variable file, or a file that a function reads.
pub const MAX_FILE_BYTES: usize = 4 << 20;
/// Blocks, brackets, operators and templates inside one another; also the depth of any value.
pub const MAX_DEPTH: usize = 48;
/// The blocks of a job, once `dynamic` has been expanded.
pub const MAX_BLOCKS: usize = 50_000;
/// Further problems are not reported.
pub const MAX_PROBLEMS: usize = 100;

pub const MAX_GROUPS: usize = 1000;
pub const MAX_TASKS_PER_GROUP: usize = 256;
pub const MAX_PORTS_PER_GROUP: usize = 4096;
/// In one job, group or task.
pub const MAX_CONSTRAINTS: usize = 256;
pub const MAX_CRONS: usize = 64;
/// The ID of a job, the name of a namespace, group or task, or the label of a port.
pub const MAX_NAME_BYTES: usize = 128;
