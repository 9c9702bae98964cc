//! Rewrites a command line from the way Nomad's users type it to the way clap reads it.

use std::ffi::OsString;

use clap::{Arg, Command};

/// Nomad's short forms of longer commands.
pub const SHORTHANDS: [(&str, &str); 11] = [
    ("action", "job"),
    ("exec", "alloc"),
    ("fs", "alloc"),
    ("init", "job"),
    ("inspect", "job"),
    ("logs", "alloc"),
    ("plan", "job"),
    ("run", "job"),
    ("status", "job"),
    ("stop", "job"),
    ("validate", "job"),
];

/// A command line, without the program's name.
#[derive(Debug, Default)]
pub struct Line {
    /// The names of the subcommands, outermost first.
    pub path: Vec<String>,
    /// Flags and arguments, in the order given.
    pub rest: Vec<OsString>,
    /// The first of `path` was not typed.
    pub is_shorthand: bool,
}

impl Line {
    /// Gives `-flag` its second dash, reads `-switch=true` and `-switch=false`, and moves flags behind the subcommand.
    pub fn read(root: &Command, words: impl IntoIterator<Item = OsString>) -> Self {
        let (mut line, mut command, mut in_path) = (Self::default(), root, true);
        let (mut words, mut arguments) = (words.into_iter(), 0);
        while let Some(word) = words.next() {
            match word.to_str() {
                Some("--") => {
                    line.rest.push(word);
                    line.rest.extend(words.by_ref());
                }
                Some(text) if text.starts_with('-') && text.len() > 1 => line.take_flag(command, text, &mut words),
                name => match name.filter(|_| in_path).and_then(|name| line.descend(command, name)) {
                    Some(subcommand) => command = subcommand,
                    // The flags of a command that is to be run elsewhere are its own.
                    None if command.get_positionals().nth(arguments).is_some_and(Arg::is_trailing_var_arg_set) => {
                        line.rest.extend(["--".into(), word].into_iter().chain(words.by_ref()));
                    }
                    None => {
                        (in_path, arguments) = (false, arguments + 1);
                        line.rest.push(word);
                    }
                },
            }
        }
        line
    }

    pub fn words(&self) -> impl Iterator<Item = OsString> {
        self.path.iter().map(OsString::from).chain(self.rest.iter().cloned())
    }

    /// What else it may mean, if it names no job: a bare `status` takes anything that has one.
    pub fn alternatives(&self) -> impl Iterator<Item = Self> {
        let is_bare_status = self.is_shorthand && self.path == ["job", "status"];
        let kinds = ["alloc", "node", "deployment", "eval"].into_iter().filter(move |_| is_bare_status);
        kinds.map(|kind| Self { path: vec![kind.into(), "status".into()], rest: self.rest.clone(), is_shorthand: true })
    }

    fn descend<'a>(&mut self, mut command: &'a Command, name: &str) -> Option<&'a Command> {
        if let Some((_, parent)) = SHORTHANDS.iter().find(|(short, _)| self.path.is_empty() && *short == name) {
            command = self.descend(command, parent)?;
            self.is_shorthand = true;
        }
        let subcommand = command.find_subcommand(name)?;
        self.path.push(name.to_owned());
        Some(subcommand)
    }

    fn take_flag(&mut self, command: &Command, word: &str, words: &mut impl Iterator<Item = OsString>) {
        let bare = word.strip_prefix("--").unwrap_or(&word[1..]);
        let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
        let is_long = name.chars().count() > 1 && name.starts_with(char::is_alphabetic);
        let dashes = if is_long || word.starts_with("--") { "--" } else { "-" };
        match (find_flag(command, name), value) {
            (Some(flag), Some("false")) if !flag.get_action().takes_values() => {
                // The later word wins.
                let spellings =
                    [flag.get_long().map(|it| format!("--{it}")), flag.get_short().map(|it| format!("-{it}"))];
                self.rest.retain(|earlier| !spellings.iter().flatten().any(|on| **earlier == **on));
            }
            (Some(flag), Some("true")) if !flag.get_action().takes_values() => {
                self.rest.push(format!("{dashes}{name}").into());
            }
            (Some(flag), None) if flag.get_action().takes_values() && !flag.is_require_equals_set() => {
                self.rest.push(format!("{dashes}{name}").into());
                self.rest.extend(words.next());
            }
            _ => self.rest.push(format!("{dashes}{bare}").into()),
        }
    }
}

/// A flag that comes early may belong to any of the subcommands that could follow.
pub fn find_flag<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    let is_named =
        |flag: &&Arg| flag.get_long() == Some(name) || flag.get_short().is_some_and(|c| name.chars().eq([c]));
    command.get_arguments().find(is_named).or_else(|| command.get_subcommands().find_map(|sub| find_flag(sub, name)))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn rewritten(typed: &str) -> String {
        let line = Line::read(&crate::Drover::command(), typed.split(' ').map(OsString::from));
        line.words().map(|word| word.into_string().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn nomads_spelling_becomes_claps() {
        for (typed, read) in [
            ("job run -detach -var a=b -var-file=x.hcl -", "job run --detach --var a=b --var-file=x.hcl -"),
            ("job stop web --purge", "job stop web --purge"),
            ("alloc logs -f -n 5 0a1b", "alloc logs -f -n 5 0a1b"),
            ("job stop -purge=true -detach=false web", "job stop --purge web"),
            ("job stop -purge web -purge=false", "job stop web"),
            ("job stop -purge=false web -purge", "job stop web --purge"),
            ("job plan -diff=false a.hcl", "job plan --diff=false a.hcl"),
            ("job dispatch -idempotency-token=false a", "job dispatch --idempotency-token=false a"),
            ("job scale web -1", "job scale web -1"),
            ("exec -i=false 0a1b -task web ls -la -- -task", "alloc exec -i=false 0a1b --task web -- ls -la -- -task"),
        ] {
            assert_eq!(rewritten(typed), read);
        }
    }

    #[test]
    fn flags_may_come_before_the_command() {
        assert_eq!(rewritten("-namespace job job -purge stop web"), "job stop --namespace job --purge web");
    }

    #[test]
    fn a_shorthand_is_only_the_first_word() {
        assert_eq!(rewritten("stop run"), "job stop run");
        assert_eq!(rewritten("node run"), "node run");
    }

    #[test]
    fn nothing_changes_after_two_dashes() {
        assert_eq!(rewritten("job stop -- -odd"), "job stop -- -odd");
    }
}
