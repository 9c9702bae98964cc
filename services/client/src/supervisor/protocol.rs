//! What a client tells a supervisor, which answers with observations. Each message is one line of JSON.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::fchown;
use std::path::PathBuf;

use drover_model::{Name, Span};
use serde::{Deserialize, Serialize};

use crate::logs::Rotation;
use crate::sys::User;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    /// Only as the first message of the first connection.
    Run {
        record: PathBuf,
        program: Box<Program>,
    },
    Stop(Stop),
    /// To be passed on, with no more meant by it.
    Signal(i32),
}

/// A process to run, with nothing left to decide.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub work_dir: PathBuf,
    pub user: Option<User>,
    pub default_kill_signal: i32,
    pub alloc_dir: PathBuf,
    pub task: Name,
    /// Without it, output is thrown away.
    pub rotation: Option<Rotation>,
    pub containment: Containment,
    /// The cores that it is kept to. With none, it may use any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cores: Vec<u16>,
}

impl Program {
    /// Gives a pipe or a terminal to the task's user. Only its owner can open it again by name, as `/dev/stdout`.
    pub(super) fn hand_over(&self, stream: impl AsFd) -> io::Result<()> {
        self.user.as_ref().map_or(Ok(()), |user| fchown(stream, Some(user.uid), None))
    }
}

/// What stands between a task and the machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Containment {
    /// Of the program, only its environment and its logs apply.
    Docker(Box<super::Container>),
    None,
    /// Nothing either, but it does not run quite as the client does.
    Adjusted(Box<super::Adjustments>),
    Isolated(Box<super::Isolation>),
}

/// The signal is sent once. A repeated stop can only bring the kill forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub signal: Option<i32>,
    pub timeout: Span,
}

pub(super) fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages are plain data, and the data directory is text");
    line.push(b'\n');
    line
}
