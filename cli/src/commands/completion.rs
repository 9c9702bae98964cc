//! `drover completion`. The shells' scripts only call back here, since no script that is generated from the commands'
//! definitions would know of flags with one dash, of the short forms, or of the cluster's names.

use std::time::Duration;

use anyhow::Result;
use clap::{Arg, Args as _, Command, FromArgMatches};
use drover_proto::v1::{ListAllocationsRequest, ListJobsRequest, ListNamespacesRequest, ListNodesRequest};

use crate::output::{Page, words, write_bytes};
use crate::session::{Allocations, Jobs, Namespaces, Nodes, Target};
use crate::spelling::{self, Line};

/// A key press waits on it.
const PATIENCE: Duration = Duration::from_secs(1);
const MAX_NAMES: u32 = 200;

const BASH: &str = r#"_drover() {
    local typed name
    # Not COMP_WORDS, which bash also splits at = and :
    read -ra typed <<<"${COMP_LINE:0:COMP_POINT}"
    [[ ${COMP_LINE:COMP_POINT-1:1} == " " ]] && typed+=("")
    COMPREPLY=()
    while IFS= read -r name; do
        COMPREPLY+=("$(printf %q "${name#-*=}")")
    done < <(drover complete -- "${typed[@]:1}" 2>/dev/null)
}
complete -o default -F _drover drover
"#;

const ZSH: &str = r#"#compdef drover
_drover() {
    local -a names
    names=(${(f)"$(drover complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if (( $#names )); then compadd -- $names; else _files; fi
}
if [[ $funcstack[1] == _drover ]]; then _drover; else compdef _drover drover; fi
"#;

const FISH: &str = r#"function __drover
    set -l current (commandline -ct)
    drover complete -- (commandline -opc)[2..] "$current" 2>/dev/null | string match -er . || __fish_complete_path "$current"
end
complete -c drover -f -a '(__drover)'
"#;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Shell {
    pub fn print_script(self) -> Result<()> {
        let script = match self {
            Self::Bash => BASH,
            Self::Zsh => ZSH,
            Self::Fish => FISH,
        };
        write_bytes(script.as_bytes())
    }
}

/// What could stand at some place of a command line.
#[derive(Debug, PartialEq)]
enum Expected {
    OneOf(Vec<String>),
    Job,
    Allocation,
    Node,
    Namespace,
}

/// Prints what the last of `typed` could become.
pub async fn complete(program: &Command, mut typed: Vec<String>) -> Result<()> {
    let mut start = typed.pop().unwrap_or_default();
    let mut flag = String::new();
    if let Some((name, value)) = start.split_once('=').filter(|_| start.starts_with('-')) {
        typed.push(name.to_owned());
        (flag, start) = (format!("{name}="), value.to_owned());
    }
    let (expected, target) = expectation(program, typed, &start);
    let found = tokio::time::timeout(PATIENCE, expected.candidates(&target, &start)).await??;
    let fitting = found.iter().filter(|candidate| candidate.starts_with(&start));
    Page::new().lines(fitting.map(|candidate| format!("{flag}{candidate}"))).print()
}

fn expectation(program: &Command, typed: Vec<String>, start: &str) -> (Expected, Target) {
    let line = Line::read(program, typed.into_iter().map(Into::into));
    let command = line.path.iter().fold(program, |command, name| command.find_subcommand(name).unwrap_or(command));
    let of_target = Target::augment_args(Command::new("").no_binary_name(true));
    let (mut targeting, mut arguments, mut unfinished) = (Vec::new(), 0, None);
    let mut rest = line.rest.iter().filter_map(|word| word.to_str());
    while let Some(word) = rest.next() {
        if !word.starts_with('-') {
            arguments += 1;
            continue;
        }
        let name = word.trim_start_matches('-').split('=').next().unwrap_or_default();
        let takes_next = |flag: &&Arg| flag.get_action().takes_values() && !flag.is_require_equals_set();
        let flag = spelling::find_flag(command, name).filter(takes_next).filter(|_| !word.contains('='));
        let value = flag.and_then(|_| rest.next());
        if flag.is_some() && value.is_none() {
            unfinished = flag;
        } else if spelling::find_flag(&of_target, name).is_some() {
            targeting.extend([word].into_iter().chain(value));
        }
    }
    let target = of_target.try_get_matches_from(targeting).and_then(|matches| Target::from_arg_matches(&matches));

    let takes_job = command.get_positionals().next().is_some_and(|first| first.get_id() == "allocation")
        && line.rest.iter().any(|word| word == "--job");
    let expected = match unfinished {
        Some(flag) => value_of(flag),
        None if takes_job && arguments == 0 && !start.starts_with('-') => Expected::Job,
        None if start.starts_with('-') => {
            let dashes = if start.starts_with("--") { "--" } else { "-" };
            let flags = command.get_arguments().filter(|flag| !flag.is_hide_set()).filter_map(Arg::get_long);
            Expected::OneOf(flags.chain(["help"]).map(|name| format!("{dashes}{name}")).collect())
        }
        None if command.has_subcommands() => {
            let names = command.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name);
            let short = spelling::SHORTHANDS.iter().filter(|_| line.path.is_empty()).map(|(short, _)| *short);
            Expected::OneOf(names.chain(short).map(str::to_owned).collect())
        }
        None => {
            let repeated = command.get_positionals().last().filter(|it| it.get_id() == "jobs");
            command.get_positionals().nth(arguments).or(repeated).map_or(Expected::OneOf(Vec::new()), value_of)
        }
    };
    (expected, target.unwrap_or_default())
}

fn value_of(argument: &Arg) -> Expected {
    let shown = argument.get_value_names().and_then(<[_]>::first).map_or("", |name| name.as_str());
    match (argument.get_id().as_str(), shown) {
        ("job" | "jobs", _) | (_, "DEPLOYMENT|JOB") => Expected::Job,
        ("allocation", _) | (_, "ALLOC" | "ALLOC|NODE") => Expected::Allocation,
        ("node", _) | (_, "NODE") => Expected::Node,
        ("namespace", _) | (_, "NAMESPACE") => Expected::Namespace,
        _ => Expected::OneOf(argument.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect()),
    }
}

impl Expected {
    async fn candidates(self, target: &Target, start: &str) -> Result<Vec<String>> {
        let (namespace, prefix, page_size) = (target.namespace(), start.to_owned(), MAX_NAMES);
        Ok(match self {
            Self::OneOf(words) => words,
            Self::Job => {
                let request = ListJobsRequest { namespace, prefix, page_size, stale: true, ..Default::default() };
                let jobs = target.connect().await?.call_once(Jobs::list_jobs, request).await?.jobs;
                // Children would bury their parent.
                jobs.into_iter()
                    .filter(|job| job.parent_id.is_empty() || start.contains('/'))
                    .map(|job| job.id)
                    .collect()
            }
            Self::Allocation => {
                let request =
                    ListAllocationsRequest { namespace, prefix, page_size, stale: true, ..Default::default() };
                let found = target.connect().await?.call_once(Allocations::list_allocations, request).await?;
                let shown = |id: String| if start.len() > words::SHORT_ID { id } else { words::short(&id) };
                found.allocations.into_iter().map(|alloc| shown(alloc.id)).collect()
            }
            Self::Node => {
                let request = ListNodesRequest { stale: true, ..Default::default() };
                let nodes = target.connect().await?.call_once(Nodes::list_nodes, request).await?.nodes;
                nodes.into_iter().map(|node| node.name).collect()
            }
            Self::Namespace => {
                let request = ListNamespacesRequest { stale: true, ..Default::default() };
                let found = target.connect().await?.call_once(Namespaces::list_namespaces, request).await?;
                found.namespaces.into_iter().map(|namespace| namespace.name).collect()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn expected(line: &str) -> (Expected, Target) {
        let mut typed = Vec::from_iter(line.split(' ').map(str::to_owned));
        let start = typed.pop().unwrap();
        expectation(&crate::Drover::command(), typed, &start)
    }

    #[test]
    fn commands_flags_and_fixed_values_come_from_the_definitions() {
        for (line, word) in [
            ("w", "why"),
            ("eval list -status ", "blocked"),
            ("ru", "run"),
            ("job ", "stop"),
            ("stop -p", "-purge"),
            ("history ", "audit"),
        ] {
            assert!(matches!(expected(line).0, Expected::OneOf(words) if words.contains(&word.to_owned())), "{line}");
        }
        assert_eq!(expected("job run ").0, Expected::OneOf(Vec::new()));
    }

    #[test]
    fn names_come_from_the_cluster_that_the_line_names() {
        for (line, names) in [
            ("why ", Expected::Job),
            ("stop -purge web ", Expected::Job),
            ("deployment promote ", Expected::Job),
            ("eval list -job ", Expected::Job),
            ("logs -task main ", Expected::Allocation),
            ("node drain -enable -deadline 1h no", Expected::Node),
            ("logs -job ", Expected::Job),
            ("job scale web 1 -remove ", Expected::Allocation),
            ("node meta read -node-id ", Expected::Node),
            ("namespace delete ", Expected::Namespace),
            ("status -namespace ", Expected::Namespace),
        ] {
            assert_eq!(expected(line).0, names, "{line}");
        }
        let (_, target) = expected("-address http://a:1 job status -verbose -namespace=b w");
        assert_eq!((target.address.unwrap(), target.namespace.unwrap()), ("http://a:1".to_owned(), "b".to_owned()));
    }
}
