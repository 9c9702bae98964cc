//! A short fault run, and proof that its judge can fail. docs/guarantees.md has the long runs.

use std::time::Duration;

use drover_integration::faults::{self, Aftermath, End, Evidence, Fault, Kind, Operation, Rule, Settings, judge};
use drover_model::{Outcome, StopReason};
use tempfile::TempDir;

fn run(rolls_back: bool) -> Option<(Evidence, TempDir)> {
    let directory = TempDir::with_prefix("drover-faults-").unwrap();
    let settings = Settings {
        drover: crate::drover(),
        directory: directory.path().into(),
        seed: 1,
        replicas: 3,
        length: Duration::ZERO,
        longest_fault: Duration::from_secs(3),
        rolls_back,
        interrupted: Default::default(),
    };
    Some((faults::run(&settings)?, directory))
}

fn end(evidence: &mut Evidence) -> &mut Aftermath {
    evidence.aftermath.as_mut().unwrap()
}

type Forgery = fn(&mut Evidence);

/// Each makes true evidence tell of one broken promise, in the words that the judge should use.
const FORGERIES: [(Rule, &str, Forgery); 15] = [
    (Rule::Linearizable, "no order", |it| {
        let last = it.diary.calls.iter_mut().rfind(|call| matches!(call.operation, Operation::Read(Some(_))));
        let Operation::Read(Some(contents)) = &mut last.unwrap().operation else { unreachable!() };
        contents.stamp ^= 1;
    }),
    (Rule::Restart, "too soon", |it| {
        let crashes = end(it).runs.iter_mut().filter(|run| Kind::of(&run.job) == Kind::Crash);
        crashes.for_each(|run| run.started = Duration::ZERO);
    }),
    (Rule::Scale, "was stopped", |it| {
        let alloc = end(it).listing.allocs.iter_mut().find(|alloc| alloc.kind() == Kind::Elastic).unwrap();
        alloc.desired_description = StopReason::Updated.to_string();
    }),
    (Rule::Drain, "counts as done", |it| {
        let ends = end(it).runs.iter_mut().filter(|run| Kind::of(&run.job) == Kind::Plain).flat_map(|run| &mut run.end);
        ends.for_each(|(_, how)| *how = End::Signalled);
    }),
    (Rule::Drain, "no drain could stop", |it| {
        it.diary.drains.clear();
        end(it).listing.allocs[0].desired_description = StopReason::Drained.to_string();
    }),
    (Rule::Reschedule, "after 3 failures", |it| {
        let allocs = &mut end(it).listing.allocs;
        allocs.extend(allocs.iter().find(|alloc| alloc.kind() == Kind::Crash && alloc.has_failed()).cloned());
    }),
    (Rule::Periodic, "unfinished", |it| {
        let children = end(it).runs.iter_mut().filter(|run| Kind::of(&run.job) == Kind::Queue);
        children.for_each(|run| run.started = Duration::ZERO);
    }),
    (Rule::Summary, "counted", |it| _ = end(it).listing.allocs.pop()),
    (Rule::Blocked, "2 blocked", |it| end(it).listing.evals.extend_from_within(..)),
    (Rule::Survive, "is gone", |it| end(it).listing.jobs.retain(|job| Kind::of(&job.id) != Kind::Plain)),
    (Rule::Survive, "two holders", |it| end(it).runs.iter_mut().for_each(|run| run.port = Some(1))),
    (Rule::Survive, "two copies", |it| end(it).runs.iter_mut().for_each(|run| run.index = 0)),
    (Rule::Converges, "wants", |it| {
        let steady = end(it).listing.allocs.iter_mut().filter(|alloc| alloc.kind() == Kind::Steady);
        steady.for_each(|alloc| alloc.client_description = Outcome::Lost.to_string());
    }),
    (Rule::History, "not in the audit", |it| end(it).audited.clear()),
    (Rule::Replicas, "forged", |it| end(it).hashes[2] = "forged".into()),
];

#[test]
fn every_promise_holds_through_one_fault_of_each_kind() {
    let Some((evidence, directory)) = run(false) else { return };
    let violations = Vec::from_iter(judge(&evidence).iter().map(ToString::to_string));
    if !violations.is_empty() {
        let kept = directory.keep();
        std::fs::write(kept.join("evidence.json"), serde_json::to_vec(&evidence).unwrap()).unwrap();
        panic!("{}\n{:#?}\nThe logs are in {}", violations.join("\n"), evidence.diary.faults, kept.display());
    }
    for fault in Fault::ALL {
        assert!(evidence.diary.faults.iter().any(|dealt| dealt.fault == fault), "{fault:?} was not dealt");
    }
    for (rule, words, forge) in FORGERIES {
        let mut forged = evidence.clone();
        forge(&mut forged);
        let found = judge(&forged);
        assert!(found.iter().any(|it| it.rule == rule && it.detail.contains(words)), "{words:?} is not in {found:#?}");
    }
}

#[test]
fn writes_that_are_lost_with_every_disk_are_noticed() {
    let Some((evidence, _directory)) = run(true) else { return };
    let found = judge(&evidence);
    assert!(!found.is_empty() && found.iter().all(|it| it.rule == Rule::Linearizable), "{found:#?}");
}
