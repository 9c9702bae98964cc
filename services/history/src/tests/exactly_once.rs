use drover_model::*;

use super::bench::*;
use crate::Store;

super::on_both! {
    batches_that_overlap_or_race_leave_each_row_once,
    a_restore_neither_repeats_the_old_epoch_nor_hides_the_new,
    a_full_outbox_leaves_one_gap_that_accounts_for_what_is_missing,
    old_rows_go_and_what_later_rows_need_stays,
}

async fn batches_that_overlap_or_race_leave_each_row_once(open: impl Fn() -> Store) {
    let (mut bench, first, second) = (Bench::new(), open(), open());
    bench.register_parent("report");
    bench.run_children("report", 150);
    let (part, all) = (bench.outbox(20_000), bench.outbox(u64::MAX));
    assert!(part.chronicles.len() < all.chronicles.len() / 2);
    write(&first, &part).await;
    let (one, other) = tokio::join!(write(&first, &all), write(&second, &all));
    assert!((one == 0) != (other == 0), "{one} and {other} rows");
    assert_eq!(write(&second, &part).await, 0);
    assert_eq!(totals(&first, Sieve::default()).await, (150, 150));
    assert_eq!(deeds(&first, Sieve::default()).await.len(), 151);
}

async fn a_restore_neither_repeats_the_old_epoch_nor_hides_the_new(open: impl Fn() -> Store) {
    let (mut old, store) = (Bench::new(), open());
    old.register_parent("report");
    old.run_children("report", 2);
    let spanning = old.dispatch("report");
    let alloc = old.place(&spanning, NODES[0]);
    let mut new = old.restored();
    old.report(alloc, Progress::Succeeded, events(0..2));
    old.run_children("report", 5);
    let late = old.outbox(u64::MAX);
    old.drain(&store).await;

    // These take the same indexes as the five did.
    new.report(alloc, Progress::Succeeded, events(0..2));
    new.run_children("report", 3);
    new.acknowledge(&late, ROOMY);
    new.drain(&store).await;
    assert_eq!(totals(&store, Sieve::default()).await, (2 + 1 + 5 + 3, 11));
    assert_eq!(deeds(&store, Sieve::default()).await.len(), 1 + 11);
}

async fn a_full_outbox_leaves_one_gap_that_accounts_for_what_is_missing(open: impl Fn() -> Store) {
    let (mut bench, store) = (Bench::new(), open());
    bench.register_parent("report");
    bench.drain(&store).await;
    bench.acknowledge(&bench.outbox(0), 20_000);
    let since = bench.now;
    for _ in 0..100 {
        bench.run_children("report", 1);
        bench.now = bench.now + Span::seconds(1);
        assert!(bench.ledger.outbox_weight() <= 20_000);
    }
    bench.drain(&store).await;
    let [gap] = ask(&store, Inquiry::Totals(Sieve::default())).await.gaps[..] else { panic!("there is one gap") };
    let (jobs, allocs) = totals(&store, Sieve::default()).await;
    assert!(jobs > 0 && gap.since == since);
    assert_eq!(gap.facts + jobs + allocs + deeds(&store, Sieve::default()).await.len() as u64, 1 + 300);
    let later = Sieve { since: Some(gap.until + Span(1)), ..Sieve::default() };
    assert_eq!(ask(&store, Inquiry::Totals(later)).await.gaps, []);
}

async fn old_rows_go_and_what_later_rows_need_stays(open: impl Fn() -> Store) {
    let (mut bench, store) = (Bench::new(), open());
    bench.register_parent("report");
    bench.run_children("report", 3);
    bench.drain(&store).await;
    bench.now = bench.now + Span::hours(1);
    let child = bench.dispatch("report");
    bench.finish(&child, NODES[0], Progress::Succeeded);
    bench.drain(&store).await;

    // A child has a job, an allocation, two events and its dispatch. The parent has a version and its submission.
    assert_eq!(store.prune(bench.now).await.unwrap(), 3 * 5 + 2);
    assert_eq!(totals(&store, Sieve::default()).await, (1, 1));
    assert_eq!(ask(&store, Inquiry::Job(child)).await.spec.unwrap().id, "report");
    assert_eq!(store.prune(bench.now + Span(1)).await.unwrap(), 5 + 1);
}

#[test]
fn a_ledger_that_nobody_drains_levels_off() {
    let mut bench = Bench::new();
    let mut most = Vec::new();
    for _ in 0..4 {
        for number in 0..250 {
            bench.register(batch(&format!("job-{number}")));
            bench
                .send(OperatorCommand::StopJob {
                    job: key(&format!("job-{number}")),
                    purge: true,
                    no_shutdown_delay: false,
                    eval_priority: None,
                })
                .unwrap();
        }
        let is_kept_for_history =
            |record: &Change| matches!(record, Change::Put(Record::Chronicle(_) | Record::Spec(_)));
        most.push(bench.ledger.freeze().records().filter(is_kept_for_history).count());
    }
    assert!(most[3] < 1000 && bench.ledger.outbox_weight() <= 1 << 20, "{most:?}");

    bench.acknowledge(&bench.outbox(u64::MAX), ROOMY);
    assert!(!bench.ledger.freeze().records().any(|record| matches!(record, Change::Put(Record::Spec(_)))));
}
