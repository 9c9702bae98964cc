//! The life of a supervisor whose task is a Docker container: it creates it, follows it to its end, and removes it.
//!
//! The engine may stop answering at any point. That is never taken for the container's end.

mod caller;
mod output;

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};
use std::pin::pin;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, ContainerState};
use bollard::query_parameters::{EventsOptions, KillContainerOptions};
use drover_model::Timestamp;
use drover_serve::now;
use futures_util::StreamExt;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::driver::docker::api::{self, explain};
use crate::driver::docker::scratch::Scratch;
use crate::driver::docker::streams::{self, Output};
use crate::lifecycle::{End, Exit, StartError, Status};
use crate::supervisor::protocol::{Order, Program};
use crate::supervisor::record::Claim;
use crate::supervisor::tree::Process;
use caller::Caller;
use output::Logs;

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// For the engine to do something small.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long an engine that is down has to come back and say how a container ended, once its process is gone.
const VERDICT_PATIENCE: Duration = Duration::from_secs(30);
const BAD_REQUEST: u16 = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub socket: String,
    pub name: String,
    pub body: ContainerCreateBody,
    /// The image's, as it writes it.
    pub stop_signal: Option<String>,
    pub scratch: Scratch,
}

/// bollard's types don't say so, but have no floating point in them.
impl Eq for Container {}

/// What the record says of a container, so that a client can remove it if its supervisor is killed.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Remains {
    socket: String,
    id: String,
}

impl Remains {
    /// It blocks.
    pub fn remove(&self) -> io::Result<()> {
        let removed = crate::threads::block_on(async { api::remove(&api::connect(&self.socket)?, &self.id).await })?;
        removed.map_err(|error| io::Error::other(format!("can't remove its container: {}", explain(&error))))
    }
}

// Inlined, its state would dirty the stack of every other supervisor.
#[inline(never)]
pub(super) fn supervise(
    program: &Program,
    container: &Container,
    claim: &mut Claim,
    listener: &UnixListener,
    connection: &mut Option<BufReader<UnixStream>>,
) -> io::Result<End> {
    crate::threads::block_on(async {
        let mut caller = Caller::new(listener, connection.take())?;
        let end = run(program, container, claim, &mut caller).await;
        *connection = caller.into_connection();
        Ok(end)
    })?
}

async fn run(program: &Program, container: &Container, claim: &mut Claim, caller: &mut Caller) -> End {
    let end = match Task::create(program, container).await {
        Ok((task, mut logs)) => {
            let end = match task.start(claim).await {
                Ok(output) => End::Exited(task.watch(output, &mut logs, claim, caller).await),
                Err(error) => End::NotStarted(error),
            };
            // Before the engine's copy goes. The caller sees to it if either of these fails, and so does the client.
            let _ = claim.ended(&end);
            let _ = timeout(VERDICT_PATIENCE, api::remove(&task.docker, &task.id)).await;
            end
        }
        Err(error) => End::NotStarted(error),
    };
    let _ = container.scratch.remove();
    end
}

struct Task<'a> {
    docker: Docker,
    container: &'a Container,
    id: String,
    default_kill_signal: i32,
    /// Its first process, if that can be seen from here. With it, a task can be stopped while the engine is down.
    process: Cell<Option<Process>>,
    signalled_at: Cell<Option<Timestamp>>,
}

impl<'a> Task<'a> {
    async fn create(program: &Program, container: &'a Container) -> Result<(Self, Logs), StartError> {
        let logs = Logs::open(program)
            .map_err(|error| StartError::passing(format!("can't open the task's log: {error}")).in_setup())?;
        let failed = |error| StartError {
            permanent: api::status(&error) == Some(BAD_REQUEST),
            ..StartError::passing(format!("can't create the container: {}", explain(&error)))
        };
        // The engine would quote the value in refusing it, and it may be a secret.
        if let Some((name, _)) = program.env.iter().find(|(_, value)| value.contains('\0')) {
            return Err(StartError::permanent(format!("the variable {name} has a NUL character")));
        }
        let env = Some(program.env.iter().map(|(name, value)| format!("{name}={value}")).collect());
        let docker = api::connect(&container.socket).map_err(failed)?;
        let id = api::create(&docker, &container.name, &ContainerCreateBody { env, ..container.body.clone() })
            .await
            .map_err(failed)?;
        let (default_kill_signal, process, signalled_at) =
            (program.default_kill_signal, Cell::default(), Cell::default());
        Ok((Self { docker, container, id, default_kill_signal, process, signalled_at }, logs))
    }

    async fn start(&self, claim: &mut Claim) -> Result<Output, StartError> {
        let failed = |why| StartError::passing(format!("can't start the container: {why}"));
        let remains = Remains { socket: self.container.socket.clone(), id: self.id.clone() };
        claim.created(remains).map_err(|error| failed(error.to_string()))?;
        // First, so that nothing that it writes is missed.
        let output = self.attach().await.map_err(|error| failed(explain(&error)))?;
        let Err(error) = self.docker.start_container(&self.id, None).await else { return Ok(output) };
        // With no answer it may have started, and it must not run beside the next attempt.
        while api::status(&error).is_none() && api::remove(&self.docker, &self.id).await.is_err() {
            sleep(RETRY_AFTER).await;
        }
        Err(failed(explain(&error)))
    }

