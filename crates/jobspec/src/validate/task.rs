//! Tasks: their drivers, resources and files.

use std::path::{Component, Path};

use drover_model::job::{ChangeMode, Group, Operator, Task, Template};
use serde_json::Value;

use super::{distinct, environment, name, placement, policy, reference, required, service};
use crate::docker;
use crate::drivers::Driver;
use crate::place::Place;
use crate::problem::{Problem, quoted};
use crate::setting::mismatch;

const MIN_MEMORY_MB: u64 = 10;

const SIGNALS: &str =
    "SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGIOT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
    SIGPIPE SIGALRM SIGTERM SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF
    SIGWINCH SIGIO SIGSYS";

pub(super) fn task(group: &Group, task: &Task, place: &Place) {
    name(place, "name", &task.name);
    place.require(
        !task.name.contains(['/', '\\']),
        "name",
        "a task's name can't contain a slash: it names a directory",
    );
    place.require(task.name != "alloc", "name", "\"alloc\" is the name of the directory that a group's tasks share");
    required(place, &["driver"]);
    config(group, task, place);
    let user_is_plain = !task.user.as_ref().is_some_and(|user| user.contains(char::is_control));
    place.require(user_is_plain, "user", "user can't contain a control character");
    environment(place, "env", &task.env);
    environment(place, "meta", &task.meta);
    signal(place, "kill_signal");

    placement::rules(place, &task.constraints, &task.affinities, &[]);
    for (constraint, place) in task.constraints.iter().zip(place.each("constraint")) {
        if matches!(constraint.operator, Operator::DistinctHosts | Operator::DistinctProperty) {
            place.error("operator", format!("{} belongs on a group or a job", constraint.operator.name()));
        }
    }
    if task.restart != group.restart {
        policy::restart(&task.restart, &place.one("restart"));
    }
    resources(task, &place.one("resources"));
    logs(group, task, &place.one("logs"));
    payload(task, &place.one("dispatch_payload"));
    place.each("lifecycle").for_each(|place| required(&place, &["hook"]));
    place.each("action").for_each(|place| required(&place, &["name", "command"]));
    distinct(place, "action", "name");
    distinct(place, "identity", "name");
    let unnamed = task.identities.iter().filter(|identity| identity.name.as_ref().is_none_or(|name| name.is_empty()));
    place.require(unnamed.count() <= 1, "identity", "only one identity can be without a name");
    service::services(group, Some(task), place);
    files(group, task, place);
}

fn config(group: &Group, task: &Task, place: &Place) {
    let Some(driver) = Driver::named(&task.driver) else { return };
    let mut misspelt = false;
    for (option, value) in task.config.iter().take_while(|_| !place.is_full()) {
        let fail = |message| Problem::error(place.key_at("config", option), message);
        if !driver.options().any(|known| known == option) {
            let problem = fail(format!("driver {:?} has no option {}", driver.name, quoted(option)));
            let problem = problem.suggest(option, driver.options());
            misspelt |= problem.help.is_some();
            place.report(problem);
        } else if let Err(fault) = option_type(option, value) {
            place.report(fail(format!("{option} {fault}")));
        } else if let Some(fault) = super::process::fault(task, option, value) {
            place.report(fail(fault));
        } else if let Some(fault) = docker::fault(task, option, value) {
            place.report(fail(fault));
        } else if option == "ports" {
            let labels = value.as_array().into_iter().flatten().filter_map(Value::as_str);
            for label in labels.filter(|label| !label.contains("${")).take_while(|_| !place.is_full()) {
                if !service::labels(group, Some(task)).any(|known| known == label) {
                    let problem = fail(format!("the group has no port {}", quoted(label)));
                    place.report(problem.suggest(label, service::labels(group, Some(task))));
                }
            }
        }
    }
    if let Some(option) = driver.required.filter(|&option| task.config.get(option).is_none_or(|value| value == ""))
        && !misspelt
    {
        place.error("config", format!("driver {:?} needs {option} in its config", driver.name));
    }
}

fn option_type(option: &str, value: &Value) -> Result<(), String> {
    let word = |value: &Value, expected| match value {
        Value::String(text) if text.contains('\0') => Err("has a NUL character, which no process can be given".into()),
        Value::String(_) => Ok(()),
        other => Err(mismatch(expected, other)),
    };
    match (option, value) {
        ("command", command) => word(command, "text"),
        ("args", Value::Array(args)) => args.iter().try_for_each(|arg| word(arg, "made of strings")),
        ("args", other) => Err(mismatch("a list", other)),
        _ => Ok(()),
    }
}

