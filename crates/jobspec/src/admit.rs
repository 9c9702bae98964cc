//! What Drover reads but can't honour yet. Nothing is accepted and then ignored, so each is refused by name.

use drover_model::job::{Group, Job, Service, Task, Volume, VolumeKind};

use crate::admit_around::{artifacts, networks};
use crate::admit_templates::templates;
use crate::docker;
use crate::drivers;
use crate::place::Place;
use crate::problem::{Problem, quoted};
use crate::setting::Setting;

/// A field, by its path from the block that the test is about, and whether the job asks too much of it.
pub(crate) enum Refusal {
    Job(&'static str, fn(&Job) -> bool),
    Group(&'static str, fn(&Group) -> bool),
    Task(&'static str, fn(&Task) -> bool),
    Volume(&'static str, fn(&Volume) -> bool),
    Service(&'static str, fn(&Service) -> bool),
}

/// To honour something, remove its line.
pub(crate) static REFUSALS: &[Refusal] = &[
    Refusal::Job("periodic", |job| job.periodic.is_some() && job.parameterized.is_some()),
    Refusal::Job("multiregion", |job| job.multiregion.is_some()),
    Refusal::Group("consul", |group| group.consul.is_some()),
    Refusal::Task("driver", |task| drivers::is_foreign(&task.driver)),
    Refusal::Task("config", |task| task.driver == "raw_exec" && unhonoured_option(task).is_some()),
    Refusal::Task("volume_mount", |task| task.driver == "raw_exec" && !task.volume_mounts.is_empty()),
    Refusal::Task("consul", |task| task.consul.is_some()),
    Refusal::Task("identity", |task| !task.identities.is_empty()),
    Refusal::Task("kind", |task| task.kind.is_some()),
    Refusal::Task("csi_plugin", |task| task.csi_plugin.is_some()),
    Refusal::Task("scaling", |task| !task.scaling.is_empty()),
    Refusal::Volume("type", |volume| volume.kind == VolumeKind::Csi),
    Refusal::Volume("per_alloc", |volume| volume.per_alloc),
    Refusal::Volume("access_mode", |volume| volume.access_mode.is_some()),
    Refusal::Volume("attachment_mode", |volume| volume.attachment_mode.is_some()),
    Refusal::Volume("mount_options", |volume| volume.mount_options.is_some()),
    Refusal::Service("connect", |service| service.connect.is_some()),
    Refusal::Service("identity", |service| service.identity.is_some()),
    Refusal::Service("check.expose", |service| service.checks.iter().any(|check| check.expose)),
];

/// An option that raw_exec has in Nomad, but not here.
fn unhonoured_option(task: &Task) -> Option<&'static str> {
    ["cgroup_v1_override", "cgroup_v2_override"].into_iter().find(|&option| task.config.contains_key(option))
}

#[derive(Clone, Copy)]
enum Part<'a> {
    Job(&'a Job),
    Group(&'a Group),
    Task(&'a Task),
    Volume(&'a Volume),
    Service(&'a Service),
}

pub(crate) fn admit(job: &Job, place: &Place) {
    judge(Part::Job(job), place);
}

fn judge(part: Part, place: &Place) {
    for refusal in REFUSALS {
        match (refusal, part) {
            (Refusal::Job(path, asks), Part::Job(job)) if asks(job) => refuse(part, place, path),
            (Refusal::Group(path, asks), Part::Group(group)) if asks(group) => refuse(part, place, path),
            (Refusal::Task(path, asks), Part::Task(task)) if asks(task) => refuse(part, place, path),
            (Refusal::Volume(path, asks), Part::Volume(volume)) if asks(volume) => refuse(part, place, path),
            (Refusal::Service(path, asks), Part::Service(service)) if asks(service) => refuse(part, place, path),
            _ => {}
        }
    }
    match part {
        Part::Job(job) => judge_each(place, "group", &job.groups, Part::Group),
        Part::Group(group) => {
            networks(group, place);
            // The model has them by name, and the file in any order.
            for place in place.each("volume") {
                let volume = group.volumes.iter().find(|volume| place.text("name") == Some(volume.name.as_str()));
                volume.into_iter().for_each(|volume| judge(Part::Volume(volume), &place));
            }
            judge_each(place, "service", &group.services, Part::Service);
            judge_each(place, "task", &group.tasks, Part::Task);
        }
        Part::Task(task) => {
            artifacts(task, place);
            templates(task, place);
            docker::admit(task, place);
            judge_each(place, "service", &task.services, Part::Service);
        }
        Part::Volume(_) | Part::Service(_) => {}
    }
}

fn judge_each<'a, T>(place: &Place, word: &str, items: &'a [T], part: fn(&'a T) -> Part<'a>) {
    items.iter().zip(place.each(word)).for_each(|(item, place)| judge(part(item), &place));
}

fn refuse(part: Part, place: &Place, path: &str) {
    if let Some((block, word)) = path.split_once('.') {
        let asking = place.each(block).filter(|place| place.has(word) && place.text(word) != Some("default"));
        return asking.for_each(|place| refuse(part, &place, word));
    }
    let unsupported = |at, what: &str| Problem::error(at, format!("{what} is not supported yet"));
    let at = place.at(path);
    let problem = match (part, path, place.entry(path).map(|entry| &entry.value)) {
        (_, "volume_mount", _) => {
            Problem::error(at, "raw_exec has no root of its own to mount a volume in").help("use exec or docker")
        }
        (_, "periodic", _) => unsupported(at, "periodic together with parameterized"),
        (Part::Task(task), "config", _) => {
            let option = unhonoured_option(task).unwrap_or_default();
            unsupported(place.key_at("config", option), &format!("the option {option}"))
        }
        (_, _, Some(Setting::Text(text))) => unsupported(at, &format!("{path} {}", quoted(text))),
        _ => unsupported(at, path),
    };
    place.report(problem);
}
