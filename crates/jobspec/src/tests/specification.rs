//! The schema and the model hold the same things, with Nomad's defaults.

use std::collections::BTreeSet;

use drover_model::job::{Disconnect, Group, JobKind, ReschedulePolicy, RestartPolicy, Task};
use drover_model::{Job, Span, codec};
use serde_json::json;

use super::{EVERYTHING, EVERYTHING_JSON, LATER, admit, document, job, job_with};
use crate::json::{self, Absent};
use crate::schema::{Field, JOB, Role, Schema};
use crate::tree::Block;
use crate::{Defaults, Document, EXAMPLE, bind, to_nomad_json};

/// The settings that are given back as others. Each has a test of its own below.
const REWRITTEN: [&str; 7] = [
    "job.migrate",
    "job.reschedule",
    "periodic.cron",
    "group.max_client_disconnect",
    "group.stop_after_client_disconnect",
    "group.prevent_reschedule_on_lost",
    "resources.disk",
];

fn is_given_back(schema: &Schema, field: &Field) -> bool {
    matches!(field.role, Role::Setting | Role::Label)
        && !REWRITTEN.contains(&&*format!("{}.{}", schema.word, field.word))
}

fn check_kept(written: &Block, given_back: &Block, seen: &mut BTreeSet<*const Field>) {
    for entry in written.entries.iter().filter(|entry| is_given_back(written.schema, entry.field)) {
        let name = format!("{}.{}", written.schema.word, entry.field.word);
        let kept = given_back.entry_of(entry.field).unwrap_or_else(|| panic!("{name} is lost"));
        seen.insert(entry.field);
        assert_eq!(entry.blocks().len(), kept.blocks().len(), "{name}");
        entry.blocks().iter().zip(kept.blocks()).for_each(|(written, kept)| check_kept(written, kept, seen));
        let [before, after] = [entry, kept].map(|entry| json::setting(entry.field, &entry.value, Absent::Pruned));
        assert!(entry.field.schema().is_some() || before == after || before == "set_contains_all", "{name}: {after}");
    }
}

fn check_seen(schema: &'static Schema, seen: &BTreeSet<*const Field>) {
    for field in schema.fields.iter().filter(|field| is_given_back(schema, field)) {
        assert!(seen.contains(&std::ptr::from_ref(field)), "no sample sets {}.{}", schema.word, field.word);
        field.schema().into_iter().for_each(|schema| check_seen(schema, seen));
    }
}

#[test]
fn every_setting_of_the_schema_is_held_by_the_model() {
    let start_first = job_with("", "migrate { start_first = true }", "");
    let mut seen = BTreeSet::new();
    for text in [EVERYTHING, LATER, &start_first] {
        check_kept(&json::read(document(text).to_json()).job, &bind::encode(&JOB, &job(text)), &mut seen);
    }
    check_seen(&JOB, &seen);
}

#[test]
fn a_job_survives_being_given_back_and_being_stored() {
    for job in [EVERYTHING, LATER, EXAMPLE].map(job) {
        let given_back = Document::from_json(to_nomad_json(&job));
        assert_eq!(given_back.warnings().to_string(), "");
        assert_eq!(given_back.decode(&Defaults::default()).unwrap(), job);
        assert_eq!(codec::decode::<Job>(&codec::encode(&job)).unwrap(), job);
    }
}

#[test]
fn hcl_means_what_it_means_to_nomad() {
    assert_eq!(document(EVERYTHING_JSON).warnings().to_string(), "");
    let (ours, nomads) = (job(EVERYTHING), job(EVERYTHING_JSON));
    let without_connect = |mut job: Job| {
        // Kept as written, and Nomad writes out every false.
        job.groups.iter_mut().flat_map(|group| &mut group.services).for_each(|service| service.connect = None);
        job.groups.iter_mut().flat_map(|group| &mut group.tasks).for_each(|task| task.scaling.clear());
        job
    };
    assert_eq!(crate::diff(Some(&without_connect(nomads)), &without_connect(ours)).to_string(), "  job \"all\"\n");
}

