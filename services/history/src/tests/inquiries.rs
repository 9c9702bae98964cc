use drover_model::*;

use super::bench::*;
use crate::Store;
use crate::store::Error;

super::on_both! {
    every_filter_narrows_listings_and_totals_alike,
    pages_cover_a_listing_once_although_times_are_equal,
    collected_work_comes_back_whole_but_for_its_payload,
    every_version_is_kept_and_collection_adds_none,
    the_audit_trail_names_who_did_what_and_takes_any_text,
    an_answer_has_only_the_latest_allocations_events_and_gaps,
}

async fn every_filter_narrows_listings_and_totals_alike(open: impl Fn() -> Store) {
    let (mut bench, store) = (Bench::new(), open());
    bench.register_parent("report");
    bench.run_children("report", 3);
    bench.now = bench.now + Span::hours(1);
    let child = bench.dispatch("report");
    bench.finish(&child, NODES[1], Progress::Failed(Failure::Exit(7)));
    bench.register(batch("report-2"));
    bench.finish(&key("report-2"), NODES[1], Progress::Halted);
    bench.finish(&key("report-2"), NODES[0], Progress::Succeeded);
    bench.drain(&store).await;

    let all = Sieve::default;
    for (sieve, expected) in [
        (all(), (5, 6)),
        (Sieve { namespace: Some("default".into()), ..all() }, (5, 6)),
        (Sieve { namespace: Some("other".into()), ..all() }, (0, 0)),
        (Sieve { job: Some("report".into()), ..all() }, (4, 4)),
        (Sieve { job: Some(child.id.clone()), ..all() }, (1, 1)),
        (Sieve { job: Some("report%' OR ''='".into()), ..all() }, (0, 0)),
        (Sieve { job_text: Some("EPOR".into()), ..all() }, (5, 6)),
        (Sieve { job_text: Some("rt-".into()), ..all() }, (1, 2)),
        (Sieve { job_text: Some("r%t".into()), ..all() }, (0, 0)),
        (Sieve { job_text: Some("rep_rt".into()), ..all() }, (0, 0)),
        (Sieve { job_text: Some("!r".into()), ..all() }, (0, 0)),
        (Sieve { ending: Some(Ending::Failed), ..all() }, (1, 1)),
        (Sieve { ending: Some(Ending::Interrupted), ..all() }, (0, 1)),
        (Sieve { node: Some("south".into()), ..all() }, (2, 2)),
        (Sieve { node: Some("aa".into()), ..all() }, (4, 4)),
        (Sieve { since: Some(bench.now), ..all() }, (2, 3)),
        (Sieve { until: Some(bench.now), ..all() }, (3, 3)),
        (Sieve { job: Some("report".into()), node: Some("bb".into()), since: Some(bench.now), ..all() }, (1, 1)),
    ] {
        let jobs = ask(&store, Inquiry::Jobs(sieve.clone(), Leaf::default())).await.jobs;
        let allocs = ask(&store, Inquiry::Allocs(sieve.clone(), Leaf::default())).await.allocs;
        assert_eq!((jobs.len() as u64, allocs.len() as u64), expected, "{sieve:?}");
        assert_eq!(totals(&store, sieve.clone()).await, expected, "{sieve:?}");
    }
}

async fn pages_cover_a_listing_once_although_times_are_equal(open: impl Fn() -> Store) {
    let (mut bench, store) = (Bench::new(), open());
    bench.register_parent("report");
    for _ in 0..3 {
        bench.run_children("report", 5);
        bench.now = bench.now + Span(1);
    }
    bench.drain(&store).await;
    let listings: [fn(Leaf) -> Inquiry; 3] = [
        |leaf| Inquiry::Jobs(Sieve::default(), leaf),
        |leaf| Inquiry::Allocs(Sieve::default(), leaf),
        |leaf| Inquiry::Deeds { sieve: Sieve::default(), actor: None, leaf },
    ];
    for listing in listings {
        let (whole, mut seen) = (ask(&store, listing(Leaf::default())).await.bookmarks, Vec::new());
        loop {
            let page = ask(&store, listing(Leaf { after: seen.last().cloned().unwrap_or_default(), size: 4 })).await;
            seen.extend(page.bookmarks);
            if !page.more {
                break;
            }
        }
        assert!(whole.len() >= 15 && seen == whole, "{seen:?}");
        assert!(matches!(store.answer(&listing(Leaf { after: "x.y".into(), size: 0 })).await, Err(Error::Bookmark)));
    }
}

async fn collected_work_comes_back_whole_but_for_its_payload(open: impl Fn() -> Store) {
    let (mut bench, store) = (Bench::new(), open());
    bench.register_parent("report");
    let child = bench.dispatch("report");
    let alloc = bench.place(&child, NODES[1]);
    for latest in [10, 14, 22] {
        bench.report(alloc, Progress::Running, events(latest - 10..latest));
    }
    bench.report(alloc, Progress::Failed(Failure::Exit(7)), events(16..26));
    bench
        .send(OperatorCommand::StopJob {
            job: key("report"),
            purge: true,
            no_shutdown_delay: false,
            eval_priority: None,
        })
        .unwrap();
    bench.send(OperatorCommand::CollectGarbage).unwrap();
    assert!(bench.ledger.job_named(&child).is_none() && bench.ledger.alloc(alloc).is_none());
    bench.drain(&store).await;

    let found = ask(&store, Inquiry::Job(child)).await;
    let job = &found.jobs[0];
    assert_eq!((job.reason().as_str(), job.summary.groups["work"].exhausted), ("failed: exit 7", 1));
    assert!(job.record.child.as_ref().unwrap().input().unwrap().payload.is_empty());
    assert_eq!((found.allocs[0].alloc.id, found.spec.unwrap().id.as_str()), (alloc, "report"));
    let found = ask(&store, Inquiry::Alloc { prefix: alloc.short().into() }).await;
    assert_eq!(found.allocs[0].alloc.tasks[0].events, events(0..26));
    assert_eq!(found.allocs[0].node.as_ref().unwrap().name, "south");
}

