//! The jobs that the cases submit, as bodies for Nomad's API.

use serde_json::{Value, json};

/// MHz and MiB: what an allocation asks for, or a node has.
#[derive(Clone, Copy)]
pub struct Room {
    pub cpu: u64,
    pub memory: u64,
}

impl Room {
    pub const TASK: Self = Self { cpu: 100, memory: 128 };

    pub fn times(self, factor: u64) -> Self {
        Self { cpu: self.cpu * factor, memory: self.memory * factor }
    }
}

/// It is never retried, so that a failure shows.
pub fn batch(id: &str, count: u64, each: Room) -> Value {
    let task = json!({
        "Name": "main",
        "Driver": "raw_exec",
        "Config": { "command": "/bin/true" },
        "Resources": { "CPU": each.cpu, "MemoryMB": each.memory },
        "LogConfig": { "MaxFiles": 1, "MaxFileSizeMB": 1 },
    });
    let group = json!({
        "Name": "work",
        "Count": count,
        "Tasks": [task],
        "EphemeralDisk": { "SizeMB": 10 },
        "RestartPolicy": { "Attempts": 0, "Mode": "fail" },
        "ReschedulePolicy": { "Attempts": 0, "Unlimited": false },
    });
    json!({ "Job": { "ID": id, "Name": id, "Type": "batch", "Datacenters": ["dc1"], "TaskGroups": [group] } })
}

pub fn parent(id: &str) -> Value {
    with(batch(id, 1, Room::TASK), "ParameterizedJob", json!({ "Payload": "optional" }))
}

pub fn with(mut body: Value, field: &str, value: impl Into<Value>) -> Value {
    body["Job"][field] = value.into();
    body
}
