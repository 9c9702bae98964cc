//! How much a job file may ask of the reader. Past a limit comes a quick refusal.

/// A job file, a variable file, or a file that a function reads.
pub const MAX_FILE_BYTES: usize = 4 << 20;
/// Blocks, brackets, operators and templates inside one another; also the depth of any value.
pub const MAX_DEPTH: usize = 48;
/// The blocks of a job, once `dynamic` has been expanded.
pub const MAX_BLOCKS: usize = 50_000;
/// The settings, blocks, values and heredoc lines that an HCL file is written with.
pub const MAX_SYNTAX_NODES: usize = 250_000;
/// Further problems are not reported.
pub const MAX_PROBLEMS: usize = 100;
/// Each takes another reading of the file to find.
pub const MAX_SYNTAX_ERRORS: usize = 10;

pub const MAX_GROUPS: usize = 1000;
pub const MAX_TASKS_PER_GROUP: usize = 256;
pub const MAX_PORTS_PER_GROUP: usize = 4096;
/// A group's own, and its tasks'.
pub const MAX_SERVICES_PER_GROUP: usize = 64;
pub const MAX_CHECKS_PER_GROUP: usize = 64;
/// Of their names, tags and meta.
pub const MAX_SERVICE_BYTES_PER_GROUP: usize = 24 << 10;
/// In one job, group or task.
pub const MAX_CONSTRAINTS: usize = 256;
/// In one job or group.
pub const MAX_SPREADS: usize = 8;
/// In one task.
pub const MAX_DEVICE_BLOCKS: usize = 16;
/// In a whole job: each is slow to compile.
pub const MAX_REGEXPS: usize = 256;
/// What they compile to, each counted for every group that it applies to.
pub const MAX_COMPILED_REGEXP_BYTES: usize = 256 << 20;
/// The text of constraints, affinities, spreads and datacenters, each counted for every group that it applies to.
pub const MAX_RULE_BYTES: usize = 2 << 20;
/// What a short one counts as.
pub const MIN_RULE_BYTES: usize = 64;
/// In `meta_required`, and in `meta_optional`.
pub const MAX_META_KEYS: usize = 1000;
/// In a job's own `meta`, which an update compares for each group.
pub const MAX_JOB_META_KEYS: usize = 10_000;
pub const MAX_CRONS: usize = 64;
/// The ID of a job, the name of a namespace, group or task, or the label of a port.
pub const MAX_NAME_BYTES: usize = 128;

/// What evaluating a file may cost: each byte of text that it makes counts 1, and each value or step `STEP_COST`.
pub const MAX_EVALUATION_COST: usize = 32 << 20;
pub const STEP_COST: usize = 32;
/// The numbers that one call of `range` gives.
pub const MAX_RANGE: usize = 10_000;
/// The directory entries that one call of `fileset` looks at.
pub const MAX_FILESET_ENTRIES: usize = 100_000;
