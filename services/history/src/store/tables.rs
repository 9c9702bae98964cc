//! What writing and pruning need to know of each table in the migrations.

pub struct Table {
    pub name: &'static str,
    /// The primary key comes first.
    pub columns: &'static [&'static str],
    pub key_length: usize,
    /// What a second row with the same key changes.
    pub revised: &'static [&'static str],
    /// What its rows' age is counted from.
    pub time: &'static str,
}

pub const SPECS: Table = Table {
    name: "specs",
    columns: &["digest", "used_at", "record"],
    key_length: 1,
    revised: &["used_at"],
    time: "used_at",
};

pub const JOB_VERSIONS: Table = Table {
    name: "job_versions",
    columns: &["life", "submitted_at", "version", "namespace", "job_id", "stopped", "change_index", "spec"],
    key_length: 3,
    revised: &[],
    time: "submitted_at",
};

/// A version ends again after a forced reschedule, or in the epoch after a restore.
#[rustfmt::skip]
pub const JOBS: Table = Table {
    name: "jobs",
    columns: &[
        "life", "version", "namespace", "job_id", "family", "type", "outcome", "reason", "submitted_at", "finished_at",
        "spec", "record",
    ],
    key_length: 2,
    revised: &["outcome", "reason", "submitted_at", "finished_at", "spec", "record"],
    time: "finished_at",
};

#[rustfmt::skip]
pub const ALLOCATIONS: Table = Table {
    name: "allocations",
    columns: &[
        "allocation_id", "life", "version", "namespace", "job_id", "family", "task_group", "slot", "node_id",
        "node_name", "cpu_mhz", "memory_mb", "outcome", "reason", "created_at", "finished_at", "spec", "record",
    ],
    key_length: 1,
    revised: &["outcome", "reason", "record"],
    time: "finished_at",
};

#[rustfmt::skip]
pub const TASK_EVENTS: Table = Table {
    name: "task_events",
    columns: &[
        "life", "allocation_id", "digest", "task", "happened_at", "recorded_at", "ordinal", "type", "message", "record",
    ],
    key_length: 3,
    revised: &[],
    time: "recorded_at",
};

#[rustfmt::skip]
pub const AUDIT: Table = Table {
    name: "audit",
    columns: &[
        "happened_at", "change_index", "actor", "action", "namespace", "job_id", "family", "allocation_id", "node_id",
        "node_name", "detail", "outcome", "refusal", "request_id",
    ],
    key_length: 2,
    revised: &[],
    time: "happened_at",
};

pub const GAPS: Table = Table {
    name: "gaps",
    columns: &["began_at", "ended_at", "records"],
    key_length: 1,
    revised: &["ended_at", "records"],
    time: "ended_at",
};

/// Specifications are last, so that pruning leaves no row without its own.
pub const ALL: [&Table; 7] = [&JOB_VERSIONS, &JOBS, &ALLOCATIONS, &TASK_EVENTS, &AUDIT, &GAPS, &SPECS];
