//! The users of the cluster, who go on whatever is done to it.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::evidence::{Dispatch, Drain, Scaling, Tally};
use super::http::{Ask, Gateways, Reply};
use super::jobs::{GROUP, Jobs, Kind};
use super::judge::Rule;
use super::listing::{Alloc, Counts, Summary};
use super::network::Host;
use super::record;
use super::registers::{Register, Series};
use super::site::NODES;

const CALLERS: usize = 6;

pub struct Callers<'a> {
    gateways: Gateways<'a>,
    jobs: &'a Jobs,
    variables: Series<'a>,
    services: Series<'a>,
    serial: AtomicU64,
    done: AtomicBool,
}

impl<'a> Callers<'a> {
    pub fn new(gateways: Gateways<'a>, jobs: &'a Jobs) -> Self {
        let [variables, services] = [Register::Variable, Register::Job].map(|kind| Series::new(gateways, jobs, kind));
        Self { gateways, jobs, variables, services, serial: AtomicU64::new(0), done: AtomicBool::new(false) }
    }

    /// One job of every kind, so that even a short run has something to show for each promise.
    pub fn begin(&self) -> Result<()> {
        for id in Kind::STANDING.map(Kind::name).into_iter().chain(Kind::ERRANDS.map(|kind| self.new_id(kind))) {
            self.gateways.insist::<Value>(&self.submission(&id))?;
            self.gateways.diary.lock().submitted.push(id);
        }
        (0..4).try_for_each(|_| {
            let ticket = self.new_id(Kind::Queue);
            self.note_dispatch(&ticket, &self.gateways.insist::<Value>(&dispatch(&ticket, ""))?);
            Ok(())
        })
    }

