//! What an operator can add to a change: kept counts, a priority, a note.

use drover_model::job::Scaling;
use drover_model::{Query, ScalingNote, Terms};

use super::*;

fn register(count: u32, terms: Terms, edit: impl FnOnce(&mut Job)) -> OperatorCommand {
    let OperatorCommand::RegisterJob { mut job, expect, .. } = web(count) else { unreachable!() };
    edit(Arc::make_mut(&mut job));
    OperatorCommand::RegisterJob { job, expect, terms }
}

fn counts(bench: &Bench) -> Vec<u32> {
    let spec = bench.ledger.spec(bench.ledger.job_named(&key()).unwrap().version.spec).unwrap();
    spec.groups.iter().map(|group| group.count).collect()
}

#[test]
fn kept_counts_hold_for_old_groups_within_their_new_limits() {
    let (mut bench, keep) = (Bench::new(5), Terms { keep_counts: true, ..Terms::default() });
    bench.send(register(1, keep, |_| {})).unwrap();
    assert_eq!((counts(&bench), bench.ledger.job_named(&key()).unwrap().version.number), (vec![5], 0));

    let with_another = |job: &mut Job| {
        job.groups.push(Group { name: "b".into(), ..job.groups[0].clone() });
        job.groups[0].scaling = Some(Scaling { max: 3, ..Scaling::default() });
    };
    bench.send(register(1, keep, with_another)).unwrap();
    assert_eq!(counts(&bench), [3, 1]);
    assert_eq!(bench.ledger.read(&Query::ScalableJobs { namespace: None }).jobs.len(), 1);
}

#[test]
fn an_evaluation_takes_the_priority_asked_for_and_can_be_deleted_only_once_it_has_ended() {
    let mut bench = Bench::new(1);
    let urgent = register(2, Terms { eval_priority: Some(90), ..Terms::default() }, |_| {});
    let Ok(Effect::Job { eval: Some(eval), .. }) = bench.send(urgent) else { panic!("no evaluation") };
    assert_eq!(bench.ledger.eval(eval).unwrap().priority, 90);
    assert!(matches!(bench.send(OperatorCommand::DeleteEvals(vec![eval])), Err(Refusal::Conflict(_))));

    let stop = OperatorCommand::StopJob { job: key(), purge: false, no_shutdown_delay: false, eval_priority: None };
    bench.send(stop).unwrap();
    bench.send(OperatorCommand::DeleteEvals(vec![eval, eval])).unwrap();
    assert!(bench.ledger.eval(eval).is_none());
}

#[test]
fn only_the_latest_notes_are_kept_and_a_refused_scale_leaves_none() {
    let mut bench = Bench::new(1);
    let note = |number: u32| Box::new(ScalingNote { message: number.to_string(), ..ScalingNote::default() });
    let scale = |count| OperatorCommand::ScaleJob {
        job: key(),
        group: "a".into(),
        count,
        remove: Vec::new(),
        note: Some(note(count)),
    };
    for number in 0..20 {
        bench.send(OperatorCommand::NoteScaling { job: key(), group: "a".into(), note: note(number) }).unwrap();
    }
    bench.send(scale(2)).unwrap();
    bench.send(scale(u32::MAX)).unwrap_err();

    let job = bench.ledger.job_named(&key()).unwrap();
    let events = job.scalings.as_ref().unwrap();
    assert_eq!((events.len(), events[0].note.message.as_str(), job.version.number), (20, "1", 1));
    assert_eq!((events[19].previous, events[19].count, events[19].eval), (1, Some(2), job.evals.pending));
}
