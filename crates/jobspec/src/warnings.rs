//! What a job says to no effect.

use drover_model::Timestamp;
use drover_model::job::{Periodic, Schedule};

use crate::bind::{self, Record};
use crate::drivers::Driver;
use crate::limits::MAX_CRONS;
use crate::place::Place;
use crate::problem::{Problem, quoted};
use crate::schema::Role;
use crate::setting::Setting;

pub(crate) fn find(place: &Place) {
    let Some(block) = place.block() else { return };
    for entry in &block.entries {
        let word = entry.field.word;
        if entry.field.role == Role::Obsolete && !entry.value.is_zero() {
            place.report(Problem::warning(entry.at, format!("{word} is obsolete, and has no effect")));
        }
        entry.blocks().iter().for_each(|block| find(&place.inside(block)));
    }
    match block.schema.word {
        "job" if !place.has("parameterized") => idle_payloads(place),
        "group" => misspelt_ports(place),
        "periodic" => idle_schedule(place),
        "task" => unknown_driver(place),
        "update" if bind::get(place, "max_parallel") == Some(0u32) => idle_update(place),
        _ => {}
    }
}

fn unknown_driver(place: &Place) {
    if let Some(driver) = place.text("driver").filter(|driver| Driver::named(driver).is_none()) {
        let problem = Problem::warning(place.at("driver"), format!("no node has a driver {}", quoted(driver)));
        place.report(problem.suggest(driver, Driver::names()));
    }
}

fn idle_schedule(place: &Place) {
    const CRON_FIELDS: usize = 7;

    let mut periodic = Periodic::default();
    periodic.decode(place);
    // Validation tells of these.
    if !(1..=MAX_CRONS).contains(&periodic.crons.len()) {
        return;
    }
    let at = place.at(if place.has("cron") { "cron" } else { "crons" });
    for cron in periodic.crons.iter().filter(|cron| cron.split_whitespace().count() > CRON_FIELDS) {
        let message = format!("{} has more than {CRON_FIELDS} fields, and the rest have no effect", quoted(cron));
        place.report(Problem::warning(at, message));
    }
    if Schedule::new(&periodic).is_ok_and(|schedule| schedule.next_after(Timestamp(0)).is_none()) {
        place.report(Problem::warning(at, "no date fits this schedule, so the job never launches by itself"));
    }
}

fn idle_update(place: &Place) {
    for word in ["canary", "auto_revert", "auto_promote"] {
        if let Some(entry) = place.entry(word).filter(|entry| !entry.value.is_zero()) {
            place.report(Problem::warning(entry.at, format!("{word} has no effect where max_parallel is 0")));
        }
    }
}

fn idle_payloads(job: &Place) {
    for group in job.each("group") {
        for task in group.each("task").filter(|task| task.has("dispatch_payload")) {
            let message = "dispatch_payload has no effect, since the job is not parameterized";
            task.report(Problem::warning(task.at("dispatch_payload"), message));
        }
    }
}

/// A name such as `NOMAD_PORT_htpp` would be empty when the task starts. Only a near miss is told, since a task may set
/// such a variable itself.
fn misspelt_ports(group: &Place) {
    const PREFIXES: [&str; 5] = ["NOMAD_PORT_", "NOMAD_HOST_PORT_", "NOMAD_IP_", "NOMAD_HOST_IP_", "NOMAD_ADDR_"];
    /// Of the texts of one task, and of the names in one text.
    const MAX_LOOKED_AT: usize = 64;

    let Some(block) = group.block().filter(|block| block.entry("network").is_some()) else { return };
    let ports = block.blocks("network").flat_map(|network| network.blocks("port"));
    let labels: Vec<_> =
        ports.filter_map(|port| Some(port.label()?.replace(['-', '.'], "_"))).take(MAX_LOOKED_AT + 1).collect();
    for task in group.each("task").filter(|task| labels.len() <= MAX_LOOKED_AT && !task.one("resources").has("network"))
    {
        let texts = task_texts(&task).into_iter().filter(|(_, _, text)| text.contains("NOMAD_"));
        for (word, key, text) in texts.take(MAX_LOOKED_AT) {
            let names = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            let used = names.filter_map(|name| PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)));
            for label in used.take(MAX_LOOKED_AT).filter(|used| !labels.iter().any(|label| label.starts_with(used))) {
                let problem =
                    Problem::warning(task.key_at(word, key), format!("the group has no port {}", quoted(label)));
                let problem = problem.suggest(label, labels.iter().map(String::as_str));
                if problem.help.is_some() {
                    task.report(problem);
                }
            }
        }
    }
}

/// The values of `env` and the items of `args`, each with its field and key.
fn task_texts<'a>(task: &Place<'a>) -> Vec<(&'static str, &'a str, &'a str)> {
    let mut texts = Vec::new();
    if let Some(Setting::Map(env)) = task.entry("env").map(|entry| &entry.value) {
        texts.extend(env.iter().map(|(key, text)| ("env", key.as_str(), text.as_str())));
    }
    if let Some(Setting::Free(config)) = task.entry("config").map(|entry| &entry.value) {
        let args = config["args"].as_array().into_iter().flatten().filter_map(|arg| arg.as_str());
        texts.extend(args.map(|text| ("config", "args", text)));
    }
    texts
}
