//! The client's side: starting supervisors, finding them again, and hearing from them.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_model::Timestamp;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{Semaphore, watch};

use super::launcher::Launcher;
use super::protocol::{Order, Program, Stop, line};
use super::record::Record;
use super::tree;
use crate::dir::Dir;
use crate::lifecycle::{AttemptId, End, Loss, Observation, StartError};

/// By this variable, a task's processes are found if their supervisor is killed.
const MARKER: &str = "DROVER_ATTEMPT";
const SOCKET_SUFFIX: &str = ".sock";
/// Each takes a thread, and they mostly wait for one file system's locks.
const MAX_CONCURRENT_STARTS: usize = 4;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What to do about an attempt of which there is no trace.
pub enum Intent {
    /// Start it. The function builds its directory and its program, and may block.
    Run(Box<dyn FnOnce() -> Result<Program, StartError> + Send>),
    Conclude(End),
}

enum Found {
    Supervisor(UnixStream),
    /// Processes that had lost their supervisor, and have just been killed.
    Orphans,
    Ended(End),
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
            path: data_dir.join("attempts"),
            dir: Dir::open(data_dir)?.make_child("attempts", 0o700)?,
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

    /// Follows an attempt to its end, and passes on what `stops` holds. `started` may be called more than once.
    pub async fn follow<F: Future>(
        self: Arc<Self>,
        attempt: AttemptId,
        mut intent: Intent,
        mut stops: watch::Receiver<Option<Stop>>,
        started: impl Fn(Timestamp) -> F,
    ) -> End {
        loop {
            let permit = self.starts.acquire().await;
            if matches!(intent, Intent::Run(_)) && stops.borrow().is_some() {
                intent = Intent::Conclude(End::Cancelled);
            }
            let this = self.clone();
            let finding = tokio::task::spawn_blocking(move || (this.find(attempt, &mut intent), intent));
            // It fails only as the runtime shuts down.
            let Ok((found, left)) = finding.await else { return std::future::pending().await };
            intent = left;
            drop(permit);
            match found {
                Ok(Found::Ended(end)) => return end,
                Ok(Found::Orphans) => {}
                // Whatever breaks a connection, the next look tells what became of the supervisor.
                Ok(Found::Supervisor(connection)) => match listen(connection, &mut stops, &started).await {
                    Ok(end) => return end,
                    Err(error) => tracing::debug!("lost the supervisor of attempt {attempt}: {error}"),
                },
                Err(error) => {
                    tracing::warn!("can't tell what became of attempt {attempt}, and will look again: {error}");
                    tokio::time::sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    /// Removes the files of an attempt whose end is stored.
    pub fn release(&self, attempt: AttemptId) -> io::Result<()> {
        self.dir.remove_file(&format!("{attempt}{SOCKET_SUFFIX}"))?;
        self.dir.remove_file(&attempt.to_string())
    }

    /// Finishes the releases that a crash cut short.
    pub fn release_all_but(&self, kept: impl Iterator<Item = AttemptId>) -> io::Result<()> {
        let kept: BTreeSet<_> = kept.map(|attempt| attempt.to_string()).collect();
        let mut names =
            self.dir.names()?.into_iter().filter(|name| !kept.contains(name.trim_end_matches(SOCKET_SUFFIX)));
        names.try_for_each(|name| self.dir.remove_file(&name))
    }

    fn find(&self, attempt: AttemptId, intent: &mut Intent) -> io::Result<Found> {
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
                Record { .. } => Found::Ended(End::Vanished(Loss::SupervisorKilled)),
            });
        }
        let failed = End::NotStarted(StartError::passing("its supervisor could not be started"));
        Ok(match std::mem::replace(intent, Intent::Conclude(failed)) {
            Intent::Conclude(end) => Found::Ended(end),
            Intent::Run(prepare) => self
                .start(attempt, prepare)
                .map_or_else(|error| Found::Ended(End::NotStarted(error)), Found::Supervisor),
        })
    }

    fn start(
        &self,
        attempt: AttemptId,
        prepare: impl FnOnce() -> Result<Program, StartError>,
    ) -> Result<UnixStream, StartError> {
        // The fork and the directories take about as long as each other, so they overlap.
        let launched = self.launch(attempt);
        let mut connection =
            launched.map_err(|error| StartError::passing(format!("can't start a supervisor: {error}")))?;
        let mut program = Box::new(prepare()?);
        program.env.insert(MARKER.into(), attempt.to_string());
        // From here on, only the record can say whether the task ran.
        let _ = connection.write_all(&line(&Order::Run { record: self.path.join(attempt.to_string()), program }));
        Ok(connection)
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

async fn listen<F: Future>(
    connection: UnixStream,
    stops: &mut watch::Receiver<Option<Stop>>,
    started: &impl Fn(Timestamp) -> F,
) -> io::Result<End> {
    connection.set_nonblocking(true)?;
    let mut lines = BufReader::with_capacity(512, tokio::net::UnixStream::from_std(connection)?).lines();
    stops.mark_changed();
    loop {
        tokio::select! {
            biased;
            text = lines.next_line() => match serde_json::from_str(&text?.ok_or(ErrorKind::UnexpectedEof)?) {
                Ok(Observation::Ended(end)) => return Ok(end),
                Ok(Observation::Started(at)) => drop(started(at).await),
                Err(error) => tracing::warn!("a supervisor said something that this version can't read: {error}"),
            },
            Ok(()) = stops.changed() => {
                let stop = *stops.borrow_and_update();
                if let Some(stop) = stop {
                    lines.get_mut().write_all(&line(&Order::Stop(stop))).await?;
                }
            }
        }
    }
}
