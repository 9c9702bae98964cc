//! Running the `drover` binary.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::wait::{poll, until_ok};

/// The binary under test, and the environment that it is run in.
#[derive(Clone)]
pub struct Drover {
    binary: PathBuf,
    environment: Vec<(String, String)>,
    input: String,
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A command that may still be running. It is ended with this value.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Drover {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), environment: Vec::new(), input: String::new() }
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.push((name.to_owned(), value.to_string()));
        self
    }

    /// What commands read on standard input.
    #[must_use]
    pub fn input(mut self, text: impl ToString) -> Self {
        self.input = text.to_string();
        self
    }

    /// A command that sees none of the settings of whoever runs the tests.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        for (name, _) in env::vars_os() {
            if ["DROVER_", "NOMAD_"].iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        command.args(arguments).envs(self.environment.iter().cloned());
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(self.input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let mut command = self.command(arguments);
        command.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Process { name: format!("`drover {}`", arguments.join(" ")), child: command.spawn().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.spawn(arguments).finish()
    }

    /// Runs a command that must succeed, and gives its output.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        self.run(arguments).exited(0).stdout
    }
}

impl Outcome {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "the exit code, after:\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Checks that either stream has `text`.
    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        let (stdout, stderr) = (&self.stdout, &self.stderr);
        assert!(stdout.contains(text) || stderr.contains(text), "{text:?} is not in:\n{stdout}{stderr}");
        self
    }

    /// Checks for exit code 1 and a single line, on standard error, that has `text`.
    #[track_caller]
    pub fn refused(self, text: &str) {
        let outcome = self.exited(1).said(text);
        assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().count()), ("", 1), "{outcome:?}");
    }
}

impl Process {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill_process(self.pid(), signal).unwrap();
        }
    }

    /// What it has written so far, to both streams.
    pub fn output(&self) -> String {
        contents(&self.stdout) + &contents(&self.stderr)
    }

    /// Waits until it has written `text`.
    #[track_caller]
    pub fn until_said(&mut self, text: &str) {
        until_ok(&format!("{} to say {text:?}", self.name), || {
            let (running, output) = (self.is_running(), self.output());
            assert!(running || output.contains(text), "{} ended without saying {text:?}:\n{output}", self.name);
            if output.contains(text) { Ok(()) } else { Err(format!("it said:\n{output}")) }
        });
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn finish(&mut self) -> Outcome {
        let status = until_ok(&format!("{} to end", self.name), || {
            self.child.try_wait().unwrap().ok_or_else(|| format!("it said:\n{}", self.output()))
        });
        Outcome { code: status.code(), stdout: contents(&self.stdout), stderr: contents(&self.stderr) }
    }

    /// Asks it to end, and makes it if it won't.
    pub(super) fn end(&mut self) {
        self.signal(Signal::TERM);
        if poll(|| if self.is_running() { Err(()) } else { Ok(()) }).is_err() {
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// For a program that is built to abort on a panic, and so drops nothing. Data and logs stay, to be looked at.
pub fn end_processes_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        if cfg!(panic = "abort") {
            let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
            let children = String::from_iter(threads.flat_map(|it| fs::read_to_string(it.path().join("children"))));
            let pids = children.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?));
            pids.for_each(|pid| _ = kill_process(pid, Signal::TERM));
        }
    }));
}

fn contents(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
