//! Drover's gRPC interfaces, generated from the .proto files beside this crate.

/// The public API.
#[allow(clippy::large_enum_variant, reason = "generated from a oneof")]
pub mod v1 {
    tonic::include_proto!("drover.v1");
}

/// What the services say to each other.
pub mod internal {
    tonic::include_proto!("drover.internal.v1");
}

/// Every interface, with its comments, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
