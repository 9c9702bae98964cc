//! Settings from a TOML file and the environment.
//!
//! A setting is declared once, as a flag. `--data-dir` is also `DROVER_DATA_DIR` and the key `data_dir`. What the
//! environment and the file say is turned into flags, so that all three are parsed and checked alike.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use toml::{Spanned, Value};

use crate::files::read_small;

const CONFIG: &str = "config";

/// Adds to a command line the settings that it leaves to the environment and the `--config` file.
///
/// It is returned as it is unless its first argument names a subcommand of `program` that has `--config`.
pub fn apply_settings(program: &Command, arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    apply(program, arguments, |name| std::env::var_os(name))
}

fn apply(
    program: &Command,
    mut arguments: Vec<OsString>,
    environment: impl Fn(&str) -> Option<OsString>,
) -> Result<Vec<OsString>> {
    let service = arguments.get(1).and_then(|name| program.find_subcommand(name));
    let Some(service) = service.filter(|service| service.get_arguments().any(|arg| arg.get_id() == CONFIG)) else {
        return Ok(arguments);
    };
    // The caller's own parse reports bad flags and shows help.
    let lenient = service.clone().mut_args(|arg| arg.required(false));
    let Ok(given) = lenient.try_get_matches_from(&arguments[1..]) else { return Ok(arguments) };

    let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
    let path = given.get_one::<PathBuf>(CONFIG).cloned().or_else(|| variable("DROVER_CONFIG").map(PathBuf::from));
    let mut from_file = path.map(|path| read_file(&path, service)).transpose()?.unwrap_or_default();
    for (key, arg) in settings(service) {
        if given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine) {
            continue;
        }
        let name = format!("DROVER_{}", key.to_uppercase());
        arguments.extend(match variable(&name) {
            Some(value) => as_flags(arg, &[value]).map_err(|error| anyhow!("{name}: {error}"))?,
            None => from_file.remove(&key).unwrap_or_default(),
        });
    }
    Ok(arguments)
}

/// Each setting, with its key.
fn settings(service: &Command) -> impl Iterator<Item = (String, &Arg)> {
    let flags = service.get_arguments().filter(|arg| arg.get_id() != CONFIG);
    flags.filter_map(|arg| Some((arg.get_long()?.replace('-', "_"), arg)))
}

/// The flags that each key of the file stands for.
fn read_file(path: &Path, service: &Command) -> Result<BTreeMap<String, Vec<OsString>>> {
    let text = read_small(path)?;
    let place = |offset| {
        let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        format!("{}:{line}", path.display())
    };
    let table: BTreeMap<Spanned<String>, Value> = toml::from_str(&text)
        .map_err(|error| anyhow!("{}: {}", place(error.span().map_or(0, |span| span.start)), error.message()))?;
    let mut flags = BTreeMap::new();
    for (key, value) in table {
        let (at, key) = (place(key.span().start), key.into_inner());
        let Some((_, arg)) = settings(service).find(|(known, _)| *known == key) else {
            let known: Vec<_> = settings(service).map(|(key, _)| key).collect();
            bail!("{at}: unknown setting {key:?}; `{}` has {}", service.get_name(), known.join(", "));
        };
        let values = as_texts(value).and_then(|texts| as_flags(arg, &texts));
        let values = values.map_err(|error| anyhow!("{at}: {key}: {error}"))?;
        flags.insert(key, values);
    }
    Ok(flags)
}

/// A list is a repeated flag, and so is a table, as `KEY=VALUE`.
fn as_texts(value: Value) -> Result<Vec<String>> {
    let scalar = |value| match value {
        Value::String(text) => Ok(text),
        Value::Array(_) | Value::Table(_) => bail!("lists and tables can't be nested; quote a key that has dots"),
        other => Ok(other.to_string()),
    };
    match value {
        Value::Array(items) => items.into_iter().map(scalar).collect(),
        Value::Table(table) => table.into_iter().map(|(key, value)| Ok(format!("{key}={}", scalar(value)?))).collect(),
        other => Ok(vec![scalar(other)?]),
    }
}

