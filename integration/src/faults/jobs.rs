//! The jobs of a fault run. Each kind leans on a promise, and a job's name says which kind it is.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::site::NODE_MEMORY;

pub const GROUP: &str = "work";
pub const RESTARTS: usize = 2;
pub const RESTART_DELAY: Duration = Duration::from_secs(1);
/// For [`Kind::Crash`]. The others may be rescheduled without end.
pub const RESCHEDULES: usize = 1;
pub const RESCHEDULE_DELAY: Duration = Duration::from_secs(5);
pub const MAX_CONCURRENT: usize = 2;
/// No run is long enough for an allowance to be renewed, or for a drain to give up waiting.
const NEVER: &str = "1000h";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A service that every caller updates and scales.
    Web,
    /// A service that only drains and faults may disturb.
    Steady,
    /// A service that one caller scales.
    Elastic,
    /// `replace = false`.
    Single,
    /// `stop_on_client_after`.
    Fenced,
    /// `lost_after`.
    Patient,
    /// A service in a container.
    Boxed,
    /// A service that fits on no node.
    Giant,
    /// A system job, with a cgroup and a mount.
    Everywhere,
    /// Periodic, with `prohibit_overlap`, and longer than its period.
    Tick,
    /// Parameterized, with `max_concurrent`.
    Queue,
    Plain,
    /// It always fails.
    Crash,
    /// It needs more memory than the fleet has at once.
    Bulky,
    /// It needs one port more often than there are nodes.
    Port,
    Isolated,
    Container,
}

use Kind::*;

impl Kind {
    /// There is one job of each, for the whole run.
    pub const STANDING: [Self; 10] = [Steady, Elastic, Single, Fenced, Patient, Boxed, Giant, Everywhere, Tick, Queue];
    /// Callers submit these as they go.
    pub const ERRANDS: [Self; 6] = [Plain, Crash, Bulky, Port, Isolated, Container];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn of(job: &str) -> Self {
        let name = job.split(['-', '/']).next().unwrap_or_default();
        let mut all = Self::STANDING.into_iter().chain(Self::ERRANDS).chain([Web]);
        all.find(|kind| kind.name() == name).unwrap_or_else(|| panic!("nobody submitted {job}"))
    }

    pub fn is_batch(self) -> bool {
        matches!(self, Tick | Queue) || Self::ERRANDS.contains(&self)
    }

    pub fn is_docker(self) -> bool {
        matches!(self, Boxed | Container)
    }

    /// As it is first submitted.
    pub fn count(self) -> u32 {
        match self {
            Bulky => 9,
            Port => 5,
            Steady => 4,
            Web | Elastic | Single | Fenced | Patient | Plain => 2,
            Boxed | Giant | Everywhere | Tick | Queue | Crash | Isolated | Container => 1,
        }
    }
}

pub struct Jobs {
    pub script: PathBuf,
    pub image: String,
    /// After this a service's task exits, in case the harness was killed.
    pub lifetime: Duration,
}

impl Jobs {
    /// A body for Nomad's API.
    pub fn body(&self, id: &str, count: u32, stamp: u64) -> Value {
        let kind = Kind::of(id);
        let mut job = json!({
            "ID": id,
            "Type": if kind.is_batch() { "batch" } else if kind == Everywhere { "system" } else { "service" },
            "TaskGroups": [group(kind, count, self.task(kind, stamp))],
        });
        match kind {
            Tick => job["Periodic"] = json!({ "Spec": "*/4 * * * * * *", "ProhibitOverlap": true }),
            Queue => job["ParameterizedJob"] = json!({ "MetaRequired": ["ticket"], "MaxConcurrent": MAX_CONCURRENT }),
            _ => {}
        }
        json!({ "Job": job })
    }

    fn task(&self, kind: Kind, stamp: u64) -> Value {
        let life = match kind {
            Tick => Duration::from_secs(5),
            Plain | Container => Duration::from_millis(fastrand::u64(..5000)),
            Crash => Duration::from_millis(100),
            _ if kind.is_batch() => Duration::from_millis(fastrand::u64(..1500)),
            _ => self.lifetime,
        };
        let code = if kind == Crash { fastrand::u8(1..100) } else { 0 };
        let memory = match kind {
            Giant => NODE_MEMORY * 2,
            Bulky => NODE_MEMORY * 3 / 8,
            Everywhere | Isolated | Boxed | Container => 32,
            _ => 16,
        };
        let mut task = json!({
            "Name": "main",
            "Driver": "raw_exec",
            "Config": { "command": "/bin/sh", "args": [self.script] },
            "Env": {
                "LIFE": format!("{:.3}", life.as_secs_f64()),
                "CODE": code.to_string(),
                "STAMP": stamp.to_string(),
                "NODE": "${node.unique.name}",
            },
            "Resources": { "CPU": 10, "MemoryMB": memory },
            "LogConfig": { "MaxFiles": 1, "MaxFileSizeMB": 1 },
            "KillSignal": "SIGTERM",
            // The cluster waits out that of a fenced task before it starts another.
            "KillTimeout": if kind == Fenced { "5s" } else { "20s" },
        });
        if kind.is_docker() || matches!(kind, Everywhere | Isolated) {
            task["Config"]["args"] = json!(["/record/task.sh"]);
            task["VolumeMounts"] = json!([{ "Volume": "record", "Destination": "/record" }]);
            // With a template, `secrets` is a mount.
            task["Templates"] = json!([{ "EmbeddedTmpl": "sesame", "DestPath": "secrets/word" }]);
            task["Driver"] = "exec".into();
        }
        if kind.is_docker() {
            task["Driver"] = "docker".into();
            task["Config"]["image"] = self.image.as_str().into();
            task["Config"]["network_mode"] = "none".into();
        }
        task
    }
}

fn group(kind: Kind, count: u32, task: Value) -> Value {
    let nanos = |time: Duration| time.as_nanos() as u64;
    let mut group = json!({
        "Name": GROUP,
        "Count": count,
        "Tasks": [task],
        "EphemeralDisk": { "SizeMB": 10 },
        "Volumes": { "record": { "Name": "record", "Type": "host", "Source": "record" } },
        "RestartPolicy": { "Attempts": RESTARTS, "Interval": NEVER, "Delay": nanos(RESTART_DELAY), "Mode": "fail" },
    });
    if kind != Everywhere {
        let (attempts, delay) = (if kind == Crash { RESCHEDULES } else { 0 }, nanos(RESCHEDULE_DELAY));
        group["ReschedulePolicy"] = json!({
            "Attempts": attempts, "Unlimited": attempts == 0, "Interval": NEVER,
            "Delay": delay, "DelayFunction": "constant",
        });
    }
    if kind != Everywhere && !kind.is_batch() {
        group["Update"] = json!({ "MaxParallel": 0 });
        let healthy = if kind == Steady { "2s" } else { "100ms" };
        group["Migrate"] = json!({ "MaxParallel": 1, "MinHealthyTime": healthy, "HealthyDeadline": NEVER });
    }
    match kind {
        Web => group["Networks"] = json!([{ "DynamicPorts": [{ "Label": "main" }] }]),
        Port => group["Networks"] = json!([{ "ReservedPorts": [{ "Label": "main", "Value": 7000 }] }]),
        Single => group["Disconnect"] = json!({ "Replace": false }),
        Fenced => group["Disconnect"] = json!({ "StopOnClientAfter": "3s" }),
        Patient => group["Disconnect"] = json!({ "LostAfter": "8s" }),
        _ => {}
    }
    group
}