    /// They call for as long as `work` takes.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut roles = vec![(Self::call as fn(&Self) -> Result<()>, 50..500); CALLERS];
        roles.push((Self::scale, 1000..6000));
        roles.push((Self::drain, 3000..15_000));
        thread::scope(|scope| {
            for (step, pauses) in roles {
                let seed = fastrand::u64(..);
                scope.spawn(move || {
                    fastrand::seed(seed);
                    while self.pause(pauses.clone()) {
                        if let Err(error) = step(self) {
                            return self.gateways.diary.lock().note(Rule::Answers, format!("{error:#}"));
                        }
                    }
                });
            }
            let outcome = catch_unwind(AssertUnwindSafe(work));
            self.done.store(true, Ordering::Relaxed);
            outcome.unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    pub fn read_all(&self) -> Result<()> {
        self.variables.read_all().and_then(|()| self.services.read_all())
    }

    /// Says whether to go on.
    fn pause(&self, millis: Range<u64>) -> bool {
        let end = Instant::now() + Duration::from_millis(fastrand::u64(millis));
        while Instant::now() < end && !self.done.load(Ordering::Relaxed) {
            sleep(end.saturating_duration_since(Instant::now()).min(Duration::from_millis(250)));
        }
        !self.done.load(Ordering::Relaxed)
    }

    fn call(&self) -> Result<()> {
        match fastrand::u16(..1000) {
            0..12 => self.submit(Kind::ERRANDS[fastrand::usize(..Kind::ERRANDS.len())]),
            12..30 => self.dispatch(),
            30..45 => self.tally(),
            45..55 => self.look_at_blocked(),
            55..155 => self.services.call(),
            _ => self.variables.call(),
        }
        Ok(())
    }

    fn new_id(&self, kind: Kind) -> String {
        format!("{}-{}", kind.name(), self.serial.fetch_add(1, Ordering::Relaxed))
    }

    fn submission(&self, id: &str) -> Ask {
        Ask::put("/v1/jobs", &self.jobs.body(id, Kind::of(id).count(), 0))
    }

    fn submit(&self, kind: Kind) {
        let id = self.new_id(kind);
        if self.gateways.attempt::<Value>(&self.submission(&id)).is_some() {
            self.gateways.diary.lock().submitted.push(id);
        }
    }

    /// Either once, or twice with one idempotency token.
    fn dispatch(&self) {
        let ticket = self.new_id(Kind::Queue);
        let (times, token) = if fastrand::bool() { (1, "") } else { (2, ticket.as_str()) };
        for answer in (0..times).filter_map(|_| self.gateways.attempt::<Value>(&dispatch(&ticket, token))) {
            self.note_dispatch(&ticket, &answer);
        }
    }

    fn note_dispatch(&self, ticket: &str, answer: &Value) {
        let child = crate::harness::text(&answer["DispatchedJobID"]);
        self.gateways.diary.lock().dispatches.push(Dispatch { ticket: ticket.into(), child });
    }

    /// A listing between two summaries that are alike is of the same moment as they.
    fn tally(&self) {
        let job = self.services.current().to_string();
        let read = |part| match self.gateways.send(&Ask::get(format!("/v1/job/{job}/{part}"))) {
            Reply::Answered { status: 200, body } => Some(body),
            _ => None,
        };
        if let [Some(before), Some(allocs), Some(after)] = ["summary", "allocations", "summary"].map(read)
            && before == after
        {
            let counted = serde_json::from_str::<Summary>(&before).unwrap().counts();
            let listed = Counts::of(&serde_json::from_str::<Vec<Alloc>>(&allocs).unwrap());
            self.gateways.diary.lock().tallies.push(Tally { job, counted, listed });
        }
    }

    fn look_at_blocked(&self) {
        if let Some(evals) = self.gateways.attempt(&Ask::get("/v1/evaluations?status=blocked")) {
            self.gateways.diary.lock().blocked.push(evals);
        }
    }

    /// One at a time, so that the order of the counts is known.
    fn scale(&self) -> Result<()> {
        let count = fastrand::u32(1..=5);
        self.gateways.diary.lock().scalings.push(Scaling { began: record::now(), count });
        let body = json!({ "Count": count, "Target": { "Group": GROUP } });
        self.gateways.insist::<Value>(&Ask::put(format!("/v1/job/{}/scale", Kind::Elastic.name()), &body)).map(drop)
    }

    /// A drain that has no deadline for a while, or is forced, or both in turn. Then it is cancelled.
    fn drain(&self) -> Result<()> {
        let mut serving = Vec::<Alloc>::new();
        for kind in [Kind::Steady, Kind::Everywhere] {
            let filter = "ClientStatus==running%20and%20DesiredStatus==run";
            let path = format!("/v1/job/{}/allocations?filter={filter}", kind.name());
            serving.extend(self.gateways.insist::<Vec<Alloc>>(&Ask::get(path))?);
        }
        let any = Host::Node(fastrand::u8(1..=NODES)).to_string();
        let node = fastrand::choice(&serving).map_or(any, |alloc| alloc.node_name.clone());
        let serving = serving.into_iter().filter(|alloc| alloc.node_name == node).map(|alloc| alloc.id).collect();
        let order = |body: Value| self.gateways.insist::<Value>(&Ask::put(format!("/v1/node/{node}/drain"), &body));

        let began = record::now();
        // Batch work is short, so only a drain that is forced from the start is likely to interrupt any.
        let is_sudden = fastrand::u8(..3) == 0;
        if !is_sudden {
            order(json!({ "DrainSpec": {} }))?;
            self.pause(1000..12_000);
        }
        let (gentle_until, forced) = (record::now(), is_sudden || fastrand::bool());
        if forced {
            order(json!({ "DrainSpec": { "Deadline": -1 } }))?;
        }
        let over_at_index = order(json!({ "MarkEligible": true }))?["Index"].as_u64().unwrap();
        self.gateways.diary.lock().drains.push(Drain { node, serving, began, gentle_until, forced, over_at_index });
        Ok(())
    }
}

fn dispatch(ticket: &str, token: &str) -> Ask {
    let body = json!({ "Meta": { "ticket": ticket }, "idempotency_token": token });
    Ask::put(format!("/v1/job/{}/dispatch", Kind::Queue.name()), &body)
}