/// Checks the values here, where it is still known where they came from.
fn as_flags(arg: &Arg, values: &[impl AsRef<OsStr>]) -> Result<Vec<OsString>> {
    let flag = format!("--{}", arg.get_long().unwrap_or_default());
    ensure!(values.len() == 1 || matches!(arg.get_action(), ArgAction::Append), "expected one value");
    if !arg.get_action().takes_values() {
        return match values[0].as_ref().to_str() {
            Some("true" | "1") => Ok(vec![flag.into()]),
            Some("false" | "0") => Ok(Vec::new()),
            _ => bail!("expected true or false"),
        };
    }
    let alone = Arg::new("value").long("value").value_parser(arg.get_value_parser().clone());
    let checker = Command::new("").no_binary_name(true).arg(alone.value_delimiter(arg.get_value_delimiter()));
    let join = |flag: &str, value: &OsStr| OsString::from_iter([flag.as_ref(), "=".as_ref(), value]);
    let mut flags = Vec::new();
    for value in values.iter().map(AsRef::as_ref) {
        if let Err(error) = checker.clone().try_get_matches_from([join("--value", value)]) {
            bail!("invalid value {value:?}: {}", error.source().map_or(error.kind().to_string(), ToString::to_string));
        }
        flags.push(join(&flag, value));
    }
    Ok(flags)
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::{Common, StateAddresses};

    #[derive(Debug, Parser)]
    enum Program {
        Client(Client),
    }

    #[derive(Debug, clap::Args)]
    struct Client {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        replicas: StateAddresses,
        #[arg(long)]
        name: String,
        #[arg(long)]
        meta: Vec<String>,
    }

    fn parse(file: &str, environment: &[(&str, &str)], flags: &[&str]) -> Result<Client, String> {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("client.toml");
        std::fs::write(&path, file).unwrap();
        let start = ["drover", "client", "--config", path.to_str().unwrap()];
        let arguments = start.iter().chain(flags).map(OsString::from).collect();
        let lookup = |name: &str| environment.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into());
        let arguments = apply(&Program::command(), arguments, lookup)
            .map_err(|error| error.to_string().replace(path.to_str().unwrap(), "FILE"))?;
        let Program::Client(client) = Program::try_parse_from(arguments).map_err(|error| error.to_string())?;
        Ok(client)
    }

    #[test]
    fn flags_override_the_environment_which_overrides_the_file() {
        let file = "name = 'file'\nthreads = 3\nstate = ['a:1', 'b:2']\nallow_insecure = true\n[meta]\nrack = 7\n";
        let client = parse(file, &[], &[]).unwrap();
        assert_eq!(
            (client.name.as_str(), client.common.threads, client.common.allow_insecure),
            ("file", Some(3), true)
        );
        assert_eq!(client.replicas.state, ["a:1", "b:2"]);
        assert_eq!(client.meta, ["rack=7"]);

        let environment = [("DROVER_NAME", "env"), ("DROVER_STATE", "c:3,d:4"), ("DROVER_ALLOW_INSECURE", "false")];
        let client = parse(file, &environment, &["--name", "flag"]).unwrap();
        assert_eq!((client.name.as_str(), client.common.allow_insecure), ("flag", false));
        assert_eq!(client.replicas.state, ["c:3", "d:4"]);
    }

    #[test]
    fn no_mangled_file_causes_a_panic() {
        let file = "name = 'a'\nthreads = 3\nlisten = 'a:1'\nstate = ['a:1', '[::1]:2']\nallow_insecure = true\n[meta]\nb = 7\n";
        drover_fuzz::texts(&[file], 300, |text| parse(text, &[], &[]).is_ok());
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        assert_eq!(parse("\u{feff}name = 'a'\r\n\tthreads = 2\r\n", &[], &[]).unwrap().name, "a");
    }

    #[test]
    fn a_bad_setting_is_refused_with_its_place() {
        for (file, expected) in [
            ("name = 'a'\r\nthread = 2", "FILE:2: unknown setting \"thread\"; `client` has listen, "),
            ("\n\n[tls]\nkey = 'a'", "FILE:3: unknown setting \"tls\""),
            ("\nlisten = 'nowhere'", "FILE:2: listen: invalid value \"nowhere\": expected HOST:PORT"),
            ("name = ['a', 'b']", "FILE:1: name: expected one value"),
            ("allow_insecure = []", "FILE:1: allow_insecure: expected one value"),
            ("allow_insecure = 'yes'", "FILE:1: allow_insecure: expected true or false"),
            ("meta.a.b = 1", "FILE:1: meta: lists and tables can't be nested"),
            ("name = 'a'\nname = 'b'", "FILE:2: duplicate key"),
        ] {
            let error = parse(file, &[], &[]).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
        let error = parse("", &[("DROVER_THREADS", "0")], &[]).unwrap_err();
        assert_eq!(error, "DROVER_THREADS: invalid value \"0\": 0 is not in 1..=256");
    }
}