    async fn attach(&self) -> Result<Output, Error> {
        streams::attach(&self.container.socket, &self.id, self.container.body.tty == Some(true)).await
    }

    /// `None` if somebody has removed it.
    async fn state(&self) -> Result<Option<ContainerState>, Error> {
        Ok(api::found(self.docker.inspect_container(&self.id, None).await)?.and_then(|found| found.state))
    }

    async fn watch(&self, output: Output, logs: &mut Logs, claim: &mut Claim, caller: &mut Caller) -> Exit {
        let started_at = now();
        caller.started(started_at).await;
        let pid = self.state().await.ok().and_then(|state| api::host_pid(&self.id, state?.pid?));
        self.process.set(pid.and_then(Process::read));
        // This only helps to end the task if the supervisor is killed, so it can be done without.
        let _ = self.process.get().map(|process| claim.spawned(process));

        let (state, exited_at) = tokio::select! {
            biased;
            never = self.obey(caller) => match never {},
            ended = self.follow(output, logs) => ended,
        };
        let status = state.exit_code.map_or(Status::Signal(Signal::KILL.as_raw()), |code| Status::Code(code as i32));
        let out_of_memory = state.oom_killed == Some(true) || self.had_oom_event().await;
        Exit { started_at, signalled_at: self.signalled_at.get(), exited_at, status, out_of_memory }
    }

    /// Returns once the container has ended and its output is written. The state is empty if nobody knows it.
    async fn follow(&self, output: Output, logs: &mut Logs) -> (ContainerState, Timestamp) {
        let (mut output, mut gone_since) = (Some(output), None);
        loop {
            let code = logs.pump_until(&mut output, api::wait(&self.docker, &self.id)).await;
            let exited_at = now();
            match logs.pump_until(&mut output, self.state()).await {
                Ok(Some(state)) if state.running == Some(true) => {}
                Err(_) if code.is_none() => {
                    let is_gone = self.process.get().is_some_and(|process| !process.is_alive());
                    if is_gone && gone_since.get_or_insert_with(Instant::now).elapsed() >= VERDICT_PATIENCE {
                        return (ContainerState::default(), exited_at);
                    }
                }
                state => {
                    logs.drain(output).await;
                    let state =
                        state.ok().flatten().unwrap_or(ContainerState { exit_code: code, ..Default::default() });
                    return (state, exited_at);
                }
            }
            logs.pump_until(&mut output, sleep(RETRY_AFTER)).await;
            if output.is_none() {
                output = self.attach().await.ok();
            }
        }
    }

    /// The engine's flag stays unset if it hears of the exit first, but it still lists the event.
    async fn had_oom_event(&self) -> bool {
        let filters = [("container".into(), vec![self.id.clone()]), ("event".into(), vec!["oom".into()])];
        let until = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let until = Some(format!("{}.{:09}", until.as_secs(), until.subsec_nanos()));
        let mut events = pin!(self.docker.events(Some(EventsOptions {
            since: Some("1".into()),
            until,
            filters: Some(filters.into())
        })));
        matches!(timeout(PATIENCE, events.next()).await, Ok(Some(Ok(_))))
    }

    async fn obey(&self, caller: &mut Caller) -> Infallible {
        let (mut stopping, mut kill_at) = (false, None::<Instant>);
        loop {
            let order = tokio::select! {
                order = caller.order() => order,
                () = sleep_until(kill_at.unwrap_or_else(Instant::now)), if kill_at.is_some() => {
                    self.stop_with(&Signal::KILL.as_raw().to_string()).await;
                    kill_at = Some(Instant::now() + RETRY_AFTER);
                    continue;
                }
            };
            match order {
                Order::Stop(stop) => {
                    kill_at = kill_at.into_iter().chain(Instant::now().checked_add(stop.timeout.into())).min();
                    if !std::mem::replace(&mut stopping, true) {
                        let named = stop.signal.map(|number| number.to_string()).or(self.container.stop_signal.clone());
                        self.stop_with(&named.unwrap_or_else(|| self.default_kill_signal.to_string())).await;
                    }
                }
                Order::Signal(number) => drop(self.signal(&number.to_string()).await),
                Order::Run { .. } => {}
            }
        }
    }

    /// A container that had already ended keeps its own result.
    async fn stop_with(&self, signal: &str) {
        // Set first, since the end may be heard before the answer to this is.
        let earlier = self.signalled_at.get();
        self.signalled_at.set(earlier.or(Some(now())));
        if !self.signal(signal).await {
            self.signalled_at.set(earlier);
        }
    }

    /// By name or by number. Returns false if the container is known to have ended.
    async fn signal(&self, signal: &str) -> bool {
        let sending = self.docker.kill_container(&self.id, Some(KillContainerOptions { signal: signal.into() }));
        match timeout(PATIENCE, sending).await {
            Ok(Ok(())) => true,
            Ok(Err(error)) if api::is_conflict(&error) || api::is_missing(&error) => false,
            _ => {
                let signal = signal.parse().ok().or(crate::signals::number(signal)).and_then(Signal::from_named_raw);
                self.process.get().zip(signal).is_none_or(|(process, signal)| process.signal(signal).is_some())
            }
        }
    }
}
