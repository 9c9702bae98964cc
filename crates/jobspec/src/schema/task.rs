//! A task, and the blocks that it holds.

use super::Kind::{Duration, Flag, Free, List, Many, Map, Number, One, Text};
use super::{AFFINITY, CONSTRAINT, CONSUL, NETWORK, RESTART, SERVICE, Schema, bookkeeping, field, label};

pub(crate) static TASK: Schema = Schema::new(
    "task",
    &[
        label("name", "Name"),
        field("driver", "Driver", Text),
        field("config", "Config", Free),
        field("user", "User", Text),
        field("env", "Env", Map),
        field("meta", "Meta", Map),
        field("constraint", "Constraints", Many(&CONSTRAINT)),
        field("affinity", "Affinities", Many(&AFFINITY)),
        field("resources", "Resources", One(&RESOURCES)),
        field("restart", "RestartPolicy", One(&RESTART)),
        field("logs", "LogConfig", One(&LOGS)),
        field("kill_signal", "KillSignal", Text),
        field("kill_timeout", "KillTimeout", Duration),
        field("dispatch_payload", "DispatchPayload", One(&DISPATCH_PAYLOAD)),
        field("lifecycle", "Lifecycle", One(&LIFECYCLE)),
        field("leader", "Leader", Flag),
        field("shutdown_delay", "ShutdownDelay", Duration),
        field("service", "Services", Many(&SERVICE)),
        field("template", "Templates", Many(&TEMPLATE)),
        field("artifact", "Artifacts", Many(&ARTIFACT)),
        field("volume_mount", "VolumeMounts", Many(&VOLUME_MOUNT)),
        field("vault", "Vault", One(&VAULT)),
        field("consul", "Consul", One(&CONSUL)),
        field("identity", "Identities", Many(&IDENTITY)),
        field("identity", "Identity", One(&IDENTITY)),
        field("action", "Actions", Many(&ACTION)),
        field("kind", "Kind", Text),
        field("csi_plugin", "CSIPluginConfig", One(&CSI_PLUGIN)),
        field("scaling", "ScalingPolicies", Many(&TASK_SCALING)),
    ],
)
.twins("name", "Identities", "Identity");

pub(crate) static RESOURCES: Schema = Schema::new(
    "resources",
    &[
        field("cpu", "CPU", Number),
        field("cores", "Cores", Number).or_zero(),
        field("memory", "MemoryMB", Number),
        field("memory_max", "MemoryMaxMB", Number).or_zero(),
        field("disk", "DiskMB", Number).or_zero(),
        field("network", "Networks", Many(&NETWORK)),
        field("device", "Devices", Many(&DEVICE)),
        field("iops", "IOPS", Number).obsolete(),
    ],
);

static DEVICE: Schema = Schema::new(
    "device",
    &[
        label("name", "Name"),
        field("count", "Count", Number),
        field("constraint", "Constraints", Many(&CONSTRAINT)),
        field("affinity", "Affinities", Many(&AFFINITY)),
    ],
);

pub(crate) static LOGS: Schema = Schema::new(
    "logs",
    &[
        field("max_files", "MaxFiles", Number),
        field("max_file_size", "MaxFileSizeMB", Number),
        field("disabled", "Disabled", Flag),
        field("enabled", "Enabled", Flag).obsolete(),
    ],
);

pub(crate) static DISPATCH_PAYLOAD: Schema = Schema::new("dispatch_payload", &[field("file", "File", Text)]);

static LIFECYCLE: Schema = Schema::new("lifecycle", &[field("hook", "Hook", Text), field("sidecar", "Sidecar", Flag)]);

static TEMPLATE: Schema = Schema::new(
    "template",
    &[
        field("source", "SourcePath", Text),
        field("data", "EmbeddedTmpl", Text),
        field("destination", "DestPath", Text),
        field("change_mode", "ChangeMode", Text),
        field("change_signal", "ChangeSignal", Text),
        field("change_script", "ChangeScript", One(&CHANGE_SCRIPT)),
        field("once", "Once", Flag),
        field("splay", "Splay", Duration),
        field("wait", "Wait", One(&WAIT)),
        field("perms", "Perms", Text),
        field("uid", "Uid", Number),
        field("gid", "Gid", Number),
        field("left_delimiter", "LeftDelim", Text),
        field("right_delimiter", "RightDelim", Text),
        field("env", "Envvars", Flag),
        field("error_on_missing_key", "ErrMissingKey", Flag),
        field("vault_grace", "VaultGrace", Duration).obsolete(),
    ],
);

static CHANGE_SCRIPT: Schema = Schema::new(
    "change_script",
    &[
        field("command", "Command", Text),
        field("args", "Args", List),
        field("timeout", "Timeout", Duration),
        field("fail_on_error", "FailOnError", Flag),
    ],
);

static WAIT: Schema = Schema::new("wait", &[field("min", "Min", Duration), field("max", "Max", Duration)]);

static ARTIFACT: Schema = Schema::new(
    "artifact",
    &[
        field("source", "GetterSource", Text),
        field("destination", "RelativeDest", Text),
        field("mode", "GetterMode", Text),
        field("options", "GetterOptions", Map),
        field("headers", "GetterHeaders", Map),
    ],
);

static VOLUME_MOUNT: Schema = Schema::new(
    "volume_mount",
    &[
        field("volume", "Volume", Text),
        field("destination", "Destination", Text),
        field("read_only", "ReadOnly", Flag),
        field("propagation_mode", "PropagationMode", Text),
    ],
);

pub(crate) static VAULT: Schema = Schema::new(
    "vault",
    &[
        field("policies", "Policies", List),
        field("role", "Role", Text),
        field("namespace", "Namespace", Text),
        field("env", "Env", Flag),
        field("disable_file", "DisableFile", Flag),
        field("change_mode", "ChangeMode", Text),
        field("change_signal", "ChangeSignal", Text),
    ],
);

pub(crate) static IDENTITY: Schema = Schema::new(
    "identity",
    &[
        field("name", "Name", Text),
        field("aud", "Audience", List),
        field("env", "Env", Flag),
        field("file", "File", Flag),
        field("filepath", "Filepath", Text),
        field("ttl", "TTL", Duration).or_zero(),
        field("change_mode", "ChangeMode", Text),
        field("change_signal", "ChangeSignal", Text),
        bookkeeping("ServiceName"),
    ],
);

static ACTION: Schema =
    Schema::new("action", &[label("name", "Name"), field("command", "Command", Text), field("args", "Args", List)]);

static CSI_PLUGIN: Schema = Schema::new(
    "csi_plugin",
    &[
        field("id", "ID", Text),
        field("type", "Type", Text),
        field("mount_dir", "MountDir", Text),
        field("stage_publish_base_dir", "StagePublishBaseDir", Text),
        field("health_timeout", "HealthTimeout", Duration),
    ],
);

pub(crate) static TASK_SCALING: Schema = Schema::new(
    "scaling",
    &[
        label("type", "Type"),
        field("min", "Min", Number),
        field("max", "Max", Number),
        field("enabled", "Enabled", Flag),
        field("policy", "Policy", Free),
        bookkeeping("ID"),
        bookkeeping("Namespace"),
        bookkeeping("Target"),
        bookkeeping("CreateIndex"),
        bookkeeping("ModifyIndex"),
    ],
);
