//! The job, its groups, and the blocks that they hold.

use super::Kind::{Duration, Flag, Free, Keyed, List, Many, Map, Number, One, Text};
use super::{SERVICE, Schema, TASK, VAULT, bookkeeping, field, label, retired, shorthand};

pub(crate) static JOB: Schema = Schema::new(
    "job",
    &[
        label("id", "ID"),
        field("name", "Name", Text),
        field("namespace", "Namespace", Text),
        field("region", "Region", Text),
        field("type", "Type", Text),
        field("priority", "Priority", Number).or_zero(),
        field("datacenters", "Datacenters", List),
        field("node_pool", "NodePool", Text),
        field("all_at_once", "AllAtOnce", Flag),
        field("meta", "Meta", Map),
        field("constraint", "Constraints", Many(&CONSTRAINT)),
        field("affinity", "Affinities", Many(&AFFINITY)),
        field("spread", "Spreads", Many(&SPREAD)),
        field("periodic", "Periodic", One(&PERIODIC)),
        field("parameterized", "ParameterizedJob", One(&PARAMETERIZED)),
        field("update", "Update", One(&UPDATE)),
        field("migrate", "Migrate", One(&MIGRATE)),
        field("reschedule", "Reschedule", One(&RESCHEDULE)),
        field("multiregion", "Multiregion", One(&MULTIREGION)),
        field("ui", "UI", One(&UI)),
        field("group", "TaskGroups", Many(&GROUP)),
        shorthand("task", Many(&TASK)),
        shorthand("vault", One(&VAULT)),
        field("consul_token", "ConsulToken", Text).obsolete(),
        field("vault_token", "VaultToken", Text).obsolete(),
        bookkeeping("Stop"),
        bookkeeping("Dispatched"),
        bookkeeping("Payload"),
        bookkeeping("ParentID"),
        bookkeeping("DispatchIdempotencyToken"),
        bookkeeping("ConsulNamespace"),
        bookkeeping("VaultNamespace"),
        bookkeeping("NomadTokenID"),
        bookkeeping("Status"),
        bookkeeping("StatusDescription"),
        bookkeeping("Stable"),
        bookkeeping("Version"),
        bookkeeping("VersionTag"),
        bookkeeping("SubmitTime"),
        bookkeeping("CreateIndex"),
        bookkeeping("ModifyIndex"),
        bookkeeping("JobModifyIndex"),
    ],
);

pub(crate) static GROUP: Schema = Schema::new(
    "group",
    &[
        label("name", "Name"),
        field("count", "Count", Number),
        field("dense_indexes", "DenseIndexes", Flag),
        field("meta", "Meta", Map),
        field("constraint", "Constraints", Many(&CONSTRAINT)),
        field("affinity", "Affinities", Many(&AFFINITY)),
        field("spread", "Spreads", Many(&SPREAD)),
        field("network", "Networks", Many(&NETWORK)),
        field("ephemeral_disk", "EphemeralDisk", One(&EPHEMERAL_DISK)),
        field("restart", "RestartPolicy", One(&RESTART)),
        field("reschedule", "ReschedulePolicy", One(&RESCHEDULE)),
        field("migrate", "Migrate", One(&MIGRATE)),
        field("update", "Update", One(&UPDATE)),
        field("disconnect", "Disconnect", One(&DISCONNECT)),
        field("max_client_disconnect", "MaxClientDisconnect", Duration),
        field("stop_after_client_disconnect", "StopAfterClientDisconnect", Duration),
        field("prevent_reschedule_on_lost", "PreventRescheduleOnLost", Flag),
        field("max_run_duration", "MaxRunDuration", Duration),
        field("shutdown_delay", "ShutdownDelay", Duration),
        field("scaling", "Scaling", One(&SCALING)),
        field("service", "Services", Many(&SERVICE)),
        field("volume", "Volumes", Keyed(&VOLUME)),
        field("consul", "Consul", One(&CONSUL)),
        field("task", "Tasks", Many(&TASK)),
        shorthand("vault", One(&VAULT)),
    ],
);

pub(crate) static CONSTRAINT: Schema = Schema::new(
    "constraint",
    &[
        field("attribute", "LTarget", Text),
        field("operator", "Operand", Text),
        field("value", "RTarget", Text),
        shorthand("distinct_hosts", Text),
        shorthand("distinct_property", Text),
        shorthand("regexp", Text),
        shorthand("version", Text),
        shorthand("semver", Text),
        shorthand("set_contains", Text),
        shorthand("set_contains_all", Text),
        shorthand("set_contains_any", Text),
    ],
);

pub(crate) static AFFINITY: Schema = Schema::new(
    "affinity",
    &[
        field("attribute", "LTarget", Text),
        field("operator", "Operand", Text),
        field("value", "RTarget", Text),
        field("weight", "Weight", Number),
        shorthand("regexp", Text),
        shorthand("version", Text),
        shorthand("semver", Text),
        shorthand("set_contains", Text),
        shorthand("set_contains_all", Text),
        shorthand("set_contains_any", Text),
    ],
);

static SPREAD: Schema = Schema::new(
    "spread",
    &[
        field("attribute", "Attribute", Text),
        field("weight", "Weight", Number),
        field("target", "SpreadTarget", Many(&SPREAD_TARGET)),
    ],
);

static SPREAD_TARGET: Schema = Schema::new("target", &[label("value", "Value"), field("percent", "Percent", Number)]);

static PERIODIC: Schema = Schema::new(
    "periodic",
    &[
        field("cron", "Spec", Text),
        field("crons", "Specs", List),
        field("time_zone", "TimeZone", Text),
        field("prohibit_overlap", "ProhibitOverlap", Flag),
        field("enabled", "Enabled", Flag),
        bookkeeping("SpecType"),
    ],
);

