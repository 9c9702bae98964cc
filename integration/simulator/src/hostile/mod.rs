//! No command may stop the replicas, whoever sends it and whatever it holds.
//!
//! A seed's run is stopped at many points. From each, a copy of the ledger is given mangled and arbitrary commands,
//! between the real plans and timers that they lead to. The promises are not checked: an operator who lies may break them.

mod arbitrary;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use drover_fuzz::{Mangler, Rng};
use drover_ledger::{Ledger, Order};
use drover_model::codec::Wire;
use drover_model::{Change, Command, Commit, Excerpt, OperatorCommand, RequestId, Retention, Span, Timestamp};
use drover_planner::Planner;
use uuid::Uuid;

use self::arbitrary::Known;

const STOPS: usize = 8;
const TURNS: usize = 30;
/// Commands that were about to be applied are the likeliest to be taken.
const NEARBY: usize = 12;

struct Trial<'a> {
    ledger: Ledger,
    now: Timestamp,
    rng: &'a mut Rng,
    mangler: &'a Mangler,
    /// The kinds of command that the ledger has taken.
    taken: &'a mut BTreeSet<String>,
    last: Option<Command>,
}

/// As a replica has it after a restart.
fn restored(ledger: &Ledger) -> Ledger {
    let frozen = ledger.freeze();
    let mut copy = Ledger::restoring(frozen.header());
    Vec::<Change>::decode(&Vec::from_iter(frozen.records()).encode()).unwrap().iter().for_each(|it| copy.restore(it));
    copy
}

fn kind(command: &Command) -> String {
    let shown = format!("{command:?}");
    shown.split(|c: char| !c.is_alphabetic()).nth(1).unwrap_or_default().to_owned()
}

impl Trial<'_> {
    /// The twin is restored halfway, so an index that has drifted from the records shows as a difference.
    fn play(&mut self, nearby: &[(Order, Timestamp)]) {
        let mut twin = None;
        for turn in 0..TURNS {
            if turn == TURNS / 2 {
                twin = Some(restored(&self.ledger));
            }
            self.now = self.now + Span::millis([0, 1, 3000, 60_000][self.rng.usize(..4)]);
            for command in self.next_commands(nearby) {
                self.send(command, twin.as_mut());
            }
        }
        self.last = None;
        for query in Known::of(&self.ledger).queries(self.rng) {
            let excerpt = self.ledger.read(&query);
            assert!(
                self.ledger.long_listing(&query).is_none_or(|it| it.finish() == excerpt),
                "the long listing of {query:?}"
            );
            Excerpt::decode(&excerpt.encode()).unwrap();
        }
        self.ledger.nodes().for_each(|node| _ = self.ledger.assignments(node.id()));
    }

    fn next_commands(&mut self, nearby: &[(Order, Timestamp)]) -> Vec<Command> {
        let known = Known::of(&self.ledger);
        let (commands, is_mangled) = match self.rng.u8(..12) {
            0 => {
                let due = self.ledger.due(self.now, Retention { age: Span::seconds(30), count: 20 });
                // Only the leader can give these, and it gives them as they are.
                (due.into_iter().map(Command::from).collect(), false)
            }
            1 | 2 => (self.plans(&known), self.rng.bool()),
            3..=5 => {
                let of_callers = nearby.iter().filter(|(order, _)| !matches!(order.command, Command::Leader(_)));
                let chosen = self.rng.choice(Vec::from_iter(of_callers));
                (Vec::from_iter(chosen.map(|(order, _)| order.command.clone())), true)
            }
            6 => (known.make_and_remove(self.rng).into(), false),
            7 => (vec![known.steer(self.rng).into()], self.rng.bool()),
            _ => (vec![known.command(self.rng)], self.rng.bool()),
        };
        let mangle = |command: Command| {
            Some(self.mangler.mangle(self.rng, &command)).filter(|it| !matches!(it, Command::Leader(_)))
        };
        if is_mangled { commands.into_iter().filter_map(mangle).collect() } else { commands }
    }

    fn plans(&mut self, known: &Known) -> Vec<Command> {
        let mut planner = Planner::default();
        let mut round = planner.round(&self.ledger, self.now, self.rng.u64(..));
        known.jobs.iter().filter_map(|job| round.plan(job.incarnation)).take(3).map(Command::Plan).collect()
    }

    fn send(&mut self, command: Command, twin: Option<&mut Ledger>) {
        // As it comes off the wire, it shares nothing with the ledger.
        let command = Command::decode(&command.encode()).unwrap();
        self.last = Some(command.clone());
        if let Command::Operator(OperatorCommand::RegisterJob { job, .. }) = &command
            && self.ledger.vet(&command, self.now).is_ok()
        {
            drover_planner::preview(&self.ledger, job, self.now);
        }
        let Ok(findings) = self.ledger.vet(&command, self.now) else { return };
        let (kind, request) = (kind(&command), RequestId(Uuid::from_u128(self.rng.u128(..))));
        let order = Order { request, digest: 0, command, findings };
        let applied = self.ledger.apply(order.clone(), self.now);
        if let Some(theirs) = twin.map(|twin| twin.apply(order, self.now)) {
            assert_eq!(
                (&theirs.reply, &theirs.commit),
                (&applied.reply, &applied.commit),
                "a restored replica differs"
            );
        }
        if applied.reply.result.is_ok() {
            self.taken.insert(kind);
        }
        Vec::<Commit>::decode(&vec![applied.commit].encode()).unwrap();
    }
}

fn fuzz(seed: u64, taken: &mut BTreeSet<String>) {
    let (history, mut rng) = (crate::random::history(seed), Rng::with_seed(seed));
    let (mut ledger, mut mangler) = (Ledger::default(), Mangler::default());
    history.iter().for_each(|(order, _)| mangler.learn(&order.command));
    let stops = BTreeSet::from_iter((0..STOPS).map(|_| rng.usize(..history.len())));
    for (at, (order, now)) in history.iter().enumerate() {
        ledger.apply(order.clone(), *now);
        if stops.contains(&at) {
            let mut trial =
                Trial { ledger: restored(&ledger), now: *now, rng: &mut rng, mangler: &mangler, taken, last: None };
            let nearby = &history[at.saturating_sub(NEARBY)..history.len().min(at + NEARBY)];
            if catch_unwind(AssertUnwindSafe(|| trial.play(nearby))).is_err() {
                panic!("DROVER_FUZZ_SEED={seed}, after command {at}; the last was {:?}", trial.last);
            }
        }
    }
}

#[test]
fn no_command_stops_the_ledger_or_makes_replicas_differ() {
    let (seeds, mut taken) = (drover_fuzz::seeds(12), BTreeSet::new());
    seeds.clone().for_each(|seed| fuzz(seed, &mut taken));
    // The decoder's complaint lists the variants, so a new one can't be left out.
    let unknown = drover_model::codec::encode("?");
    let complaint = drover_model::codec::decode::<OperatorCommand>(&unknown).unwrap_err().to_string();
    let kinds = Vec::from_iter(complaint.split('`').skip(3).step_by(2));
    let never_taken = Vec::from_iter(kinds.iter().filter(|kind| !taken.contains(**kind)));
    assert!(kinds.contains(&"NoteScaling"), "{complaint}");
    assert!(never_taken.is_empty() || seeds.count() == 1, "the ledger never took {never_taken:?}");
}
