//! The rules that a job must keep, whether or not Drover can run it.
//!
//! Each function walks the model beside the blocks that it was decoded from, to say where a problem is.

mod cost;
mod group;
mod placement;
mod policy;
mod process;
mod service;
mod task;

use std::collections::{BTreeMap, BTreeSet};

use drover_model::job::{Job, JobKind, Parameterized, Periodic, Schedule};

use crate::limits::{MAX_CRONS, MAX_GROUPS, MAX_JOB_META_KEYS, MAX_META_KEYS, MAX_NAME_BYTES, MAX_REGEXPS};
use crate::place::Place;
use crate::problem::{Problem, quoted};
use crate::setting::Setting;

pub(crate) fn job(job: &Job, place: &Place) {
    if place.block().map_or(0, placement::count_regexps) > MAX_REGEXPS {
        return place.reject(format!("the job has more than the limit of {MAX_REGEXPS} regular expressions"));
    }
    if let Err(why) = cost::check(job) {
        return place.reject(why);
    }
    name(place, "id", &job.id);
    place.require(!job.id.contains(char::is_whitespace), "id", "id can't contain a space");
    place.require(job.name.len() <= 4 * MAX_NAME_BYTES, "name", "name is too long");
    place.require(!job.name.contains(char::is_control), "name", "name can't contain a control character");
    name(place, "namespace", &job.namespace);
    name(place, "region", &job.region);
    place.require((1..=100).contains(&job.priority), "priority", "priority must be from 1 to 100");
    place.require(!job.datacenters.iter().any(String::is_empty), "datacenters", "a datacenter's name can't be empty");
    if job.meta.len() > MAX_JOB_META_KEYS {
        place.error("meta", format!("meta has more than the limit of {MAX_JOB_META_KEYS} keys"));
    }
    environment(place, "meta", &job.meta);
    placement::rules(place, &job.constraints, &job.affinities, &job.spreads);
    only_for_scheduled_kinds(place, job.kind);
    bookkeeping(place);

    for word in ["periodic", "parameterized"] {
        if place.has(word) && !job.kind.runs_to_completion() {
            let problem = Problem::error(place.at(word), format!("a {} job can't be {word}", job.kind.name()));
            place.report(problem.help("set type = \"batch\""));
        }
    }
    job.periodic.iter().for_each(|rule| periodic(rule, &place.one("periodic")));
    job.parameterized.iter().for_each(|rule| parameterized(rule, &place.one("parameterized")));

    place.require(!job.groups.is_empty(), "group", "a job needs at least one group");
    if at_most(place, "group", job.groups.len(), MAX_GROUPS) {
        distinct(place, "group", "name");
        // A wrong count is reported on its own line.
        if job.groups.iter().all(|group| job.check_count(group.count).is_ok()) {
            job.check_size().unwrap_or_else(|why| place.reject(why));
        }
        job.groups.iter().zip(place.each("group")).for_each(|(each, place)| group::group(job, each, &place));
    }
}

/// Fields that a server fills in, where ignoring them would run something other than what was sent.
fn bookkeeping(place: &Place) {
    let is_set = |word| place.entry(word).is_some();
    place.require(!is_set("Stop"), "Stop", "Stop is true: remove it to run the job");
    place.require(!is_set("Dispatched"), "Dispatched", "a dispatched job can't be submitted: dispatch its parent");
    place.require(!is_set("Payload"), "Payload", "a Payload can only be given to a dispatch");
}

/// Blocks of a job or group that mean nothing to some types of job.
fn only_for_scheduled_kinds(place: &Place, kind: JobKind) {
    let on_every_node = kind.is_per_node();
    let refused = [
        ("migrate", kind != JobKind::Service),
        ("reschedule", on_every_node),
        ("affinity", on_every_node),
        ("spread", on_every_node),
    ];
    for (word, _) in refused.into_iter().filter(|&(word, refused)| refused && place.has(word)) {
        place.error(word, format!("{word} does not apply to a {} job", kind.name()));
    }
}

