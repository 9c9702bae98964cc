//! A Postgres and a Redis of a test's own, and the faults that it can do to them.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::needs;
use super::ports::Port;
use super::wait::until;

/// Debian keeps the server's programs off `PATH`, in a directory for each version.
const DEBIAN_POSTGRES: &str = "/usr/lib/postgresql";
/// Postgres refuses to run as root.
const NOBODY: u32 = 65_534;

/// A server's process, which can be ended and started again on the same port and files.
struct Server {
    command: Command,
    child: Option<Child>,
    /// What ends it at once, with any children.
    crash: Signal,
    home: TempDir,
}

impl Server {
    fn start(&mut self, mut answers: impl FnMut() -> bool) {
        let log = self.home.path().join("log");
        until("the server to answer", || {
            // The children of a Postgres that crashed can keep the next from starting for a moment.
            if self.child.as_mut().is_none_or(|child| child.try_wait().unwrap().is_some()) {
                let log = File::options().create(true).append(true).open(&log).unwrap();
                self.child = Some(self.command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
            }
            answers()
        });
    }

    fn end(&mut self, signal: Signal) {
        if let Some(mut child) = self.child.take() {
            let _ = kill_process(Pid::from_child(&child), signal);
            let _ = child.wait();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.end(self.crash);
        if std::thread::panicking() {
            let log = fs::read_to_string(self.home.path().join("log")).unwrap_or_default();
            eprintln!(
                "---- {:?}\n{}",
                self.command.get_program(),
                &log[log.floor_char_boundary(log.len().saturating_sub(4096))..]
            );
        }
    }
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

pub struct Postgres {
    server: Server,
    programs: PathBuf,
    ip: Ipv4Addr,
    port: Port,
}

impl Postgres {
    pub const PASSWORD: &str = "postgres-password";

    /// `None`, after a loud notice, if it is not installed.
    pub fn new() -> Option<Self> {
        Self::at(Ipv4Addr::LOCALHOST)
    }

    /// For a network namespace of the test's own.
    pub fn at(ip: Ipv4Addr) -> Option<Self> {
        let versions = fs::read_dir(DEBIAN_POSTGRES).into_iter().flatten().flatten();
        let debians = versions.map(|version| version.path().join("bin/initdb")).filter(|path| path.exists()).max();
        let programs = debians.or_else(|| needs::program("initdb"))?.parent()?.to_owned();
        let (home, port) = (TempDir::with_prefix("drover-postgres-").unwrap(), Port::claim());
        let (data, password) = (home.path().join("data"), home.path().join("password"));
        fs::write(&password, Self::PASSWORD).unwrap();
        let unprivileged = |program: &str| {
            let mut command = Command::new(programs.join(program));
            if geteuid().is_root() {
                std::os::unix::fs::chown(home.path(), Some(NOBODY), Some(NOBODY)).unwrap();
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(home.path()).arg("-D").arg(&data);
            command
        };
        let mut setup = unprivileged("initdb");
        setup.args(["--no-sync", "--username=drover", "--auth=password", "--encoding=UTF8", "--no-locale", "--pwfile"]);
        printed(setup.arg(&password).output().unwrap());
        fs::write(data.join("pg_hba.conf"), "host all all all password\n").unwrap();

        // A test crashes the server and not the machine, so what the kernel has is safe.
        let mut command = unprivileged("postgres");
        command.args(["-F", "-h", &ip.to_string(), "-k", "", "-p", &port.number.to_string()]);
        let mut postgres =
            Self { server: Server { command, child: None, crash: Signal::QUIT, home }, programs, ip, port };
        postgres.start();
        Some(postgres)
    }

    pub fn url(&self) -> String {
        format!("postgres://drover:{}@{}:{}/postgres", Self::PASSWORD, self.ip, self.port.number)
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// Returns once it takes queries.
    pub fn start(&mut self) {
        let mut probe = self.client("SELECT 1");
        self.server.start(|| probe.output().unwrap().status.success());
    }

    /// An orderly shutdown.
    pub fn stop(&mut self) {
        self.server.end(Signal::INT);
    }

    /// A crash: the next start has to recover.
    pub fn kill(&mut self) {
        self.server.end(self.server.crash);
    }

    /// A line for each row, with `|` between columns.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        printed(self.client(sql).output().unwrap())
    }

    fn client(&self, sql: &str) -> Command {
        let mut command = Command::new(self.programs.join("psql"));
        command.args(["--no-psqlrc", "--no-align", "--tuples-only", "--command", sql, &self.url()]);
        command
    }
}

/// It saves nothing, unless it is told to with `SAVE`.
pub struct Redis {
    server: Server,
    client: PathBuf,
    ip: Ipv4Addr,
    port: Port,
}

impl Redis {
    pub const PASSWORD: &str = "redis-password";

    /// `None`, after a loud notice, if it is not installed.
    pub fn new() -> Option<Self> {
        Self::at(Ipv4Addr::LOCALHOST)
    }

    /// For a network namespace of the test's own.
    pub fn at(ip: Ipv4Addr) -> Option<Self> {
        let (mut command, client) = (Command::new(needs::program("redis-server")?), needs::program("redis-cli")?);
        let (home, port) = (TempDir::with_prefix("drover-redis-").unwrap(), Port::claim());
        command.current_dir(home.path()).args(["--bind", &ip.to_string(), "--port", &port.number.to_string()]);
        command.args(["--save", "", "--requirepass", Self::PASSWORD]);
        let mut redis = Self { server: Server { command, child: None, crash: Signal::KILL, home }, client, ip, port };
        redis.start();
        Some(redis)
    }

    pub fn url(&self) -> String {
        format!("redis://:{}@{}:{}", Self::PASSWORD, self.ip, self.port.number)
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// Returns once it takes commands.
    pub fn start(&mut self) {
        let mut probe = self.client(&["PING"]);
        self.server.start(|| probe.output().unwrap().stdout == b"PONG\n");
    }

    pub fn stop(&mut self) {
        self.server.end(Signal::TERM);
    }

    pub fn kill(&mut self) {
        self.server.end(self.server.crash);
    }

    /// It forgets its keys and its scripts.
    #[track_caller]
    pub fn flush(&self) {
        assert_eq!([self.call(&["FLUSHALL"]), self.call(&["SCRIPT", "FLUSH"])], ["OK", "OK"]);
    }

    #[track_caller]
    pub fn call(&self, words: &[&str]) -> String {
        printed(self.client(words).output().unwrap())
    }

    fn client(&self, words: &[&str]) -> Command {
        let mut command = Command::new(&self.client);
        command.env("REDISCLI_AUTH", Self::PASSWORD).args(["-h", &self.ip.to_string()]);
        command.args(["-p", &self.port.number.to_string()]).args(words);
        command
    }
}
