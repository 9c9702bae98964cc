//! The docker driver's options, as types.
//!
//! They are read twice by the same code: when a job is submitted, and on the node once `${...}` has been filled in.

mod capability;
mod image;
mod mounts;
mod options;
mod read;
#[cfg(test)]
mod tests;

pub use capability::Capability;
pub use image::Image;
pub use mounts::{Device, Mount, MountSource, Propagation, Relabel, VolumeOptions};
pub use options::{Auth, Logging, Options, Ulimit};
pub use read::Fault;