fn signal(place: &Place, word: &str) {
    let signals = SIGNALS.split_ascii_whitespace();
    if let Some(given) = place.text(word)
        && !signals.clone().any(|signal| signal.eq_ignore_ascii_case(given))
    {
        let problem = Problem::error(place.at(word), format!("{word} {} is not a signal", quoted(given)));
        let full_name = format!("SIG{}", given.to_uppercase().trim_start_matches("SIG"));
        place.report(problem.suggest(&full_name, signals));
    }
}

fn resources(task: &Task, place: &Place) {
    let resources = &task.resources;
    match resources.cores {
        Some(_) => place.require(resources.cpu_mhz == 0, "cores", "ask for either cpu or cores, not both"),
        None => place.require(resources.cpu_mhz > 0, "cpu", "cpu must be at least 1 MHz"),
    }
    if resources.memory_mb < MIN_MEMORY_MB {
        place.error("memory", format!("memory must be at least {MIN_MEMORY_MB} MiB"));
    }
    let has_headroom = resources.memory_max_mb.is_none_or(|max| max >= resources.memory_mb);
    place.require(has_headroom, "memory_max", "memory_max can't be less than memory");
    let picks_own = resources.cores.is_some() && task.config.contains_key("cpuset_cpus");
    place.require(!picks_own, "cores", "ask for either cores or the option cpuset_cpus, not both");
    placement::devices(place, &resources.devices);
}

fn logs(group: &Group, task: &Task, place: &Place) {
    let (files, size) = (task.logs.max_files, task.logs.max_file_size_mb);
    place.require(files > 0, "max_files", "max_files must be at least 1");
    place.require(size > 0, "max_file_size", "max_file_size must be at least 1 MiB");
    let disk = group.ephemeral_disk.size_mb;
    if !task.logs.disabled && u64::from(files) * u64::from(size) >= disk {
        let message = format!("{files} log files of {size} MiB would fill the group's ephemeral_disk of {disk} MiB");
        place.error("max_files", message);
    }
}

fn payload(task: &Task, place: &Place) {
    if let Some(file) = &task.dispatch_payload_file {
        let path = Path::new(file);
        let stays = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        let names_a_file = path.file_name().is_some() && !file.ends_with('/') && !file.contains('\0');
        place.require(stays && names_a_file, "file", "file must be a relative path to a file, without \"..\"");
    }
}

fn files(group: &Group, task: &Task, place: &Place) {
    task.templates.iter().zip(place.each("template")).for_each(|(each, place)| template(each, &place));
    distinct(place, "template", "destination");
    for place in place.each("artifact") {
        required(&place, &["source"]);
        stays_in_allocation(&place, "destination");
    }
    for place in place.each("volume_mount") {
        required(&place, &["volume", "destination"]);
        reference(&place, "volume", group.volumes.iter().map(|volume| volume.name.as_str()));
    }
    if let Some(vault) = &task.vault {
        let place = place.one("vault");
        signal(&place, "change_signal");
        place.require(vault.change_mode != ChangeMode::Script, "change_mode", "change_mode can't be \"script\" here");
    }
}

fn template(template: &Template, place: &Place) {
    if template.source.is_none() && template.data.is_none() {
        place.reject("either source or data is needed");
    }
    required(place, &["destination"]);
    stays_in_allocation(place, "destination");
    signal(place, "change_signal");
    let is_mode = u32::from_str_radix(&template.perms, 8).is_ok_and(|mode| mode <= 0o7777);
    place.require(is_mode, "perms", "perms must be in octal, such as \"0644\"");
    match template.change_mode {
        ChangeMode::Signal => {
            required(place, &["change_signal"]);
            place.require(!template.env, "change_mode", "a signal can't give a task new environment variables");
        }
        ChangeMode::Script => required(&place.one("change_script"), &["command"]),
        ChangeMode::Noop | ChangeMode::Restart => {}
    }
    let waits = template.wait.and_then(|wait| wait.min.zip(wait.max));
    place.one("wait").require(waits.is_none_or(|(min, max)| min <= max), "min", "min can't be more than max");
}

/// The path starts in the task's directory, one below the allocation's.
fn stays_in_allocation(place: &Place, word: &str) {
    let depth = Path::new(place.text(word).unwrap_or_default()).components().try_fold(1u32, |depth, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::Normal(_) => Some(depth + 1),
        _ => Some(depth),
    });
    if depth.is_none() {
        place.error(word, format!("{word} leads out of the allocation's directory"));
    }
}
