//! The client's side: starting supervisors, finding them again, and hearing from them.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_model::Timestamp;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{Semaphore, mpsc, watch};

use super::launcher::Launcher;
use super::protocol::{Order, Program, Stop, line};
use super::record::Record;
use super::tree::{self, Process};
use crate::dir::Dir;
use crate::driver::{ExecRequest, ExecSession};
use crate::lifecycle::{AttemptId, End, Loss, Observation, StartError};

/// By this variable, a task's processes are found if their supervisor is killed.
const MARKER: &str = "DROVER_ATTEMPT";
const DIR: &str = "attempts";
const SOCKET_SUFFIX: &str = ".sock";
/// Each takes a thread, and they mostly wait for one file system's locks.
const MAX_CONCURRENT_STARTS: usize = 4;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What to do about an attempt of which there is no trace.
pub enum Intent {
    /// Start it, once this has made it ready.
    Run(BoxFuture<'static, Result<Program, StartError>>),
    Conclude(End),
}

/// What is to be passed on to an attempt's supervisor.
pub struct Orders {
    pub stop: watch::Receiver<Option<Stop>>,
    pub signals: mpsc::Receiver<i32>,
}

enum Found {
    Supervisor(UnixStream),
    /// Processes that had lost their supervisor, and have just been killed.
    Orphans,
    Ended(End),
    Nothing,
    /// A new supervisor, which waits for its program and exits if it gets none.
    Launched(UnixStream),
}

/// The supervisors of one data directory, whose lock the caller holds.
pub struct Supervisors {
    path: PathBuf,
    dir: Dir,
    boot: String,
    launcher: Mutex<Option<Launcher>>,
    /// The soft limit that the client was started with, which is the one that tasks get.
    open_files: u64,
    starts: Semaphore,
}

impl Supervisors {
    pub fn open(data_dir: &Path) -> io::Result<Arc<Self>> {
        // The client holds a socket for each task.
        let limit = rustix::process::getrlimit(Resource::Nofile);
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
        Ok(Arc::new(Self {
            path: data_dir.join(DIR),
            dir: Dir::open(data_dir)?.make_child(DIR, 0o700)?,
            boot: crate::fingerprint::boot_id()?,
            launcher: Mutex::default(),
            open_files: limit.current.unwrap_or(u64::MAX),
            starts: Semaphore::new(MAX_CONCURRENT_STARTS),
        }))
    }

    /// Spares the first task the wait for the launcher.
    pub fn warm_up(&self) -> io::Result<()> {
        *self.launcher.lock() = Some(Launcher::start(self.open_files)?);
        Ok(())
    }

    /// Follows an attempt to its end, and passes on its orders. `started` may be called more than once.
    pub async fn follow<F: Future>(
        self: Arc<Self>,
        attempt: AttemptId,
        mut intent: Intent,
        mut orders: Orders,
        started: impl Fn(Timestamp) -> F,
    ) -> End {
        loop {
            let permit = self.starts.acquire().await;
            if matches!(intent, Intent::Run(_)) && orders.stop.borrow().is_some() {
                intent = Intent::Conclude(End::Cancelled);
            }
            let (this, launch) = (self.clone(), matches!(intent, Intent::Run(_)));
            // It fails only as the runtime shuts down.
            let Ok(found) = tokio::task::spawn_blocking(move || this.find(attempt, launch)).await else {
                return std::future::pending().await;
            };
            drop(permit);
            let (connection, first) = match found {
                Ok(Found::Ended(end)) => return end,
                Ok(Found::Orphans) => continue,
                Ok(Found::Supervisor(connection)) => (connection, Vec::new()),
                Ok(found @ (Found::Nothing | Found::Launched(_))) => {
                    let failed = End::NotStarted(StartError::passing("its supervisor could not be started"));
                    match (found, std::mem::replace(&mut intent, Intent::Conclude(failed))) {
                        (Found::Launched(connection), Intent::Run(preparing)) => {
                            match self.run_order(attempt, preparing, &mut orders).await {
                                // From here on, only the record can say whether the task ran.
                                Ok(order) => (connection, line(&order)),
                                Err(end) => return end,
                            }
                        }
                        (_, Intent::Conclude(end)) => return end,
                        (_, Intent::Run(_)) => continue,
                    }
                }
                Err(error) => {
                    tracing::warn!("can't tell what became of attempt {attempt}, and will look again: {error}");
                    tokio::time::sleep(RETRY_AFTER).await;
                    continue;
                }
            };
            // Whatever breaks a connection, the next look tells what became of the supervisor.
            match listen(connection, first, &mut orders, &started).await {
                Ok(end) => return end,
                Err(error) => tracing::debug!("lost the supervisor of attempt {attempt}: {error}"),
            }
        }
    }

    /// What the attempt's supervisor spawned, if it has.
    pub fn process(&self, attempt: AttemptId) -> io::Result<Option<Process>> {
        Ok(Record::read(&self.path.join(attempt.to_string()))?.and_then(|record| record.task))
    }

    /// Has the attempt's supervisor run a command beside its task.
    pub async fn visit(&self, attempt: AttemptId, request: ExecRequest) -> anyhow::Result<ExecSession> {
        super::visitor::visit(&self.socket(attempt), request).await
    }

    /// Removes the files of an attempt whose end is stored.
    pub fn release(&self, attempt: AttemptId) -> io::Result<()> {
        self.dir.remove_file(&format!("{attempt}{SOCKET_SUFFIX}"))?;
        self.dir.remove_file(&attempt.to_string())
    }