fn periodic(periodic: &Periodic, place: &Place) {
    place.require(!(place.has("cron") && place.has("crons")), "cron", "give either cron or crons, not both");
    let is_cron =
        place.entry("SpecType").is_none_or(|entry| matches!(&entry.value, Setting::Free(kind) if kind == "cron"));
    place.require(is_cron, "SpecType", "SpecType must be \"cron\"");
    if periodic.crons.is_empty() {
        place.require(!periodic.enabled, "cron", "cron or crons is missing");
    } else if at_most(place, "crons", periodic.crons.len(), MAX_CRONS)
        && let Err(error) = Schedule::new(periodic)
    {
        let is_zone = Schedule::new(&Periodic { time_zone: "UTC".into(), ..periodic.clone() }).is_ok();
        let cron = if place.has("cron") { "cron" } else { "crons" };
        place.error(if is_zone { "time_zone" } else { cron }, error);
    }
}

fn parameterized(rule: &Parameterized, place: &Place) {
    place.require(rule.max_concurrent != Some(0), "max_concurrent", "max_concurrent must be at least 1");
    for (word, keys) in [("meta_required", &rule.meta_required), ("meta_optional", &rule.meta_optional)] {
        if keys.len() > MAX_META_KEYS || keys.iter().any(|key| key.len() > MAX_NAME_BYTES) {
            place.error(word, format!("{word} may have {MAX_META_KEYS} keys, of up to {MAX_NAME_BYTES} bytes"));
        }
    }
    let required: BTreeSet<_> = rule.meta_required.iter().collect();
    if let Some(key) = rule.meta_optional.iter().find(|key| required.contains(key)) {
        place.error("meta_optional", format!("meta key {} is both required and optional", quoted(key)));
    }
}

/// A name that ends up in listings, URLs and environment variables.
fn name(place: &Place, word: &str, name: &str) {
    if name.is_empty() {
        place.error(word, format!("{word} is missing"));
    } else if name.len() > MAX_NAME_BYTES {
        place.error(word, format!("{word} is longer than the limit of {MAX_NAME_BYTES} bytes"));
    } else if name.contains(char::is_control) {
        place.error(word, format!("{word} can't contain a control character"));
    } else if matches!(name, "." | "..") {
        place.error(word, format!("{word} can't be {name:?}"));
    }
}

/// A map that becomes environment variables.
fn environment(place: &Place, word: &str, map: &BTreeMap<String, String>) {
    for (key, value) in map {
        let fault = match () {
            _ if key.is_empty() => "is empty",
            _ if key.contains('\0') || value.contains('\0') => "has a NUL character, which no process can be given",
            _ if key.contains('=') && word == "env" => "can't contain \"=\"",
            _ => continue,
        };
        if !place.is_full() {
            place.report(Problem::error(place.key_at(word, key), format!("{word} key {} {fault}", quoted(key))));
        }
    }
}

fn at_most(place: &Place, word: &str, count: usize, limit: usize) -> bool {
    if count > limit {
        place.error(word, format!("{word} is given {count} times, and the limit is {limit}"));
    }
    count <= limit
}

/// No two blocks of this word may agree in `key`.
fn distinct(place: &Place, word: &str, key: &str) {
    let mut seen = BTreeSet::new();
    for each in place.each(word) {
        if each.text(key).is_some_and(|text| !seen.insert(text)) {
            each.error(key, format!("another {word} has the same {key}"));
        }
    }
}

fn required(place: &Place, words: &[&str]) {
    for word in words.iter().filter(|word| !place.has(word)) {
        place.error(word, format!("{word} is missing"));
    }
}

/// A field must name one of the things of its kind that the group has.
fn reference<'a>(place: &Place, word: &str, known: impl Iterator<Item = &'a str> + Clone) {
    if let Some(name) = place.text(word)
        && !place.is_full()
        && !known.clone().any(|candidate| candidate == name)
    {
        let problem = Problem::error(place.at(word), format!("the group has no {word} {}", quoted(name)));
        place.report(problem.suggest(name, known));
    }
}