async fn every_version_is_kept_and_collection_adds_none(open: impl Fn() -> Store) {
    let (mut bench, store) = (Bench::new(), open());
    bench.register(batch("tuned"));
    bench
        .send(OperatorCommand::StopJob {
            job: key("tuned"),
            purge: true,
            no_shutdown_delay: false,
            eval_priority: None,
        })
        .unwrap();
    (1..=30).for_each(|priority| bench.register(Job { priority, ..batch("tuned") }));
    bench.finish(&key("tuned"), NODES[0], Progress::Succeeded);
    bench.send(OperatorCommand::CollectGarbage).unwrap();
    bench.drain(&store).await;

    let first = ask(&store, Inquiry::Versions(key("tuned"), Leaf::default())).await;
    let leaf = Leaf { after: first.bookmarks.last().unwrap().clone(), size: 0 };
    let versions = [first.versions, ask(&store, Inquiry::Versions(key("tuned"), leaf)).await.versions].concat();
    let told =
        versions.iter().map(|it| (it.version.number, it.spec.priority, it.before.as_ref().map(|it| it.priority)));
    let expected = (0..30).rev().map(|number| (u64::from(number), number + 1, (number > 0).then_some(number)));
    assert_eq!(Vec::from_iter(told), Vec::from_iter(expected));
    let ends = ask(&store, Inquiry::Jobs(Sieve::default(), Leaf::default())).await.jobs;
    assert_eq!(Vec::from_iter(ends.iter().map(|job| job.ending)), [Ending::Succeeded, Ending::Stopped]);
}

async fn the_audit_trail_names_who_did_what_and_takes_any_text(open: impl Fn() -> Store) {
    let (mut bench, store) = (Bench::new(), open());
    bench.register_parent("report");
    let child = bench.dispatch("report");
    let alloc = bench.place(&child, NODES[1]);
    bench.send_as("deploy (1)", OperatorCommand::StopAlloc { alloc, no_shutdown_delay: false }).unwrap();
    bench.send_as("oncall (2)", OperatorCommand::SetEligible { node: NODES[1], eligible: false }).unwrap();
    let odd = String::from_iter((0..4000).filter_map(|n| char::from_u32(n * 7919 % 50_000)));
    bench
        .send_as(
            "deploy (1)",
            OperatorCommand::StopJob { job: key(&odd), purge: false, no_shutdown_delay: false, eval_priority: None },
        )
        .unwrap_err();
    bench.drain(&store).await;

    let actions = |deeds: Vec<Deed>| Vec::from_iter(deeds.into_iter().map(|deed| deed.action));
    let of_job = deeds(&store, Sieve { job: Some("report".into()), ..Sieve::default() }).await;
    assert_eq!((&of_job[0].job, of_job[0].alloc, &*of_job[0].node_name), (&child.id, Some(alloc), "south"));
    assert_eq!(actions(of_job), ["allocation.stop", "job.dispatch", "job.run"]);
    let on_node = Sieve { namespace: Some("default".into()), node: Some("south".into()), ..Sieve::default() };
    assert_eq!(actions(deeds(&store, on_node).await), ["node.disable", "allocation.stop"]);
    let refused = deeds(&store, Sieve { ending: Some(Ending::Failed), ..Sieve::default() }).await;
    assert!(refused[0].refusal.is_some() && refused[0].job.starts_with('\u{fffd}'));
    let by = Inquiry::Deeds { sieve: Sieve::default(), actor: Some("deploy".into()), leaf: Leaf::default() };
    let by = ask(&store, by).await.deeds.into_iter().map(|entry| entry.deed).collect();
    assert_eq!(actions(by), ["job.stop", "allocation.stop"]);
}

async fn an_answer_has_only_the_latest_allocations_events_and_gaps(open: impl Fn() -> Store) {
    let (mut bench, store) = (Bench::new(), open());
    bench.register_parent("report");
    bench.drain(&store).await;
    for _ in 0..101 {
        bench.acknowledge(&bench.outbox(0), 5_000);
        bench.run_children("report", 5);
        bench.drain(&store).await;
        bench.now = bench.now + Span::seconds(1);
    }
    let gaps = ask(&store, Inquiry::Totals(Sieve::default())).await.gaps;
    assert_eq!((gaps.len(), gaps[0].since + Span::seconds(1)), (100, bench.now));

    bench.register(batch("restless"));
    (0..1000).for_each(|_| _ = bench.finish(&key("restless"), NODES[0], Progress::Halted));
    bench.now = bench.now + Span::seconds(1);
    let last = bench.place(&key("restless"), NODES[0]);
    (0..100).for_each(|tens| bench.report(last, Progress::Running, events(tens * 10..tens * 10 + 10)));
    bench.report(last, Progress::Succeeded, events(1000..1010));
    bench.drain(&store).await;
    let allocs = ask(&store, Inquiry::Job(key("restless"))).await.allocs;
    assert_eq!((allocs.len(), allocs[0].alloc.id), (1000, last));
    let found = ask(&store, Inquiry::Alloc { prefix: last.to_string().into() }).await;
    assert_eq!(found.allocs[0].alloc.tasks[0].events, events(10..1010));
}
