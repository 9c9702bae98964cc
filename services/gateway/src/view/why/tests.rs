use std::sync::Arc;

use drover_model::job::{Hook, Lifecycle, OnUpdate, Periodic, Task, Update};
use drover_model::*;

use super::*;
use crate::sample;

const NOW: Timestamp = Timestamp::from_unix_seconds(1000);

/// A job whose slots are all in `state`, each with an allocation that `edit` has been over.
fn placed(job: Job, state: SlotState, edit: impl Fn(&mut Allocation)) -> Excerpt {
    let count = job.groups[0].count;
    let mut excerpt = sample::job_excerpt(job, GroupSummary { starting: count.into(), ..GroupSummary::default() });
    for index in 0..count {
        excerpt.slots.push(Arc::new(Slot { state, ..sample::slot(index) }));
        sample::add_alloc(&mut excerpt, index, None);
        edit(Arc::make_mut(&mut excerpt.allocs[index as usize]));
    }
    excerpt
}

fn task(name: &str, phase: TaskPhase, events: &[(TaskEventKind, &str)]) -> TaskState {
    let events = events.iter().map(|&(kind, message)| TaskEvent { time: NOW, kind, message: message.into() }).collect();
    let (failed, started_at) = (phase == TaskPhase::Dead, Some(NOW));
    TaskState {
        name: name.into(),
        phase,
        failed,
        restarts: 1,
        last_restart: None,
        started_at,
        finished_at: None,
        events,
    }
}

fn exit(exit_code: i32, out_of_memory: bool) -> (TaskEventKind, &'static str) {
    (TaskEventKind::Terminated { exit_code, signal: None, out_of_memory }, "")
}

fn restart(seconds: u64) -> (TaskEventKind, &'static str) {
    (TaskEventKind::Restarting { delay: Span::seconds(seconds) }, "")
}

fn view(excerpt: &Excerpt) -> JobView<'_> {
    JobView::all(excerpt).next().unwrap()
}

fn findings(excerpt: &Excerpt) -> Vec<Finding> {
    view(excerpt).diagnose(&[], NOW).findings
}

fn only(excerpt: &Excerpt) -> Finding {
    let [finding] = findings(excerpt).try_into().unwrap();
    finding
}

fn record(excerpt: &mut Excerpt) -> &mut JobRecord {
    Arc::make_mut(&mut excerpt.jobs[0])
}

fn blocked(around: Circumstances, edit: impl FnOnce(&mut Unplaced)) -> Finding {
    let mut excerpt = sample::job_excerpt(sample::job(3), GroupSummary { queued: 3, ..GroupSummary::default() });
    let mut eval = sample::blocked_eval();
    edit(&mut Arc::make_mut(&mut eval.unplaced)[0]);
    record(&mut excerpt).evals.blocked = Some(eval.id);
    (excerpt.evals, excerpt.circumstances) = (vec![Arc::new(eval)], Some(Box::new(around)));
    only(&excerpt)
}

#[test]
fn unplaced_work_says_what_is_missing_and_by_how_much() {
    let small = blocked(Circumstances::default(), |work| work.most_free.memory_mb = 4000);
    assert_eq!((small.cause, small.allocations, small.shortfall().unwrap().memory_mb), (Cause::NoRoom, 3, 5000));
    assert_eq!(small.details[1], "the node with the most memory free is 5000 MiB short");

    let ruled_out = blocked(Circumstances::default(), |work| {
        (work.exhausted, work.filtered) = ([].into(), [("${meta.rack} = r9".into(), 4)].into());
    });
    assert_eq!(
        (ruled_out.cause, &*ruled_out.details[0]),
        (Cause::Constraint, "${meta.rack} = r9 rules out 4 of 4 nodes")
    );

    let (absent_nodes, nodes_elsewhere) = ([(Absence::Down, 2)].into(), [("west".into(), 1)].into());
    let none = blocked(Circumstances { absent_nodes, nodes_elsewhere, ..Default::default() }, |work| {
        (work.available, work.exhausted) = Default::default();
    });
    assert_eq!((none.cause, &*none.details[1]), (Cause::NoNodes, "2 nodes of its datacenters are down"));
    assert!(none.details[2].ends_with("while west has 1 node"));
}