static PARAMETERIZED: Schema = Schema::new(
    "parameterized",
    &[
        field("payload", "Payload", Text),
        field("meta_required", "MetaRequired", List),
        field("meta_optional", "MetaOptional", List),
        field("max_concurrent", "MaxConcurrent", Number),
    ],
);

static UPDATE: Schema = Schema::new(
    "update",
    &[
        field("max_parallel", "MaxParallel", Number),
        field("stagger", "Stagger", Duration),
        field("health_check", "HealthCheck", Text),
        field("min_healthy_time", "MinHealthyTime", Duration),
        field("healthy_deadline", "HealthyDeadline", Duration),
        field("progress_deadline", "ProgressDeadline", Duration),
        field("canary", "Canary", Number),
        field("auto_revert", "AutoRevert", Flag),
        field("auto_promote", "AutoPromote", Flag),
    ],
);

static MIGRATE: Schema = Schema::new(
    "migrate",
    &[
        field("max_parallel", "MaxParallel", Number),
        field("health_check", "HealthCheck", Text),
        field("min_healthy_time", "MinHealthyTime", Duration),
        field("healthy_deadline", "HealthyDeadline", Duration),
        field("start_first", "StartFirst", Flag),
    ],
);

pub(crate) static RESTART: Schema = Schema::new(
    "restart",
    &[
        field("attempts", "Attempts", Number),
        field("interval", "Interval", Duration),
        field("delay", "Delay", Duration),
        field("mode", "Mode", Text),
        field("render_templates", "RenderTemplates", Flag),
    ],
);

static RESCHEDULE: Schema = Schema::new(
    "reschedule",
    &[
        field("attempts", "Attempts", Number),
        field("interval", "Interval", Duration),
        field("unlimited", "Unlimited", Flag),
        field("delay", "Delay", Duration),
        field("delay_function", "DelayFunction", Text),
        field("max_delay", "MaxDelay", Duration),
    ],
);

static DISCONNECT: Schema = Schema::new(
    "disconnect",
    &[
        field("lost_after", "LostAfter", Duration).or_zero(),
        field("replace", "Replace", Flag),
        field("reconcile", "Reconcile", Text),
        field("stop_on_client_after", "StopOnClientAfter", Duration).or_zero(),
    ],
);

static EPHEMERAL_DISK: Schema = Schema::new(
    "ephemeral_disk",
    &[field("size", "SizeMB", Number), field("sticky", "Sticky", Flag), field("migrate", "Migrate", Flag)],
);

pub(crate) static NETWORK: Schema = Schema::new(
    "network",
    &[
        field("mode", "Mode", Text),
        field("hostname", "Hostname", Text),
        field("port", "ReservedPorts", Many(&PORT)),
        field("port", "DynamicPorts", Many(&PORT)),
        field("dns", "DNS", One(&DNS)),
        field("mbits", "MBits", Number).obsolete(),
        field("device", "Device", Text).obsolete(),
        field("cidr", "CIDR", Text).obsolete(),
        field("ip", "IP", Text).obsolete(),
        retired("Public"),
    ],
)
.twins("static", "ReservedPorts", "DynamicPorts");

static PORT: Schema = Schema::new(
    "port",
    &[
        label("label", "Label"),
        field("static", "Value", Number).or_zero(),
        field("to", "To", Number).or_zero(),
        field("host_network", "HostNetwork", Text),
    ],
);

static DNS: Schema = Schema::new(
    "dns",
    &[field("servers", "Servers", List), field("searches", "Searches", List), field("options", "Options", List)],
);

static SCALING: Schema = Schema::new(
    "scaling",
    &[
        field("min", "Min", Number),
        field("max", "Max", Number),
        field("enabled", "Enabled", Flag),
        field("policy", "Policy", Free),
        field("type", "Type", Text),
        bookkeeping("ID"),
        bookkeeping("Namespace"),
        bookkeeping("Target"),
        bookkeeping("CreateIndex"),
        bookkeeping("ModifyIndex"),
    ],
);

static VOLUME: Schema = Schema::new(
    "volume",
    &[
        label("name", "Name"),
        field("type", "Type", Text),
        field("source", "Source", Text),
        field("read_only", "ReadOnly", Flag),
        field("per_alloc", "PerAlloc", Flag),
        field("access_mode", "AccessMode", Text),
        field("attachment_mode", "AttachmentMode", Text),
        field("mount_options", "MountOptions", One(&MOUNT_OPTIONS)),
    ],
);

static MOUNT_OPTIONS: Schema =
    Schema::new("mount_options", &[field("fs_type", "FSType", Text), field("mount_flags", "MountFlags", List)]);

pub(crate) static CONSUL: Schema = Schema::new("consul", &[field("namespace", "Namespace", Text)]);

static MULTIREGION: Schema = Schema::new(
    "multiregion",
    &[field("strategy", "Strategy", One(&STRATEGY)), field("region", "Regions", Many(&REGION))],
);

static STRATEGY: Schema =
    Schema::new("strategy", &[field("max_parallel", "MaxParallel", Number), field("on_failure", "OnFailure", Text)]);

static REGION: Schema = Schema::new(
    "region",
    &[
        label("name", "Name"),
        field("count", "Count", Number),
        field("datacenters", "Datacenters", List),
        field("node_pool", "NodePool", Text),
        field("meta", "Meta", Map),
    ],
);

static UI: Schema =
    Schema::new("ui", &[field("description", "Description", Text), field("link", "Links", Many(&LINK))]);

static LINK: Schema = Schema::new("link", &[field("label", "Label", Text), field("url", "URL", Text)]);
