//! What the tasks say of themselves, through `task.sh`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A task's times are rounded down to this.
pub const TICK: Duration = Duration::from_millis(10);

/// The time since boot, which is what a task reads too.
pub fn now() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap()
}

/// One process. It lived for at least as long as it says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub alloc: String,
    pub job: String,
    pub index: u32,
    pub node: String,
    /// In MiB.
    pub memory: u32,
    pub port: Option<u16>,
    /// Of the job's version.
    pub stamp: u64,
    pub started: Duration,
    /// `None` while it runs, and after SIGKILL.
    pub end: Option<(Duration, End)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Exit(u8),
    Signalled,
}

impl Run {
    pub fn ended(&self) -> Option<Duration> {
        self.end.map(|(at, _)| at)
    }

    pub fn ended_by(&self, how: End) -> Option<Duration> {
        self.end.filter(|&(_, end)| end == how).map(|(at, _)| at)
    }
}

pub struct Record {
    directory: PathBuf,
}

impl Record {
    pub fn create(parent: &Path) -> Self {
        let directory = parent.join("record");
        fs::create_dir(&directory).unwrap();
        // An exec task is nobody.
        fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
        for (name, text, mode) in [("task.sh", include_str!("task.sh"), 0o644), ("runs", "", 0o666)] {
            fs::write(directory.join(name), text).unwrap();
            fs::set_permissions(directory.join(name), Permissions::from_mode(mode)).unwrap();
        }
        Self { directory }
    }

    pub fn script(&self) -> PathBuf {
        self.directory.join("task.sh")
    }

    /// Oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        let text = fs::read_to_string(self.directory.join("runs"))?;
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            take(line, &mut runs).with_context(|| format!("a task noted {line:?}"))?;
        }
        runs.sort_by_key(|run| run.started);
        Ok(runs)
    }
}

fn take(line: &str, runs: &mut Vec<Run>) -> Result<()> {
    let [event, now, started, alloc, job, index, node, memory, port, stamp] = Vec::from_iter(line.split(' '))[..]
    else {
        bail!("it has not ten words");
    };
    let time = |text: &str| anyhow::Ok(TICK * text.replace('.', "").parse::<u32>()?);
    let started = time(started)?;
    if event == "start" {
        let (alloc, job, node) = (alloc.into(), job.into(), node.into());
        let (index, memory, stamp) = (index.parse()?, memory.parse()?, stamp.parse()?);
        let port = Some(port.parse::<u16>()?).filter(|&port| port > 0);
        runs.push(Run { alloc, job, index, node, memory, port, stamp, started, end: None });
        return Ok(());
    }
    let end = if event == "signal" { End::Signalled } else { End::Exit(event.parse()?) };
    // There is none if the signal came before the task had noted its start.
    if let Some(run) = runs.iter_mut().rfind(|run| run.alloc == alloc && run.started == started && run.end.is_none()) {
        run.end = Some((time(now)?, end));
    }
    Ok(())
}
