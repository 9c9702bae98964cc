//! The attempts that the client is following, each in an async task of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_model::Timestamp;
use drover_serve::now;
use tokio::sync::{mpsc, watch};

use crate::lifecycle::{AttemptId, End, Kill, Launch, Loss, Observation};
use crate::metrics::Metrics;
use crate::signals;
use crate::supervisor::{Intent, Stop, Supervisors};
use crate::workshop::Workshop;

const MAX_WAITING_OBSERVATIONS: usize = 1024;

pub struct Attempts {
    supervisors: Arc<Supervisors>,
    workshop: Arc<Workshop>,
    stops: BTreeMap<AttemptId, watch::Sender<Option<Stop>>>,
    observer: mpsc::Sender<(AttemptId, Observation)>,
    observations: mpsc::Receiver<(AttemptId, Observation)>,
    metrics: Arc<Metrics>,
}

/// A signal that this node does not know can only have come with an update in place, and the default takes its place.
pub fn stop_order(kill: &Kill) -> Stop {
    Stop { signal: kill.signal.as_deref().and_then(signals::number), timeout: kill.timeout }
}

impl Attempts {
    pub fn new(supervisors: Arc<Supervisors>, workshop: Workshop, metrics: Arc<Metrics>) -> Self {
        let (observer, observations) = mpsc::channel(MAX_WAITING_OBSERVATIONS);
        Self { supervisors, workshop: Arc::new(workshop), stops: BTreeMap::new(), observer, observations, metrics }
    }

    pub async fn next(&mut self) -> (AttemptId, Observation) {
        self.observations.recv().await.expect("a sender is kept beside the receiver")
    }

    pub fn run(&mut self, launch: Launch) {
        let (attempt, workshop) = (launch.attempt, self.workshop.clone());
        tracing::debug!("starting task {:?} of {} as attempt {attempt}", launch.task, launch.assignment.job);
        self.follow(attempt, Intent::Run(Box::new(move || workshop.prepare(&launch))), None);
    }

    pub fn adopt(&mut self, attempt: AttemptId) {
        // Only a reboot takes a record that has been written and not released.
        self.follow(attempt, Intent::Conclude(End::Vanished(Loss::Reboot)), None);
    }

    pub fn stop(&mut self, attempt: AttemptId, kill: &Kill) {
        let stop = Some(stop_order(kill));
        match self.stops.get(&attempt) {
            Some(stops) => drop(stops.send_replace(stop)),
            None => self.follow(attempt, Intent::Conclude(End::Cancelled), stop),
        }
    }

    pub fn forget(&mut self, attempt: AttemptId) {
        self.stops.remove(&attempt);
        self.metrics.tasks.set(self.stops.len() as i64);
    }

    fn follow(&mut self, attempt: AttemptId, intent: Intent, stop: Option<Stop>) {
        let (sender, stops) = watch::channel(stop);
        self.stops.insert(attempt, sender);
        self.metrics.tasks.set(self.stops.len() as i64);
        let (supervisors, observer, metrics) = (self.supervisors.clone(), self.observer.clone(), self.metrics.clone());
        let asked_at = now();
        tokio::spawn(async move {
            // A send fails only as the client shuts down. Its successor will learn the same from the supervisor.
            let started = |at: Timestamp| {
                if at >= asked_at {
                    metrics.start_seconds.observe(Duration::from(now().since(asked_at)).as_secs_f64());
                }
                observer.send((attempt, Observation::Started(at)))
            };
            let end = supervisors.follow(attempt, intent, stops, started).await;
            tracing::debug!("attempt {attempt} has ended: {end:?}");
            metrics.count_end(&end);
            let _ = observer.send((attempt, Observation::Ended(end))).await;
        });
    }
}
