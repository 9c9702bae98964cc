//! Fake processes, each under a fake supervisor. The checker is told what they really do.

use drover_client::lifecycle::{AttemptId, End, Event, Exit, Kill, Launch, Loss, Observation, StartError, Status};
use drover_model::{Span, Timestamp};

use super::World;
use crate::recipe;

const SIGKILL: i32 = 9;

/// What tasks do when left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temper {
    /// They run until a script says otherwise.
    Scripted,
    /// Services run on, and batch work succeeds.
    Sound,
    /// They may also fail to start, exit early, or run out of memory.
    Flaky,
}

pub(super) enum Attempt {
    Running { since: Timestamp, signalled_at: Option<Timestamp>, linger: Span },
    Over(End),
}

impl World {
    pub(super) fn run_attempt(&mut self, machine: usize, launch: Launch) {
        let id = launch.attempt;
        if self.machines[machine].attempts.contains_key(&id) {
            return self.report_attempt(machine, id);
        }
        let verdict = self.checker.launched(&self.machines[machine].info, &launch, self.now);
        self.judge(verdict);
        if self.temper == Temper::Flaky && self.one_in(12) {
            let error = StartError { permanent: self.one_in(4), ..StartError::passing("no such file") };
            return self.end_attempt(machine, id, End::NotStarted(error));
        }
        let job = &launch.spec.job;
        let linger = job.groups[0].tasks[0].env.get(recipe::LINGER).and_then(|text| recipe::span(text).ok());
        let linger = if self.temper == Temper::Scripted { linger.unwrap_or_default() } else { self.lag(true).times(2) };
        self.machines[machine].attempts.insert(id, Attempt::Running { since: self.now, signalled_at: None, linger });
        self.narrator.started(self.now, &self.machines[machine].info, &launch);
        self.report_attempt(machine, id);

        let misbehaves = self.one_in(3);
        let (code, out_of_memory) = match self.temper {
            Temper::Flaky if misbehaves => (self.rng.i32(0..3), self.one_in(4)),
            Temper::Flaky | Temper::Sound if job.kind.runs_to_completion() => (0, false),
            _ => return,
        };
        let life = if self.one_in(3) { self.millis(0..=25_000) } else { self.millis(0..=3000) };
        self.after(life, move |world| world.exit(machine, id, Status::Code(code), out_of_memory));
    }

    pub(super) fn adopt_attempt(&mut self, machine: usize, id: AttemptId) {
        if self.machines[machine].attempts.contains_key(&id) {
            self.report_attempt(machine, id);
        } else {
            self.end_attempt(machine, id, End::Vanished(Loss::Reboot));
        }
    }

    pub(super) fn stop_attempt(&mut self, machine: usize, id: AttemptId, kill: &Kill) {
        match self.machines[machine].attempts.get_mut(&id) {
            None => self.end_attempt(machine, id, End::Cancelled),
            Some(Attempt::Running { signalled_at: signalled_at @ None, linger, .. }) => {
                *signalled_at = Some(self.now);
                // A task that handles its signal exits 0, which is what made Nomad take drained work for finished.
                let status = if *linger < kill.timeout { Status::Code(0) } else { Status::Signal(SIGKILL) };
                let wait = kill.timeout.min(*linger);
                self.after(wait, move |world| world.exit(machine, id, status, false));
            }
            Some(_) => self.report_attempt(machine, id),
        }
    }

    /// Ends a process, if it still runs.
    pub fn exit(&mut self, machine: usize, id: AttemptId, status: Status, out_of_memory: bool) {
        if let Some(&Attempt::Running { since, signalled_at, .. }) = self.machines[machine].attempts.get(&id) {
            let exit = Exit { started_at: since, signalled_at, exited_at: self.now, status, out_of_memory };
            self.end_attempt(machine, id, End::Exited(exit));
        }
    }

    pub(super) fn lose_processes(&mut self, machine: usize) {
        for (_, id) in self.processes().into_iter().filter(|&(on, _)| on == machine) {
            self.end_attempt(machine, id, End::Vanished(Loss::Reboot));
        }
    }

    /// Every process that runs, and its machine.
    pub fn processes(&self) -> Vec<(usize, AttemptId)> {
        let attempts =
            self.machines.iter().enumerate().flat_map(|(n, it)| it.attempts.iter().map(move |entry| (n, entry)));
        attempts
            .filter(|(_, (_, attempt))| matches!(attempt, Attempt::Running { .. }))
            .map(|(n, (&id, _))| (n, id))
            .collect()
    }

    fn end_attempt(&mut self, machine: usize, id: AttemptId, end: End) {
        self.checker.ended(id, &end, self.now);
        self.machines[machine].attempts.insert(id, Attempt::Over(end));
        self.report_attempt(machine, id);
    }

    fn report_attempt(&mut self, machine: usize, id: AttemptId) {
        self.after(Span::millis(1), move |world| {
            let seen = world.machines[machine].attempts.get(&id).map(|attempt| match attempt {
                Attempt::Running { since, .. } => Observation::Started(*since),
                Attempt::Over(end) => Observation::Ended(end.clone()),
            });
            seen.into_iter().for_each(|seen| world.tell(machine, Event::Observed(id, seen)));
        });
    }
}
