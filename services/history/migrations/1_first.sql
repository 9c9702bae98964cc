-- One text for SQLite and Postgres. docs/history.md describes the columns.
-- A migration that has been released is never edited: databases remember its checksum.

CREATE TABLE epochs (
    epoch TEXT PRIMARY KEY,
    stored_through BIGINT NOT NULL
);

CREATE TABLE specs (
    digest TEXT PRIMARY KEY,
    used_at BIGINT NOT NULL,
    record BYTEA NOT NULL
);
CREATE INDEX specs_by_time ON specs (used_at);

CREATE TABLE job_versions (
    life BIGINT NOT NULL,
    submitted_at BIGINT NOT NULL,
    version BIGINT NOT NULL,
    namespace TEXT NOT NULL,
    job_id TEXT NOT NULL,
    stopped BIGINT NOT NULL,
    change_index BIGINT NOT NULL,
    spec TEXT NOT NULL,
    PRIMARY KEY (life, submitted_at, version)
);
CREATE INDEX job_versions_by_time ON job_versions (submitted_at);
CREATE INDEX job_versions_by_job ON job_versions (job_id, namespace, life);

CREATE TABLE jobs (
    life BIGINT NOT NULL,
    version BIGINT NOT NULL,
    namespace TEXT NOT NULL,
    job_id TEXT NOT NULL,
    family TEXT NOT NULL,
    type TEXT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT NOT NULL,
    submitted_at BIGINT NOT NULL,
    finished_at BIGINT NOT NULL,
    spec TEXT NOT NULL,
    record BYTEA NOT NULL,
    PRIMARY KEY (life, version)
);
CREATE INDEX jobs_by_time ON jobs (finished_at);
CREATE INDEX jobs_by_job ON jobs (job_id);
CREATE INDEX jobs_by_family ON jobs (family, finished_at, namespace, outcome);

CREATE TABLE allocations (
    allocation_id TEXT PRIMARY KEY,
    life BIGINT NOT NULL,
    version BIGINT NOT NULL,
    namespace TEXT NOT NULL,
    job_id TEXT NOT NULL,
    family TEXT NOT NULL,
    task_group TEXT NOT NULL,
    slot BIGINT NOT NULL,
    node_id TEXT NOT NULL,
    node_name TEXT NOT NULL,
    cpu_mhz BIGINT NOT NULL,
    memory_mb BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    finished_at BIGINT NOT NULL,
    spec TEXT NOT NULL,
    record BYTEA NOT NULL
);
CREATE INDEX allocations_by_time ON allocations (finished_at);
CREATE INDEX allocations_by_job ON allocations (job_id, life);
CREATE INDEX allocations_by_family ON allocations (family, finished_at, namespace, outcome);

CREATE TABLE task_events (
    life BIGINT NOT NULL,
    allocation_id TEXT NOT NULL,
    digest BIGINT NOT NULL,
    task TEXT NOT NULL,
    happened_at BIGINT NOT NULL,
    recorded_at BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    type TEXT NOT NULL,
    message TEXT NOT NULL,
    record BYTEA NOT NULL,
    PRIMARY KEY (life, allocation_id, digest)
);
CREATE INDEX task_events_by_time ON task_events (recorded_at);

CREATE TABLE audit (
    happened_at BIGINT NOT NULL,
    change_index BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    namespace TEXT NOT NULL,
    job_id TEXT NOT NULL,
    family TEXT NOT NULL,
    allocation_id TEXT NOT NULL,
    node_id TEXT NOT NULL,
    node_name TEXT NOT NULL,
    detail TEXT NOT NULL,
    outcome TEXT NOT NULL,
    refusal TEXT NOT NULL,
    request_id TEXT NOT NULL,
    PRIMARY KEY (happened_at, change_index)
);
CREATE INDEX audit_by_job ON audit (job_id);
CREATE INDEX audit_by_family ON audit (family, happened_at);

CREATE TABLE gaps (
    began_at BIGINT PRIMARY KEY,
    ended_at BIGINT NOT NULL,
    records BIGINT NOT NULL
);
