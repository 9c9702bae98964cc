//! Variables and jobs as registers that all callers read, write, and check and set.

use std::fmt;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::http::{Ask, Gateways, Reply};
use super::jobs::{GROUP, Jobs, Kind};
use super::{patiently, record};

/// The checker's search grows with the square of a register's calls, and doubles with each of unknown outcome. So
/// callers move on to a new register after this many of either.
const MAX_CALLS: u32 = 120;
const MAX_UNKNOWN: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Contents {
    /// No two writes have the same.
    pub stamp: u64,
    pub count: u32,
    /// A job's. It shows a write that was done twice.
    pub version: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    Always,
    /// The register is still as it was read, or is still absent.
    Unchanged(Option<Contents>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Done,
    Refused,
    /// It may take effect at any later time, or never.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Read(Option<Contents>),
    Write { stamp: u64, count: u32, condition: Condition, verdict: Verdict },
    Scale { count: u32, verdict: Verdict },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub register: Register,
    pub began: Duration,
    pub ended: Duration,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Register {
    Variable(u32),
    Job(u32),
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(number) => write!(f, "register-{number}"),
            Self::Job(number) => write!(f, "{}-{number}", Kind::Web.name()),
        }
    }
}

impl Register {
    fn path(self) -> String {
        format!("/v1/{}/{self}", if matches!(self, Self::Job(_)) { "job" } else { "var" })
    }
}

impl Operation {
    pub fn is_unknown(self) -> bool {
        matches!(self, Self::Write { verdict: Verdict::Unknown, .. } | Self::Scale { verdict: Verdict::Unknown, .. })
    }
}

impl Contents {
    pub fn of_job(job: &Value) -> Option<Self> {
        let group = &job["TaskGroups"][0];
        let stamp = group["Tasks"][0]["Env"]["STAMP"].as_str()?.parse().ok()?;
        Some(Self { stamp, count: group["Count"].as_u64()?.try_into().ok()?, version: Some(job["Version"].as_u64()?) })
    }

    fn of_variable(variable: &Value) -> Option<Self> {
        Some(Self { stamp: variable["Items"]["stamp"].as_str()?.parse().ok()?, count: 0, version: None })
    }
}

/// What a read found, and the index that a check-and-set names it by.
type Seen = (Option<Contents>, u64);

/// The registers of one kind, of which one at a time is in use.
pub struct Series<'a> {
    gateways: Gateways<'a>,
    jobs: &'a Jobs,
    register: fn(u32) -> Register,
    wear: Mutex<Wear>,
}

#[derive(Default)]
struct Wear {
    number: u32,
    calls: u32,
    unknown: u32,
}

impl<'a> Series<'a> {
    pub fn new(gateways: Gateways<'a>, jobs: &'a Jobs, register: fn(u32) -> Register) -> Self {
        Self { gateways, jobs, register, wear: Mutex::default() }
    }

    pub fn current(&self) -> Register {
        (self.register)(self.wear.lock().number)
    }

    pub fn call(&self) {
        self.replace_if_worn();
        let register = self.current();
        match (fastrand::u8(..8), register) {
            (0 | 1, Register::Job(_)) => self.scale(register, fastrand::u32(..=3)),
            (2, _) => self.write(register, None),
            (3 | 4, _) => {
                if let Some(seen) = self.read(register) {
                    // Others get a chance to come between.
                    sleep(Duration::from_millis(fastrand::u64(..400)));
                    self.write(register, Some(seen));
                }
            }
            _ => _ = self.read(register),
        }
    }

    /// The last word on each, which shows a write that was lost after its callers had moved on.
    pub fn read_all(&self) -> Result<()> {
        let last = self.wear.lock().number;
        (0..=last).map(self.register).try_for_each(|register| {
            patiently(|| if self.read(register).is_some() { Ok(()) } else { bail!("{register} can't be read") })
        })
    }

    fn replace_if_worn(&self) {
        let mut wear = self.wear.lock();
        if wear.calls >= MAX_CALLS || wear.unknown >= MAX_UNKNOWN {
            let worn = (self.register)(wear.number);
            *wear = Wear { number: wear.number + 1, ..Wear::default() };
            drop(wear);
            if matches!(worn, Register::Job(_)) {
                self.scale(worn, 0);
            }
        }
    }

    fn note(&self, register: Register, began: Duration, operation: Operation) {
        self.gateways.diary.lock().calls.push(Call { register, began, ended: record::now(), operation });
        let mut wear = self.wear.lock();
        if register == (self.register)(wear.number) {
            wear.calls += 1;
            wear.unknown += u32::from(operation.is_unknown());
        }
    }

    fn read(&self, register: Register) -> Option<Seen> {
        let (ask, began) = (Ask::get(register.path()), record::now());
        let seen = match self.gateways.send(&ask) {
            Reply::Answered { status: 404, .. } => (None, 0),
            Reply::Answered { status: 200, body } => {
                let found: Value = serde_json::from_str(&body).unwrap();
                let (contents, index) = match register {
                    Register::Variable(_) => (Contents::of_variable(&found), &found["ModifyIndex"]),
                    Register::Job(_) => (Contents::of_job(&found), &found["JobModifyIndex"]),
                };
                (Some(contents.expect(&body)), index.as_u64().expect(&body))
            }
            reply => {
                self.gateways.expected_silence(&ask, &reply);
                return None;
            }
        };
        self.note(register, began, Operation::Read(seen.0));
        Some(seen)
    }

    fn write(&self, register: Register, seen: Option<Seen>) {
        let (stamp, index) = (fastrand::u64(..), seen.map(|(_, index)| index));
        let (ask, count, conflict) = match register {
            Register::Variable(_) => {
                let query = index.map(|index| format!("?cas={index}")).unwrap_or_default();
                (
                    Ask::put(register.path() + &query, &json!({ "Items": { "stamp": stamp.to_string() } })),
                    0,
                    "ModifyIndex",
                )
            }
            Register::Job(_) => {
                let count = fastrand::u32(1..=2);
                let mut body = self.jobs.body(&register.to_string(), count, stamp);
                (body["EnforceIndex"], body["JobModifyIndex"]) = (index.is_some().into(), index.unwrap_or(0).into());
                (Ask::put("/v1/jobs", &body), count, "Enforcing job modify index")
            }
        };
        let condition = seen.map_or(Condition::Always, |(contents, _)| Condition::Unchanged(contents));
        self.change(register, &ask, conflict, |verdict| Operation::Write { stamp, count, condition, verdict });
    }

    fn scale(&self, register: Register, count: u32) {
        let ask = Ask::put(register.path() + "/scale", &json!({ "Count": count, "Target": { "Group": GROUP } }));
        self.change(register, &ask, "not found", |verdict| Operation::Scale { count, verdict });
    }

    /// `refusal` is in the one answer, beside success, that the register could rightly give.
    fn change(&self, register: Register, ask: &Ask, refusal: &str, operation: impl FnOnce(Verdict) -> Operation) {
        let began = record::now();
        let verdict = match self.gateways.send(ask) {
            Reply::NeverSent => return,
            Reply::Answered { status: 200, .. } => Verdict::Done,
            Reply::Answered { status: 404 | 409, body } if body.contains(refusal) => Verdict::Refused,
            reply => {
                self.gateways.expected_silence(ask, &reply);
                Verdict::Unknown
            }
        };
        self.note(register, began, operation(verdict));
    }
}
