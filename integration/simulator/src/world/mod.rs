//! A whole cluster on one clock. The decisions are the product's; only the wiring between them is written here.

mod machine;
mod processes;
mod sabotage;
mod scheduling;
mod state;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Error, Result};
use drover_model::{Span, Timestamp};
use fastrand::Rng;
use uuid::Uuid;

use crate::check::Checker;
use crate::narrate::Narrator;
use machine::Machine;
pub use processes::Temper;
use scheduling::Scheduling;
use state::State;

/// More than this many events at one instant is a loop that takes no time.
const MAX_EVENTS_PER_INSTANT: u32 = 10_000;

type Event = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub now: Timestamp,
    pub rng: Rng,
    pub weather: Weather,
    pub temper: Temper,
    pub checker: Checker,
    pub narrator: Narrator,
    pub state: State,
    pub machines: Vec<Machine>,
    scheduling: Scheduling,
    agenda: BTreeMap<(Timestamp, u64), Event>,
    scheduled: u64,
    failure: Option<Error>,
}

/// Faults that last, as opposed to those that are dealt one at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weather {
    /// Messages are lost, repeated, and delayed past each other.
    pub lossy: bool,
    /// Schedulers and the broker see the ledger late.
    pub stale: bool,
    pub wrong_plans: bool,
}

/// A timer that may be set many times, and rings once for the earliest.
#[derive(Default)]
struct Alarm(Option<Timestamp>);

impl Alarm {
    /// Whether an event must be scheduled for it.
    fn set(&mut self, at: Timestamp) -> bool {
        let is_earlier = self.0.is_none_or(|set| at < set);
        if is_earlier {
            self.0 = Some(at);
        }
        is_earlier
    }

    fn rings(&mut self, now: Timestamp) -> bool {
        self.0.take_if(|at| *at <= now).is_some()
    }
}

impl World {
    pub fn new(seed: u64, now: Timestamp, schedulers: usize, narrator: Narrator) -> Self {
        let mut world = Self {
            now,
            rng: Rng::with_seed(seed),
            weather: Weather::default(),
            temper: Temper::Scripted,
            checker: Checker::default(),
            narrator,
            state: State::new(now),
            machines: Vec::new(),
            scheduling: Scheduling::new(schedulers),
            agenda: BTreeMap::new(),
            scheduled: 0,
            failure: None,
        };
        world.bootstrap();
        world
    }

    /// Stops at the first broken promise.
    pub fn run_for(&mut self, span: Span) -> Result<()> {
        let (end, mut at_this_instant) = (self.now + span, 0);
        while self.failure.is_none()
            && let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end)
        {
            let ((at, _), event) = next.remove_entry();
            at_this_instant = if at == self.now { at_this_instant + 1 } else { 0 };
            anyhow::ensure!(at_this_instant < MAX_EVENTS_PER_INSTANT, "time has stopped passing");
            self.now = at;
            event(self);
        }
        self.failure.take().map_or(Ok(()), Err)?;
        self.now = end;
        Ok(())
    }

    pub fn after(&mut self, delay: Span, event: impl FnOnce(&mut World) + 'static) {
        self.scheduled += 1;
        self.agenda.insert((self.now + delay, self.scheduled), Box::new(event));
    }

    pub fn millis(&mut self, range: RangeInclusive<u64>) -> Span {
        Span::millis(self.rng.u64(range))
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    fn uuid(&mut self) -> Uuid {
        Uuid::from_u128(self.rng.u128(..))
    }

    /// Delivers a message over the network, as the weather allows.
    fn send(&mut self, deliver: impl FnOnce(&mut World) + Clone + 'static) {
        let lossy = self.weather.lossy;
        if lossy && self.one_in(10) {
            let echo = self.millis(0..=30_000);
            self.checker.disturbed_until(self.now + echo);
            self.after(echo, deliver.clone());
        }
        if !(lossy && self.one_in(20)) {
            let delay = self.lag(lossy);
            self.after(delay, deliver);
        }
    }

    fn lag(&mut self, is_troubled: bool) -> Span {
        if is_troubled && self.one_in(4) { self.millis(0..=3000) } else { self.millis(1..=3) }
    }

    fn judge(&mut self, verdict: Result<()>) {
        if let Err(error) = verdict {
            self.failure.get_or_insert(error);
        }
    }
}
