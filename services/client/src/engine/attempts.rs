//! The attempts that the client is following, each in an async task of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::Timestamp;
use drover_serve::now;
use futures_util::FutureExt;
use tokio::sync::{mpsc, watch};

use crate::lifecycle::{AttemptId, End, Event, Kill, Launch, Loss, Observation};
use crate::metrics::Metrics;
use crate::resident::{Host, Resident};
use crate::signals;
use crate::supervisor::{Intent, Orders, Stop};
use crate::workshop::Workshop;

/// For one task. More than this wait only while its supervisor is stuck, and are dropped.
const MAX_WAITING_SIGNALS: usize = 32;

pub struct Attempts {
    host: Arc<Host>,
    workshop: Arc<Workshop>,
    followed: BTreeMap<AttemptId, Followed>,
    metrics: Arc<Metrics>,
}

struct Followed {
    stop: watch::Sender<Option<Stop>>,
    signals: mpsc::Sender<i32>,
}

/// A signal that this node does not know can only have come with an update in place, and the default takes its place.
pub fn stop_order(kill: &Kill) -> Stop {
    Stop { signal: kill.signal.as_deref().and_then(signals::number), timeout: kill.timeout }
}

impl Attempts {
    pub fn new(host: Arc<Host>, workshop: Arc<Workshop>, metrics: Arc<Metrics>) -> Self {
        Self { host, workshop, followed: BTreeMap::new(), metrics }
    }

    pub fn run(&mut self, resident: Arc<Resident>, launch: Launch) {
        let (attempt, workshop) = (launch.attempt, self.workshop.clone());
        tracing::debug!("starting task {:?} of {} as attempt {attempt}", launch.task, launch.assignment.job);
        self.follow(attempt, Intent::Run(async move { workshop.prepare(&resident, &launch).await }.boxed()), None);
    }

    pub fn adopt(&mut self, attempt: AttemptId) {
        // Only a reboot takes a record that has been written and not released.
        self.follow(attempt, Intent::Conclude(End::Vanished(Loss::Reboot)), None);
    }

    pub fn stop(&mut self, attempt: AttemptId, kill: &Kill) {
        let stop = Some(stop_order(kill));
        match self.followed.get(&attempt) {
            Some(followed) => drop(followed.stop.send_replace(stop)),
            None => self.follow(attempt, Intent::Conclude(End::Cancelled), stop),
        }
    }

    pub fn signal(&self, attempt: AttemptId, signal: i32) {
        if self.followed.get(&attempt).is_some_and(|followed| followed.signals.try_send(signal).is_err()) {
            tracing::warn!("signal {signal} did not reach attempt {attempt}");
        }
    }

    pub fn forget(&mut self, attempt: AttemptId) {
        self.followed.remove(&attempt);
        self.metrics.tasks.set(self.followed.len() as i64);
    }

    fn follow(&mut self, attempt: AttemptId, intent: Intent, stop: Option<Stop>) {
        let ((stop_sender, stop), (signal_sender, signals)) =
            (watch::channel(stop), mpsc::channel(MAX_WAITING_SIGNALS));
        self.followed.insert(attempt, Followed { stop: stop_sender, signals: signal_sender });
        self.metrics.tasks.set(self.followed.len() as i64);
        let (host, metrics) = (self.host.clone(), self.metrics.clone());
        let asked_at = now();
        tokio::spawn(async move {
            // A send fails only as the client shuts down. Its successor will learn the same from the supervisor.
            let started = |at: Timestamp| {
                if at >= asked_at {
                    metrics.start_seconds.observe(Duration::from(now().since(asked_at)).as_secs_f64());
                }
                host.events.send(Event::Observed(attempt, Observation::Started(at)))
            };
            let end = host.supervisors.clone().follow(attempt, intent, Orders { stop, signals }, started).await;
            match &end {
                // The reason may quote a secret. The task's events have it without.
                End::NotStarted(_) => tracing::debug!("attempt {attempt} did not start"),
                end => tracing::debug!("attempt {attempt} has ended: {end:?}"),
            }
            metrics.count_end(&end);
            let _ = host.events.send(Event::Observed(attempt, Observation::Ended(end))).await;
        });
    }
}