#[test]
fn a_taken_port_names_its_holder_only_to_a_token_that_may_see_it() {
    let told = |namespace: &str| {
        let holder = PortHolder::Alloc { job: JobKey::new("other", "db"), id: AllocId::MAX, leaving: false };
        let taken_ports = vec![TakenPort { group: "g".into(), port: 80, node: Some("n1".into()), holder }];
        let circumstances = Some(Box::new(Circumstances { taken_ports, ..Circumstances::default() }));
        let (mut excerpt, mut rules) = (Excerpt { circumstances, ..Excerpt::default() }, access::Rules::default());
        rules.grant(access::Subject::Namespace, namespace, [access::Capability::ReadJob]);
        let permissions = access::Permissions::Limited { rules, token: None, policies: [].into() };
        permissions.redact(&Query::Why(JobKey::new("default", "web")), access::Sight::USUAL, &mut excerpt);
        let lack = Lack::StaticPort { label: "http".into(), port: 80 };
        let finding = blocked(*excerpt.circumstances.unwrap(), |work| work.exhausted = [(lack, 4)].into());
        assert_eq!(finding.cause, Cause::PortTaken);
        finding.details[1].clone()
    };
    assert_eq!(told("*"), r#"on node "n1", port 80 is held by allocation ffffffff of job "db" in namespace "other""#);
    assert_eq!(told("default"), "on one node, port 80 is held by a job that this token may not see");
}

#[test]
fn a_missing_scheduler_is_told_from_a_busy_one() {
    let said = |waited, since_last_plan| {
        let mut excerpt = sample::job_excerpt(sample::job(1), GroupSummary { queued: 1, ..GroupSummary::default() });
        let stamp = Stamp::new(Index(6), NOW - Span::seconds(waited));
        let eval = Evaluation { status: EvalStatus::Pending, stamp, ..sample::blocked_eval() };
        record(&mut excerpt).evals.pending = Some(eval.id);
        let around = Circumstances { last_planned: NOW - Span::seconds(since_last_plan), ..Circumstances::default() };
        (excerpt.evals, excerpt.circumstances) = (vec![Arc::new(eval)], Some(Box::new(around)));
        only(&excerpt).message
    };
    assert_eq!(said(0, 500), "a scheduler is about to plan it");
    assert_eq!(said(60, 1), "it waits its turn for a scheduler");
    assert_eq!(said(60, 50), "no scheduler has picked it up");
}

#[test]
fn each_way_in_which_a_task_is_held_up_has_its_cause() {
    use TaskEventKind::*;
    use TaskPhase::{Pending, Running};
    let (asked, started) = ((RestartSignaled, ""), (Started, ""));
    let rows: [(_, &[_], _, _); 9] = [
        (Pending, &[(Waiting, "Waiting for variable db")], Cause::Dependency, "is waiting for variable db"),
        (Pending, &[(DownloadingArtifacts, "")], Cause::Artifact, "its artifacts to download"),
        (Pending, &[(Driver, "Pulling redis")], Cause::Image, "is waiting for its driver"),
        (Pending, &[(ArtifactFailure, "404"), restart(5), (DownloadingArtifacts, "")], Cause::StartError, "start: 404"),
        (Pending, &[exit(7, false), restart(5)], Cause::RestartLoop, "ends (exit 7) and is restarted"),
        (Running, &[exit(0, true), restart(5), started], Cause::RestartLoop, "ends (out of memory) and is restarted"),
        (Pending, &[asked, exit(143, false), restart(5)], Cause::RestartLoop, "for its failing checks"),
        (Running, &[asked, exit(143, false), restart(0), started], Cause::Running, "running"),
        (Running, &[(DriverFailure, "busy"), restart(5), started], Cause::Running, "running"),
    ];
    for (phase, events, cause, ending) in rows {
        let finding = only(&placed(sample::job(1), SlotState::Filled, |alloc| {
            (alloc.tasks, alloc.running_since) = (vec![task("t", phase, events)], (phase == Running).then_some(NOW));
        }));
        assert!(finding.cause == cause && finding.message.ends_with(ending), "{finding:?}");
    }
}

#[test]
fn a_main_task_waits_for_its_prestart_task() {
    let mut job = sample::job(1);
    let lifecycle = Some(Lifecycle { hook: Hook::Prestart, sidecar: false });
    job.groups[0].tasks.push(Task { name: "init".into(), lifecycle, ..Task::default() });
    let received = [(TaskEventKind::Received, "")];
    let tasks = vec![task("t", TaskPhase::Pending, &received), task("init", TaskPhase::Running, &received)];
    let finding = only(&placed(job, SlotState::Filled, |alloc| alloc.tasks = tasks.clone()));
    assert_eq!(finding.message, r#"task "t" is waiting for prestart task "init""#);
}

#[test]
fn a_failing_check_is_named_with_what_it_found() {
    let output = "GET /health answered 500".to_owned();
    let (on_update, status) = (OnUpdate::RequireHealthy, CheckStatus::Critical);
    let checks = vec![CheckResult { name: "answers".into(), on_update, status, since: NOW, output, http_status: None }];
    let (id, address, tags, meta) = Default::default();
    let (name, registry) = ("web".into(), Registry::Catalogue);
    let instances = vec![ServiceInstance { id, name, task: None, registry, address, port: 80, tags, meta, checks }];
    let services = Some(Arc::new(Announcement { spec: SpecId(5), instances }));
    let finding = only(&placed(sample::job(2), SlotState::Filled, |alloc| alloc.services = services.clone()));
    assert_eq!(finding.message, r#"check "answers" of service "web" is critical"#);
    assert_eq!((&*finding.details[0], finding.allocations, &*finding.task), ("GET /health answered 500", 2, "t"));
}

#[test]
fn failures_say_what_comes_next_and_nodes_what_became_of_them() {
    let failed = |alloc: &mut Allocation| {
        alloc.outcome = Some(Outcome::Failed(Failure::Exit(7)));
        alloc.tasks = vec![task("t", TaskPhase::Dead, &[exit(7, false), (TaskEventKind::NotRestarting, "No more")])];
    };
    let due = NOW + Span::seconds(30);
    let retrying = SlotState::Retrying { node: NodeId::MIN, delay: Span::seconds(30), due };
    let delayed = only(&placed(sample::job(1), retrying, failed));
    assert_eq!(delayed.message, r#"task "t" failed (exit 7), and waits out its reschedule delay"#);
    assert_eq!((delayed.next, &*delayed.details[0], delayed.witness().is_some()), (Some(due), "No more", true));

    let mut replaced = placed(sample::job(2), SlotState::Filled, |alloc| match alloc.slot.index {
        0 => {
            failed(alloc);
            alloc.next = Some(sample::slot(1).current);
        }
        _ => {
            let retry = Retry { at: NOW, failed: sample::slot(0).current, node: alloc.node, delay: Span::ZERO };
            (alloc.retries, alloc.stamp.created_at) = ([retry].into(), NOW);
        }
    });
    replaced.slots.remove(0);
    assert_eq!(findings(&replaced)[0].message, r#"task "t" failed (exit 7), and has just been replaced"#);

    let cause = |state, edit: &dyn Fn(&mut Allocation)| only(&placed(sample::job(1), state, edit)).cause;
    assert_eq!(cause(SlotState::Exhausted, &failed), Cause::OutOfRetries);
    assert_eq!(cause(SlotState::Done, &|it| it.outcome = Some(Outcome::Succeeded)), Cause::Succeeded);
    assert_eq!(cause(SlotState::Vacant, &|it| it.outcome = Some(Outcome::Lost)), Cause::NodeLost);
    assert_eq!(cause(SlotState::Filled, &|it| it.stop = Some(StopReason::Drained)), Cause::NodeDraining);
    let preempted =
        |it: &mut Allocation| (it.outcome, it.stop) = (Some(Outcome::Interrupted), Some(StopReason::Preempted));
    assert_eq!(cause(SlotState::Vacant, &preempted), Cause::Displaced);
    let preemption = Some(Box::new(Preemption { awaits: vec![AllocId::MAX], ..Preemption::default() }));
    assert_eq!(cause(SlotState::Filled, &|it| it.preemption = preemption.clone()), Cause::Preempting);
    let cut_off = Some(CutOff { since: NOW, lost_at: None });
    assert_eq!(cause(SlotState::Filled, &|it| it.cut_off = cut_off), Cause::NodeDisconnected);
}

#[test]
fn ten_thousand_allocations_give_a_short_answer_even_if_each_has_its_own_message() {
    let found = findings(&placed(sample::job(10_000), SlotState::Filled, |alloc| {
        let error = (TaskEventKind::DriverFailure, &*format!("no such file in {}", alloc.id));
        alloc.tasks = vec![task("t", TaskPhase::Pending, &[error, restart(5)])];
    }));
    let sizes = Vec::from_iter(found.iter().map(|finding| (finding.allocations, finding.examples.len())));
    assert_eq!(sizes, [(1, 1), (1, 1), (9998, 3)]);
}

#[test]
fn a_deployment_that_needs_an_operator_says_so() {
    let cause = |status, healthy| {
        let mut excerpt = sample::job_excerpt(sample::job(1), GroupSummary::default());
        let scope = Some(Scope::Canaries { count: 1, fallback: Release { version: 0, spec: SpecId(5) } });
        let groups = [("g".into(), Rollout { scope, healthy, ..Rollout::new(Update::default(), 1) })].into();
        let JobRecord { incarnation: job, key, stamp, .. } = record(&mut excerpt).clone();
        let ((id, version_index, reason, reverted_to), version) = (Default::default(), 1);
        record(&mut excerpt).version.deployment = Some(id);
        let deployment =
            Deployment { id, job, key, version, version_index, status, reason, reverted_to, groups, stamp };
        excerpt.deployments.push(Arc::new(deployment));
        only(&excerpt).cause
    };
    assert_eq!(cause(DeploymentStatus::Running, 0), Cause::Deploying);
    assert_eq!(cause(DeploymentStatus::Running, 1), Cause::AwaitsPromotion);
    assert_eq!(cause(DeploymentStatus::Paused, 1), Cause::DeploymentPaused);
    assert_eq!(cause(DeploymentStatus::Failed, 0), Cause::DeploymentFailed);
}

#[test]
fn a_parent_answers_for_its_children() {
    let periodic = Some(Periodic { crons: vec!["@daily".into()], prohibit_overlap: true, ..Periodic::default() });
    let mut parent = sample::job_excerpt(Job { periodic, ..sample::job(1) }, GroupSummary::default());
    (record(&mut parent).last_tick, record(&mut parent).next_tick) = (Some(NOW), Some(NOW + Span::hours(24)));
    let family = Family { active: 1, ..Family::default() };
    parent.circumstances = Some(Box::new(Circumstances { family, ..Circumstances::default() }));
    let running = placed(sample::job(1), SlotState::Filled, |alloc| alloc.running_since = Some(NOW));
    let mut failed =
        placed(sample::job(1), SlotState::Exhausted, |it| it.outcome = Some(Outcome::Failed(Failure::Exit(7))));
    record(&mut failed).status = JobStatus::Dead;
    failed.summaries =
        sample::job_excerpt(sample::job(1), GroupSummary { exhausted: 1, ..Default::default() }).summaries;

    let found = view(&parent).diagnose(&[view(&running), view(&failed), view(&failed)], NOW).findings;
    let causes = Vec::from_iter(found.iter().map(|finding| (finding.cause, finding.allocations)));
    assert_eq!(causes, [(Cause::ChildrenFailed, 0), (Cause::OutOfRetries, 2), (Cause::Overlap, 0), (Cause::Idle, 0)]);
    assert_eq!(found[3].next, Some(NOW + Span::hours(24)));
}
