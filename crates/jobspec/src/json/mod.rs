//! Nomad's JSON, to and from the tree.

mod outline;
mod read;
mod write;

pub(crate) use outline::Outline;
pub(crate) use read::{is_json, parse, read, read_block, read_file};
pub(crate) use write::{Absent, setting, write};
