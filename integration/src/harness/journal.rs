//! The record that tasks keep of themselves, against which a test can hold what the cluster says.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::job::Job;
use super::wait::{until, until_ok};

/// Comes before every script. `stay` runs until [`Run::exit`], or for ten minutes if its test was killed.
const PROLOGUE: &str = r#"
PATH=/usr/bin:/bin
journal=$(dirname "$0")
stay() { sleep 600 & wait; exit 99; }
trap 'exit "$(cat "$journal/exit-$$")"' USR1
echo "$$ $(date +%s%N) $NOMAD_ALLOC_ID $NOMAD_ALLOC_INDEX $NOMAD_NAMESPACE $NOMAD_JOB_ID" >>"$journal/runs"
"#;

pub struct Journal {
    directory: TempDir,
    scripts: AtomicU32,
}

/// One process of a task, running or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub job: String,
    pub namespace: String,
    pub alloc: String,
    pub index: u32,
    /// Since the Unix epoch.
    pub started: Duration,
    pub pid: Pid,
    journal: PathBuf,
}

impl Default for Journal {
    fn default() -> Self {
        Self { directory: TempDir::with_prefix("drover-journal-").unwrap(), scripts: AtomicU32::new(0) }
    }
}

impl Journal {
    /// A service whose task notes its start, then runs the shell `script`, which may call `stay`.
    pub fn service(&self, id: &str, script: &str) -> Job {
        Job::new(id, "service", self.save(script))
    }

    /// As [`Journal::service`], for a batch job.
    pub fn batch(&self, id: &str, script: &str) -> Job {
        Job::new(id, "batch", self.save(script))
    }

    /// As [`Journal::service`], for a system job.
    pub fn system(&self, id: &str, script: &str) -> Job {
        Job::new(id, "system", self.save(script))
    }

    /// A file, so that nothing interpolates it.
    fn save(&self, script: &str) -> PathBuf {
        let path = self.directory.path().join(format!("{}.sh", self.scripts.fetch_add(1, Ordering::Relaxed)));
        fs::write(&path, format!("{PROLOGUE}{script}\n")).unwrap();
        path
    }

    /// Every process that any job has started, oldest first.
    pub fn all(&self) -> Vec<Run> {
        let text = fs::read_to_string(self.directory.path().join("runs")).unwrap_or_default();
        let whole_lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        whole_lines.map(|line| Run::parse(line, self.directory.path())).collect()
    }

    /// Every process that a job or its children have started, oldest first.
    pub fn runs(&self, job: &str) -> Vec<Run> {
        self.all().into_iter().filter(|run| run.job == job || run.job.starts_with(&format!("{job}/"))).collect()
    }

    /// Those that exist now, by index.
    pub fn live(&self, job: &str) -> Vec<Run> {
        let mut live: Vec<_> = self.runs(job).into_iter().filter(Run::is_alive).collect();
        live.sort_by_key(|run| run.index);
        live
    }

    /// Waits until the job has started `N` processes, and gives the first `N`.
    #[track_caller]
    pub fn until_started<const N: usize>(&self, job: &str) -> [Run; N] {
        until_ok(&format!("{N} starts of {job}"), || exactly(self.runs(job).into_iter().take(N).collect()))
    }

    /// Waits until exactly `N` processes of the job exist, and gives them by index.
    #[track_caller]
    pub fn until_live<const N: usize>(&self, job: &str) -> [Run; N] {
        until_ok(&format!("{N} live processes of {job}"), || exactly(self.live(job)))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        for run in self.all().into_iter().filter(Run::is_alive) {
            let _ = kill_process(run.pid, Signal::KILL);
        }
    }
}

fn exactly<const N: usize>(runs: Vec<Run>) -> Result<[Run; N], String> {
    runs.try_into().map_err(|runs| format!("last saw {runs:#?}"))
}

impl Run {
    fn parse(line: &str, journal: &Path) -> Self {
        let [pid, started, alloc, index, namespace, job] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
            panic!("a task noted {line:?}");
        };
        Self {
            job: job.to_owned(),
            namespace: namespace.to_owned(),
            alloc: alloc.to_owned(),
            index: index.parse().unwrap(),
            started: Duration::from_nanos(started.parse().unwrap()),
            pid: Pid::from_raw(pid.parse().unwrap()).unwrap(),
            journal: journal.to_owned(),
        }
    }

    pub fn is_alive(&self) -> bool {
        runs_from(self.pid, &self.journal)
    }

    /// Has a task that is in `stay` exit by itself, unknown to the cluster, and waits until it has.
    #[track_caller]
    pub fn exit(&self, code: u8) {
        assert!(self.is_alive(), "{self:?} was ended before its time");
        fs::write(self.journal.join(format!("exit-{}", self.pid)), code.to_string()).unwrap();
        kill_process(self.pid, Signal::USR1).unwrap();
        self.until_gone();
    }

    #[track_caller]
    pub fn until_gone(&self) {
        until(&format!("{self:?} to end"), || !self.is_alive());
    }
}

/// Whether a process names `path` in its arguments. One that has exited names nothing, reaped or not.
fn runs_from(pid: Pid, path: &Path) -> bool {
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    arguments.split(|&byte| byte == 0).any(|argument| argument.starts_with(path.as_os_str().as_bytes()))
}
