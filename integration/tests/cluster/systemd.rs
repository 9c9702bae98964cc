//! The units and sample settings of deploy/systemd. The test plays the part of systemd.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::Command;

use drover_integration::harness::{Journal, PATIENCE, Ports, Postgres, Process, Redis, needs, until, until_some};
use drover_serve::port;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::drover;

/// Cargo runs a test in its package's directory.
const INSTALL: &str = "../deploy/systemd/install";
const SERVICES: [&str; 6] = ["state", "broker", "scheduler", "gateway", "history", "client"];

/// A root of its own, in which every service is installed.
struct Machine {
    root: TempDir,
}

impl Machine {
    fn new() -> Option<Self> {
        needs::root().then(|| needs::program("systemd-sysusers"))??;
        let machine = Self { root: TempDir::new().unwrap() };
        let keys = machine.path("keys");
        drover().ok(&["tls", "init", &keys]);
        drover().ok(&["keyring", "add", &format!("{keys}/state/keyring")]);
        machine.install();
        Some(machine)
    }

    fn install(&self) {
        let mut install = Command::new(INSTALL);
        let output = install.arg(self.path("keys")).args(SERVICES).env("DESTDIR", self.root.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn path(&self, path: &str) -> String {
        self.root.path().join(path).display().to_string()
    }

    fn unit(&self, service: &str) -> String {
        self.path(&format!("etc/systemd/system/drover-{service}.service"))
    }

    fn settings(&self, service: &str) -> String {
        self.path(&format!("etc/drover/{service}/config.toml"))
    }

    fn reroot(&self, text: &str) -> String {
        ["etc/drover", "var/lib/drover"]
            .iter()
            .fold(text.to_owned(), |text, path| text.replace(&format!("/{path}"), &self.path(path)))
    }

    /// Runs the unit's `ExecStart`, with a socket for it to notify. `variables` override its settings.
    fn spawn(&self, service: &str, variables: &[(&str, &str)]) -> (Process, UnixDatagram) {
        let path = self.path("notify");
        let _ = fs::remove_file(&path);
        let socket = UnixDatagram::bind(&path).unwrap();
        let unit = self.reroot(&fs::read_to_string(self.unit(service)).unwrap());
        let line = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
        let drover =
            variables.iter().fold(drover().env("NOTIFY_SOCKET", path), |all, (name, value)| all.env(name, value));
        (drover.spawn(&line.split(' ').skip(1).collect::<Vec<_>>()), socket)
    }

    /// As `systemctl start` does, it returns once the service says that it is ready.
    fn start(&self, service: &str, variables: &[(&str, &str)]) -> Process {
        let (process, socket) = self.spawn(service, variables);
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut message = [0; 64];
        let length =
            socket.recv(&mut message).unwrap_or_else(|_| panic!("{service} is not ready:\n{}", process.output()));
        assert_eq!(&message[..length], b"READY=1\n");
        process
    }
}

fn edit(path: &str, change: impl FnOnce(&str) -> String) {
    fs::write(path, change(&fs::read_to_string(path).unwrap())).unwrap();
}

#[test]
fn systemd_accepts_the_units() {
    let (Some(analyzer), Some(machine)) = (needs::program("systemd-analyze"), Machine::new()) else { return };
    let analyze = |arguments: &[&str]| {
        let output = Command::new(&analyzer).args(arguments).output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{said}");
        said
    };
    let binary = PathBuf::from(drover().command(&[]).get_program());
    for service in SERVICES {
        let unit = machine.unit(service);
        edit(&unit, |text| text.replace("/usr/local/bin/drover", binary.to_str().unwrap()));
        // A line that it does not understand is only a warning.
        let warnings = analyze(&["verify", &unit]);
        assert!(!warnings.contains("drover"), "{warnings}");
        if service != "client" {
            // Out of 100. A unit without the sandbox is exposed by about 90.
            analyze(&["security", "--offline=true", "--threshold=20", &unit]);
        }
    }
    assert!(fs::read_to_string(machine.unit("client")).unwrap().contains("\nKillMode=process\n"));
}

#[test]
fn the_samples_make_a_cluster_whose_services_say_when_they_are_ready() {
    let (Some(machine), Some(postgres), Some(redis)) = (Machine::new(), Postgres::new(), Redis::new()) else { return };
    let ports = Ports::claim();
    let moved = |port: u16| ports.first() + (port - port::GATEWAY);
    // The samples' machines become loopback addresses.
    for service in SERVICES {
        edit(&machine.settings(service), |text| {
            let text = machine.reroot(text).replace("10.0.0.", "127.0.0.").replace("0.0.0.0", "127.0.0.1");
            (port::GATEWAY..=port::HISTORY)
                .fold(text, |text, port| text.replace(&format!(":{port}"), &format!(":{}", moved(port))))
        });
    }
    // An upgrade keeps those edits.
    machine.install();
    assert!(!fs::read_to_string(machine.settings("state")).unwrap().contains("10.0.0."));

    // The first replica is ready without the others.
    let _replicas = [1, 2, 3].map(|n| {
        let (name, listen) = (format!("state-{n}"), format!("127.0.0.{n}:{}", moved(port::STATE)));
        machine.start(
            "state",
            &[("DROVER_NAME", &name), ("DROVER_LISTEN", &listen), ("DROVER_DATA_DIR", &machine.path(&name))],
        )
    });
    let _others = [
        machine.start("broker", &[("DROVER_REDIS", &redis.url())]),
        machine.start("scheduler", &[]),
        machine.start("gateway", &[]),
        machine.start("history", &[("DROVER_DATABASE", &postgres.url())]),
    ];
    let raw_exec = [("DROVER_RAW_EXEC", "true")];
    let mut client = machine.start("client", &raw_exec);

    // One that can't open its data fails without having said that it is ready.
    let (mut second, socket) = machine.spawn("client", &[("DROVER_LISTEN", "127.0.0.1:0")]);
    second.finish().exited(1);
    socket.set_nonblocking(true).unwrap();
    assert!(socket.recv(&mut [0; 64]).is_err());

    let (token, secret) = (machine.path("token"), "3f1c9a52-7d04-4b6e-9c1a-5e8b2d7f6a10");
    fs::write(&token, secret).unwrap();
    let cli = drover().env("DROVER_ADDR", format!("https://127.0.0.1:{}", moved(port::GATEWAY)));
    let cli = cli.env("DROVER_CACERT", machine.path("keys/ca.pem"));
    until("the bootstrap", || cli.run(&["acl", "bootstrap", &token]).code == Some(0));
    let cli = cli.env("DROVER_TOKEN", secret);
    cli.ok(&["node", "token", "create", "-secret-file", &machine.path("keys/client/join-token")]);

    let journal = Journal::default();
    cli.clone().input(journal.batch("steady", "stay")).ok(&["job", "run", "-detach", "-"]);
    let [run] = journal.until_live("steady");
    let environment = fs::read(format!("/proc/{}/environ", run.pid)).unwrap();
    assert!(!String::from_utf8_lossy(&environment).contains("NOTIFY_SOCKET"));

    // With `KillMode=process`, this is all that a restart does.
    client.signal(Signal::TERM);
    client.finish().exited(0);
    let _client = machine.start("client", &raw_exec);
    assert!(run.is_alive());
    run.exit(0);
    let history =
        until_some("the job to be in history", || Some(cli.ok(&["history"])).filter(|all| all.contains("steady")));
    assert!(history.contains("succeeded"), "{history}");
    assert_eq!(journal.runs("steady").len(), 1);
}