    /// All that have files.
    pub fn attempts(&self) -> io::Result<BTreeSet<AttemptId>> {
        Ok(self.dir.names()?.iter().filter_map(|name| AttemptId::parse(name.trim_end_matches(SOCKET_SUFFIX))).collect())
    }

    /// Finishes the releases that a crash cut short.
    pub fn release_all_but(&self, kept: impl Iterator<Item = AttemptId>) -> io::Result<()> {
        let kept: BTreeSet<_> = kept.map(|attempt| attempt.to_string()).collect();
        let mut names =
            self.dir.names()?.into_iter().filter(|name| !kept.contains(name.trim_end_matches(SOCKET_SUFFIX)));
        names.try_for_each(|name| self.dir.remove_file(&name))
    }

    /// With `launch`, an attempt of which there is no trace gets a supervisor.
    fn find(&self, attempt: AttemptId, launch: bool) -> io::Result<Found> {
        match UnixStream::connect(self.socket(attempt)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {}
            connected => return connected.map(Found::Supervisor),
        }
        // No supervisor exists or is on its way, so the record is final.
        if let Some(record) = Record::read(&self.path.join(attempt.to_string()))? {
            return Ok(match record {
                Record { end: Some(end), .. } => Found::Ended(end),
                Record { boot: Some(boot), .. } if boot != self.boot => Found::Ended(End::Vanished(Loss::Reboot)),
                Record { task, .. } if tree::kill_orphans(task, &format!("{MARKER}={attempt}"))? => Found::Orphans,
                Record { container: Some(container), task, .. } => {
                    // Without its process to go by, only the engine can say that it no longer runs.
                    container.remove().or_else(|error| task.map(drop).ok_or(error))?;
                    Found::Ended(End::Vanished(Loss::SupervisorKilled))
                }
                Record { .. } => {
                    crate::cgroup::sweep();
                    Found::Ended(End::Vanished(Loss::SupervisorKilled))
                }
            });
        }
        if !launch {
            return Ok(Found::Nothing);
        }
        // It comes before the task is made ready, so that the fork overlaps the building of directories.
        let failed = |error| End::NotStarted(StartError::passing(format!("can't start a supervisor: {error}")));
        Ok(self.launch(attempt).map_or_else(|error| Found::Ended(failed(error)), Found::Launched))
    }

    async fn run_order(
        &self,
        attempt: AttemptId,
        preparing: BoxFuture<'static, Result<Program, StartError>>,
        orders: &mut Orders,
    ) -> Result<Order, End> {
        let mut program = tokio::select! {
            biased;
            Ok(_) = orders.stop.wait_for(Option::is_some) => return Err(End::Cancelled),
            prepared = preparing => Box::new(prepared.map_err(End::NotStarted)?),
        };
        program.env.insert(MARKER.into(), attempt.to_string());
        Ok(Order::Run { record: self.path.join(attempt.to_string()), program })
    }

    fn launch(&self, attempt: AttemptId) -> io::Result<UnixStream> {
        self.dir.remove_file(&format!("{attempt}{SOCKET_SUFFIX}"))?;
        let listener = UnixListener::bind(self.socket(attempt))?;
        let connection = UnixStream::connect(self.socket(attempt))?;
        let mut launcher = self.launcher.lock();
        if launcher.as_ref().is_none_or(|launcher| launcher.launch(&listener).is_err()) {
            launcher.insert(Launcher::start(self.open_files)?).launch(&listener)?;
        }
        Ok(connection)
    }

    /// A socket's address holds about a hundred bytes, which a data directory's own path could exceed.
    fn socket(&self, attempt: AttemptId) -> PathBuf {
        self.dir.path().join(format!("{attempt}{SOCKET_SUFFIX}"))
    }
}

/// Whether an attempt, by the text of its ID, is certainly over. Its socket is there from before it is made ready
/// until its end is stored.
pub fn is_forgotten(data_dir: &Path, attempt: &str) -> bool {
    matches!(data_dir.join(DIR).join(format!("{attempt}{SOCKET_SUFFIX}")).try_exists(), Ok(false))
}

async fn listen<F: Future>(
    connection: UnixStream,
    first: Vec<u8>,
    Orders { stop: stops, signals }: &mut Orders,
    started: &impl Fn(Timestamp) -> F,
) -> io::Result<End> {
    connection.set_nonblocking(true)?;
    let mut lines = BufReader::with_capacity(512, tokio::net::UnixStream::from_std(connection)?).lines();
    lines.get_mut().write_all(&first).await?;
    drop(first);
    stops.mark_changed();
    loop {
        tokio::select! {
            biased;
            text = lines.next_line() => match serde_json::from_str(&text?.ok_or(ErrorKind::UnexpectedEof)?) {
                Ok(Observation::Ended(end)) => return Ok(end),
                Ok(Observation::Started(at)) => drop(started(at).await),
                Err(error) => tracing::warn!("a supervisor said something that this version can't read: {error}"),
            },
            Some(signal) = signals.recv() => lines.get_mut().write_all(&line(&Order::Signal(signal))).await?,
            Ok(()) = stops.changed() => {
                let stop = *stops.borrow_and_update();
                if let Some(stop) = stop {
                    lines.get_mut().write_all(&line(&Order::Stop(stop))).await?;
                }
            }
        }
    }
}