#[test]
fn a_job_that_says_nothing_is_the_default() {
    let config = [("command".into(), json!("/bin/true"))].into();
    let task = Task { name: "t".into(), driver: "raw_exec".into(), config, ..Task::default() };
    let group = Group { name: "g".into(), tasks: vec![task], ..Group::default() };
    let expected = Job { id: "j".into(), name: "j".into(), groups: vec![group], ..Job::default() };
    assert_eq!(admit(&job_with("", "", "")).unwrap(), expected);

    let stored = String::from_utf8_lossy(&codec::encode(&expected)).into_owned();
    assert!(!["services", "templates", "periodic", "disconnect"].iter().any(|absent| stored.contains(absent)));
}

#[test]
fn policies_are_laid_over_the_defaults_of_the_type_then_the_job_then_the_group() {
    let job = job(&job_with(
        r#"type = "batch"; reschedule {; attempts = 3; delay = "6s"; }"#,
        r#"reschedule { delay = "7s" }; restart { delay = "1s" }"#,
        "restart { attempts = 9 }",
    ));
    let group = &job.groups[0];
    let batch = ReschedulePolicy::default_for(JobKind::Batch);
    assert_eq!(group.reschedule, ReschedulePolicy { attempts: 3, delay: Span::seconds(7), ..batch });
    assert_eq!((batch.interval, batch.unlimited), (Span::hours(24), false));
    let restart = RestartPolicy { attempts: 9, delay: Span::seconds(1), interval: Span::hours(24), ..group.restart };
    assert_eq!((group.restart.attempts, group.tasks[0].restart), (3, restart));

    let job = self::job(&job_with("migrate { max_parallel = 4 }", r#"migrate { min_healthy_time = "1s" }"#, ""));
    assert_eq!((job.groups[0].migrate.max_parallel, job.groups[0].migrate.min_healthy_time), (4, Span::seconds(1)));
}

#[test]
fn older_spellings_mean_the_newer() {
    let disconnect = |lines| job(&job_with("", lines, "")).groups[0].disconnect;
    let kept = Disconnect { lost_after: Some(Span::hours(1)), replace: false, ..Disconnect::default() };
    assert_eq!(disconnect(r#"max_client_disconnect = "1h"; prevent_reschedule_on_lost = true"#), kept);
    assert_eq!(disconnect(r#"stop_after_client_disconnect = "1m""#).stop_on_client_after, Some(Span::minutes(1)));

    let periodic = job(&job_with(r#"type = "batch"; periodic { cron = "@daily" }"#, "", ""));
    assert_eq!(to_nomad_json(&periodic)["Periodic"]["Spec"], "@daily");
    assert_eq!(periodic.periodic.unwrap().crons, ["@daily"]);
    assert_eq!(job(&job_with("", "", "resources { disk = 500 }")).groups[0].ephemeral_disk.size_mb, 500);
}

#[test]
fn the_request_says_where_a_job_belongs_unless_the_job_does() {
    let defaults = Defaults { namespace: "team".into(), region: "west".into() };
    for (lines, expected) in [
        ("", ("team", "west")),
        (r#"region = "global""#, ("team", "west")),
        (r#"region = "east"; namespace = "own""#, ("own", "east")),
    ] {
        let job = document(&job_with(lines, "", "")).decode(&defaults).unwrap();
        assert_eq!((&*job.namespace, &*job.region), expected);
    }
}

#[test]
fn scaling_bounds_the_count() {
    let job = admit(&job_with("", "scaling {; min = 2; max = 4; }", "")).unwrap();
    assert_eq!(job.groups[0].count, 2);
    assert_eq!(job.with_count("g", 4).unwrap().groups[0].count, 4);
    assert_eq!(job.with_count("g", 5).unwrap_err(), "count 5 is outside the scaling limits of group \"g\", 2 to 4");
    assert!(job.with_count("g", 1).is_err());
}
