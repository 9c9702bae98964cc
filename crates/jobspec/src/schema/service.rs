//! Services and their checks.

use super::Kind::{Duration, Flag, Headers, List, Many, Map, Number, One, Text};
use super::connect::CONNECT;
use super::{IDENTITY, Schema, bookkeeping, field, retired};

pub(crate) static SERVICE: Schema = Schema::new(
    "service",
    &[
        field("name", "Name", Text),
        field("provider", "Provider", Text),
        field("port", "PortLabel", Text),
        field("address", "Address", Text),
        field("address_mode", "AddressMode", Text),
        field("task", "TaskName", Text),
        field("tags", "Tags", List),
        field("canary_tags", "CanaryTags", List),
        field("enable_tag_override", "EnableTagOverride", Flag),
        field("meta", "Meta", Map),
        field("canary_meta", "CanaryMeta", Map),
        field("tagged_addresses", "TaggedAddresses", Map),
        field("on_update", "OnUpdate", Text),
        field("check", "Checks", Many(&CHECK)),
        field("check_restart", "CheckRestart", One(&CHECK_RESTART)),
        field("identity", "Identity", One(&IDENTITY)),
        field("connect", "Connect", One(&CONNECT)),
        bookkeeping("Namespace"),
        retired("Id"),
    ],
);

static CHECK: Schema = Schema::new(
    "check",
    &[
        field("name", "Name", Text),
        field("type", "Type", Text),
        field("interval", "Interval", Duration),
        field("timeout", "Timeout", Duration),
        field("port", "PortLabel", Text),
        field("address_mode", "AddressMode", Text),
        field("task", "TaskName", Text),
        field("on_update", "OnUpdate", Text),
        field("command", "Command", Text),
        field("args", "Args", List),
        field("protocol", "Protocol", Text),
        field("method", "Method", Text),
        field("path", "Path", Text),
        field("header", "Header", Headers),
        field("body", "Body", Text),
        field("expose", "Expose", Flag),
        field("tls_server_name", "TLSServerName", Text),
        field("tls_skip_verify", "TLSSkipVerify", Flag),
        field("grpc_service", "GRPCService", Text),
        field("grpc_use_tls", "GRPCUseTLS", Flag),
        field("initial_status", "InitialStatus", Text),
        field("success_before_passing", "SuccessBeforePassing", Number),
        field("failures_before_critical", "FailuresBeforeCritical", Number),
        field("check_restart", "CheckRestart", One(&CHECK_RESTART)),
        field("advertise", "Advertise", Text).obsolete(),
        retired("Id"),
    ],
);

static CHECK_RESTART: Schema = Schema::new(
    "check_restart",
    &[
        field("limit", "Limit", Number),
        field("grace", "Grace", Duration),
        field("ignore_warnings", "IgnoreWarnings", Flag),
    ],
);
