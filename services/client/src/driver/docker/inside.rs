//! Reaching into a container that runs: a command, and what it uses.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bollard::Docker;
use bollard::errors::Error;
use bollard::models::{ContainerStatsResponse, ExecConfig};
use bollard::query_parameters::{ResizeExecOptions, StatsOptions};
use futures_util::{StreamExt, TryStreamExt};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::api::{self, explain};
use super::streams::{self, Chunk, Input, Output};
use crate::driver::{ExecInput, ExecOutput, ExecRequest, ExecSession, TaskAddress, Usage};

/// Chunks on their way in each direction.
const QUEUE: usize = 8;
/// The engine has no call that waits for a command, and may close its output a moment before it knows its status.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The engine always has keys that detach a terminal, and holds back the first until it sees the next. Its own begin
/// with Ctrl-P, which shells use.
const DETACH_KEYS: &str = "ctrl-@,ctrl-_,ctrl-^,ctrl-],ctrl-_,ctrl-^";

pub(super) async fn exec(socket: &str, container: &str, request: ExecRequest) -> Result<ExecSession> {
    let docker = api::connect(socket).map_err(refused)?;
    let config = ExecConfig {
        cmd: Some(request.command),
        tty: Some(request.terminal),
        detach_keys: Some(DETACH_KEYS.into()),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        ..Default::default()
    };
    let id = docker.create_exec(container, config).await.map_err(refused)?.id;
    let (chunks, stdin) = streams::start_exec(socket, &id, request.terminal).await.map_err(refused)?;
    let ((input, inputs), (outputs, output)) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
    let command = Command { docker, id, terminal: request.terminal };
    tokio::spawn(async move {
        let ended = tokio::select! {
            ended = command.relay(chunks, &outputs) => ended.is_some(),
            () = outputs.closed() => false,
            () = command.feed(inputs, stdin) => false,
        };
        if !ended {
            command.kill().await;
        }
    });
    Ok(ExecSession { input, output })
}

struct Command {
    docker: Docker,
    id: String,
    terminal: bool,
}

impl Command {
    /// `None` if the command was not seen to end.
    async fn relay(&self, mut chunks: Output, to: &mpsc::Sender<ExecOutput>) -> Option<()> {
        while let Some(chunk) = chunks.next().await {
            let output = match chunk {
                Chunk::Stdout(bytes) => ExecOutput::Stdout(bytes),
                Chunk::Stderr(bytes) => ExecOutput::Stderr(bytes),
            };
            to.send(output).await.ok()?;
        }
        let mut pause = FIRST_PAUSE;
        loop {
            let code = match api::found(self.docker.inspect_exec(&self.id).await).ok()? {
                Some(state) => state.exit_code.filter(|_| state.running != Some(true)),
                // It went with its container.
                None => Some(api::KILLED),
            };
            if let Some(code) = code {
                return to.send(ExecOutput::Exited(code as i32)).await.ok();
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// It never returns. A command may stop reading, or end, while input is still on its way, so errors mean nothing.
    async fn feed(&self, mut inputs: mpsc::Receiver<ExecInput>, mut stdin: Input) {
        loop {
            match inputs.recv().await {
                Some(ExecInput::Stdin(bytes)) => drop(stdin.write_all(&bytes).await),
                Some(ExecInput::Resize { rows, columns }) => {
                    let _ = self
                        .docker
                        .resize_exec(&self.id, ResizeExecOptions { h: rows.into(), w: columns.into() })
                        .await;
                }
                // Closing a terminal's input would have the engine close its output too.
                Some(ExecInput::CloseStdin) if self.terminal => drop(stdin.write_all(b"\x04").await),
                Some(ExecInput::CloseStdin) => drop(stdin.shutdown().await),
                None => break,
            }
        }
        if !self.terminal {
            let _ = stdin.shutdown().await;
        }
        std::future::pending().await
    }

    /// The engine has no call for this either. The command leads a process group, which root can signal.
    async fn kill(&self) {
        let mut pause = FIRST_PAUSE;
        while let Ok(state) = self.docker.inspect_exec(&self.id).await
            && state.exit_code.is_none()
        {
            if let (Some(container), Some(pid @ 1..)) = (state.container_id, state.pid) {
                if let Some(leader) = api::host_pid(&container, pid).and_then(Pid::from_raw) {
                    let _ = kill_process_group(leader, Signal::KILL);
                }
                return;
            }
            // It is still being started.
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

/// A container that is in the host's network, or in another container's, has none.
pub(super) async fn address(docker: &Docker, container: &str) -> Result<Option<TaskAddress>> {
    let found = docker.inspect_container(container, None).await.map_err(|error| anyhow!(explain(&error)))?;
    let networks = found.network_settings.and_then(|settings| settings.networks).into_iter().flatten();
    let addresses = networks.filter_map(|(name, endpoint)| {
        let ip = [endpoint.ip_address, endpoint.global_ipv6_address].into_iter().find_map(|ip| ip?.parse().ok())?;
        Some(TaskAddress { ip, preferred: name != "bridge" })
    });
    Ok(addresses.max_by_key(|address| (address.preferred, address.ip)))
}

pub(super) async fn usage(docker: &Docker, container: &str) -> Result<Usage> {
    let mut readings = pin!(docker.stats(container, Some(StatsOptions { stream: false, one_shot: true })));
    readings.try_next().await.map_err(refused)?.and_then(read).context("Docker has no figures for the container")
}

fn read(stats: ContainerStatsResponse) -> Option<Usage> {
    let (cpu, memory) = (stats.cpu_stats?, stats.memory_stats?);
    let (times, counters) = (cpu.cpu_usage?, memory.stats?);
    // cgroup v1's name, then v2's.
    let counter = |names: &[&str]| names.iter().find_map(|&name| counters.get(name).copied());
    Some(Usage {
        user_cpu: Duration::from_nanos(times.usage_in_usermode.unwrap_or(0)),
        system_cpu: Duration::from_nanos(times.usage_in_kernelmode.unwrap_or(0)),
        resident_bytes: counter(&["total_rss", "anon"])?,
        cache_bytes: counter(&["total_cache", "file"]),
        swap_bytes: counter(&["total_swap"]),
        peak_bytes: memory.max_usage,
        throttled: cpu.throttling_data.and_then(|data| data.throttled_time).map(Duration::from_nanos),
    })
}

fn refused(error: Error) -> anyhow::Error {
    anyhow!("Docker: {}", explain(&error))
}
