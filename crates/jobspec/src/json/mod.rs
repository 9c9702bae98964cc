//! Nomad's JSON, to and from the tree.

mod outline;
mod read;
mod write;

pub(crate) use read::{Reader, read_file};
pub(crate) use write::{Absent, setting, write};
