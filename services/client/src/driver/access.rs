//! What every driver offers for a task that runs: a command inside it, and what it uses.

use std::net::IpAddr;
use std::time::Duration;

use tokio::sync::mpsc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExecRequest {
    /// Never empty.
    pub command: Vec<String>,
    pub terminal: bool,
}

/// Dropping `output` kills the command.
pub struct ExecSession {
    pub input: mpsc::Sender<ExecInput>,
    pub output: mpsc::Receiver<ExecOutput>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExecInput {
    Stdin(Vec<u8>),
    CloseStdin,
    Resize { rows: u16, columns: u16 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExecOutput {
    /// With a terminal, all output is this.
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// After all the output. A signal counts as a shell counts it.
    Exited(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskAddress {
    pub ip: IpAddr,
    /// The job chose the network, so this is what `address_mode = "auto"` announces.
    pub preferred: bool,
}

/// Of a task's whole process tree. Times are totals since it started, so a rate takes two readings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub user_cpu: Duration,
    pub system_cpu: Duration,
    pub resident_bytes: u64,
    /// These are known only for a task that has a cgroup.
    pub cache_bytes: Option<u64>,
    pub swap_bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub throttled: Option<Duration>,
}
