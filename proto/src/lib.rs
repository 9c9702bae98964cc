//! Drover's gRPC interfaces, generated from the .proto files beside this crate.

/// The public API.
#[allow(clippy::large_enum_variant, reason = "generated from a oneof")]
pub mod v1 {
    tonic::include_proto!("drover.v1");
}

pub use self::services::v1 as internal;

/// Nested as the package is, which is how its code finds the public messages.
mod services {
    /// What the services say to each other.
    pub mod v1 {
        tonic::include_proto!("drover.internal.v1");
    }
}

/// Every interface, with its comments, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The path of every method, in order.
pub const METHODS: &[&str] = include!(concat!(env!("OUT_DIR"), "/methods.rs"));
