//! Consul Connect.

use super::Kind::{Duration, Flag, Free, Keyed, List, Many, Map, Number, One, Text};
use super::{LOGS, RESOURCES, Schema, bookkeeping, field, label};

pub(crate) static CONNECT: Schema = Schema::new(
    "connect",
    &[
        field("native", "Native", Flag),
        field("sidecar_service", "SidecarService", One(&SIDECAR_SERVICE)),
        field("sidecar_task", "SidecarTask", One(&SIDECAR_TASK)),
        field("gateway", "Gateway", One(&GATEWAY)),
    ],
);

static SIDECAR_SERVICE: Schema = Schema::new(
    "sidecar_service",
    &[
        field("tags", "Tags", List),
        field("port", "Port", Text),
        field("meta", "Meta", Map),
        field("disable_default_tcp_check", "DisableDefaultTCPCheck", Flag),
        field("proxy", "Proxy", One(&PROXY)),
    ],
);

static PROXY: Schema = Schema::new(
    "proxy",
    &[
        field("local_service_address", "LocalServiceAddress", Text),
        field("local_service_port", "LocalServicePort", Number),
        field("expose", "Expose", One(&EXPOSE)),
        field("upstreams", "Upstreams", Many(&UPSTREAM)),
        field("config", "Config", Free),
        bookkeeping("ExposeConfig"),
    ],
);

static EXPOSE: Schema = Schema::new("expose", &[field("path", "Paths", Many(&EXPOSE_PATH)), bookkeeping("Path")]);

static EXPOSE_PATH: Schema = Schema::new(
    "path",
    &[
        field("path", "Path", Text),
        field("protocol", "Protocol", Text),
        field("local_path_port", "LocalPathPort", Number),
        field("listener_port", "ListenerPort", Text),
    ],
);

static UPSTREAM: Schema = Schema::new(
    "upstreams",
    &[
        field("destination_name", "DestinationName", Text),
        field("destination_namespace", "DestinationNamespace", Text),
        field("destination_peer", "DestinationPeer", Text),
        field("destination_type", "DestinationType", Text),
        field("datacenter", "Datacenter", Text),
        field("local_bind_address", "LocalBindAddress", Text),
        field("local_bind_port", "LocalBindPort", Number),
        field("local_bind_socket_path", "LocalBindSocketPath", Text),
        field("local_bind_socket_mode", "LocalBindSocketMode", Text),
        field("mesh_gateway", "MeshGateway", One(&MESH_GATEWAY)),
        field("config", "Config", Free),
    ],
);

static MESH_GATEWAY: Schema = Schema::new("mesh_gateway", &[field("mode", "Mode", Text)]);

static SIDECAR_TASK: Schema = Schema::new(
    "sidecar_task",
    &[
        field("name", "Name", Text),
        field("driver", "Driver", Text),
        field("user", "User", Text),
        field("config", "Config", Free),
        field("env", "Env", Map),
        field("meta", "Meta", Map),
        field("resources", "Resources", One(&RESOURCES)),
        field("logs", "LogConfig", One(&LOGS)),
        field("kill_signal", "KillSignal", Text),
        field("kill_timeout", "KillTimeout", Duration),
        field("shutdown_delay", "ShutdownDelay", Duration),
    ],
);

static GATEWAY: Schema = Schema::new(
    "gateway",
    &[
        field("proxy", "Proxy", One(&GATEWAY_PROXY)),
        field("ingress", "Ingress", One(&INGRESS)),
        field("terminating", "Terminating", One(&TERMINATING)),
        field("mesh", "Mesh", One(&MESH)),
    ],
);

static GATEWAY_PROXY: Schema = Schema::new(
    "proxy",
    &[
        field("connect_timeout", "ConnectTimeout", Duration),
        field("envoy_gateway_bind_tagged_addresses", "EnvoyGatewayBindTaggedAddresses", Flag),
        field("envoy_gateway_bind_addresses", "EnvoyGatewayBindAddresses", Keyed(&BIND_ADDRESS)),
        field("envoy_gateway_no_default_bind", "EnvoyGatewayNoDefaultBind", Flag),
        field("envoy_dns_discovery_type", "EnvoyDNSDiscoveryType", Text),
        field("config", "Config", Free),
    ],
);

static BIND_ADDRESS: Schema = Schema::new(
    "envoy_gateway_bind_addresses",
    &[label("name", "Name"), field("address", "Address", Text), field("port", "Port", Number)],
);

static INGRESS: Schema =
    Schema::new("ingress", &[field("tls", "TLS", One(&TLS)), field("listener", "Listeners", Many(&LISTENER))]);

static TLS: Schema = Schema::new(
    "tls",
    &[
        field("enabled", "Enabled", Flag),
        field("tls_min_version", "TLSMinVersion", Text),
        field("tls_max_version", "TLSMaxVersion", Text),
        field("cipher_suites", "CipherSuites", List),
    ],
);

static LISTENER: Schema = Schema::new(
    "listener",
    &[
        field("port", "Port", Number),
        field("protocol", "Protocol", Text),
        field("service", "Services", Many(&INGRESS_SERVICE)),
    ],
);

static INGRESS_SERVICE: Schema = Schema::new("service", &[field("name", "Name", Text), field("hosts", "Hosts", List)]);

static TERMINATING: Schema = Schema::new("terminating", &[field("service", "Services", Many(&LINKED_SERVICE))]);

static LINKED_SERVICE: Schema = Schema::new(
    "service",
    &[
        field("name", "Name", Text),
        field("ca_file", "CAFile", Text),
        field("cert_file", "CertFile", Text),
        field("key_file", "KeyFile", Text),
        field("sni", "SNI", Text),
    ],
);

static MESH: Schema = Schema::new("mesh", &[]);
