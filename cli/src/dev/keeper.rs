//! Keeps one child of `drover dev` running.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, getppid, kill_process, set_parent_process_death_signal};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::home::Home;
use super::layout::Member;
use crate::output::remark;

const RESTART_AFTER: Duration = Duration::from_secs(1);
/// How long a child may take over a clean stop.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// How much of the end of its log is searched for why a child ended.
const LAST_WORDS_BYTES: u64 = 8 << 10;
/// The last argument of a child. It is between `drover dev` and its children, and no flag for users.
const PARENT_FLAG: &str = "--dev-parent=";

/// In a child of `drover dev`, has the kernel kill this process when its parent ends, however that happens.
pub fn heed_parent(arguments: &mut Vec<OsString>) -> Result<()> {
    let parent = arguments.last().and_then(|last| last.to_str()?.strip_prefix(PARENT_FLAG)?.parse().ok());
    let Some(parent) = parent else { return Ok(()) };
    arguments.pop();
    set_parent_process_death_signal(Some(Signal::KILL))?;
    ensure!(getppid() == Pid::from_raw(parent), "the process that started this one has ended");
    Ok(())
}

pub struct Keeper<'a> {
    program: &'a Path,
    home: &'a Home,
    member: &'a Member,
    child: Child,
}

impl<'a> Keeper<'a> {
    pub fn start(program: &'a Path, home: &'a Home, member: &'a Member) -> Result<Self> {
        Ok(Self { program, home, member, child: spawn(program, home, member)? })
    }

    /// Starts the child again whenever it ends. Until the cluster `is_up`, one that fails by itself is an error.
    pub async fn keep(&mut self, is_up: &AtomicBool) -> Result<()> {
        let name = &self.member.name;
        loop {
            let status = self.child.wait().await?;
            if status.success() || was_told_to_end(status) {
                remark(format_args!("{name} ended ({status}); starting it again"));
            } else if is_up.load(Ordering::Relaxed) {
                remark(format_args!("{name} failed ({}); starting it again", self.last_words(status)));
            } else {
                bail!("{name} could not start: {}", self.last_words(status));
            }
            sleep(RESTART_AFTER).await;
            self.child = spawn(self.program, self.home, self.member)?;
        }
    }

    pub async fn stop(mut self) -> Result<()> {
        // A child has an ID only until it has been waited for, so this can't be another process's by now.
        if let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process(pid, Signal::TERM)?;
            kill_process(pid, Signal::CONT)?;
            if timeout(STOP_GRACE, self.child.wait()).await.is_err() {
                self.child.kill().await?;
            }
        }
        self.home.forget_pid(&self.member.name).with_context(|| format!("can't remove {}.pid", self.member.name))
    }

    /// The error that the child ended with, if it gave one.
    fn last_words(&self, status: ExitStatus) -> String {
        let (path, mut text) = (self.home.log(&self.member.name), Vec::new());
        // A log that can't be read leaves only the exit status to tell.
        let _ = File::open(&path).and_then(|mut log| {
            log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(LAST_WORDS_BYTES)))?;
            log.read_to_end(&mut text)
        });
        let text = String::from_utf8_lossy(&text);
        match text.lines().rev().find_map(|line| line.strip_prefix("error: ")).filter(|_| status.code() == Some(1)) {
            Some(error) => error.to_owned(),
            None => format!("{status}, after {:?}", text.lines().next_back().unwrap_or_default()),
        }
    }
}

fn was_told_to_end(status: ExitStatus) -> bool {
    [Signal::KILL, Signal::TERM, Signal::INT].iter().any(|signal| status.signal() == Some(signal.as_raw()))
}

fn spawn(program: &Path, home: &Home, member: &Member) -> Result<Child> {
    let start = || {
        let log = File::options().create(true).append(true).open(home.log(&member.name))?;
        let child = Command::new(program)
            .args(&member.arguments)
            .arg(format!("{PARENT_FLAG}{}", std::process::id()))
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            // Ctrl-C goes to `drover dev` alone, which would otherwise take its children's end for a crash.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        home.record_pid(&member.name, child.id().context("it has no process ID")?)?;
        anyhow::Ok(child)
    };
    start().with_context(|| format!("{} could not start", member.name))
}
