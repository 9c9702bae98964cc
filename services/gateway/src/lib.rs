//! The gateway: the public gRPC API and Nomad's HTTP API.
