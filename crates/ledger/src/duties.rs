//! What the leader's timers should propose, and when. They hold no state of their own, so a new leader has nothing to
//! rebuild and nothing to get wrong.

use drover_model::job::Schedule;
use drover_model::{Incarnation, LeaderCommand, Retention, Span, Timestamp};

use crate::{Ledger, RECEIPT_WINDOW};

const MAX_TICKS_AT_ONCE: usize = 256;
/// Old records wait up to this much longer, so that one command collects many.
const COLLECTION_SLACK: Span = Span::seconds(5);

impl Ledger {
    /// When [`Ledger::due`] will next have something, unless a command comes first.
    pub fn next_due(&self, retention: Retention) -> Option<Timestamp> {
        let tick = self.indexes.ticks.first().map(|&(time, _)| time);
        tick.into_iter().chain(self.next_sweep(retention)).min()
    }

    /// Ask again only once these have been applied.
    pub fn due(&self, now: Timestamp, retention: Retention) -> Vec<LeaderCommand> {
        let now = now.max(self.time());
        let ticks = self.indexes.ticks.iter().take_while(|&&(time, _)| time <= now).take(MAX_TICKS_AT_ONCE);
        let sweep = self.next_sweep(retention).filter(|&time| time <= now).map(|_| LeaderCommand::Sweep(retention));
        ticks.filter_map(|&(time, job)| self.tick_for(job, time, now)).chain(sweep).collect()
    }

    /// After an outage, only the latest missed tick is made up.
    fn tick_for(&self, job: Incarnation, first_missed: Timestamp, now: Timestamp) -> Option<LeaderCommand> {
        let spec = self.job(job)?.version.spec;
        let schedule = self.spec(spec)?.periodic.as_ref().and_then(|periodic| Schedule::new(periodic).ok());
        let latest = schedule.as_ref().and_then(|schedule| schedule.latest_until(now));
        let next = schedule.and_then(|schedule| schedule.next_after(now));
        Some(LeaderCommand::Tick { job, spec, tick: latest.unwrap_or(first_missed).max(first_missed), next })
    }

    fn next_sweep(&self, retention: Retention) -> Option<Timestamp> {
        let indexes = &self.indexes;
        let collection = indexes.finished.first().map(|&(finished, _)| {
            let crowded = indexes.finished.len() as u64 > retention.count.saturating_add(retention.count / 100);
            let forced = self.header.collect_until.is_some();
            if crowded || forced { Timestamp::default() } else { finished + retention.age + COLLECTION_SLACK }
        });
        let receipts = indexes.receipts.first().map(|&(at, _)| at + RECEIPT_WINDOW + COLLECTION_SLACK);
        let deadline = indexes.deadlines.first().map(|&(time, _)| time);
        [collection, receipts, deadline].into_iter().flatten().min()
    }
}
