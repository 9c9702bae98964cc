//! Runs a command on the host, with no isolation.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustix::process::Signal;
use serde_json::Value;

use super::{Driver, ExecRequest, ExecSession, Invocation, Run, Running, Usage};
use crate::environment::Layout;
use crate::facts::Facts;
use crate::lifecycle::StartError;
use crate::supervisor::Containment;

pub struct RawExec;

impl RawExec {
    pub fn new(enabled: bool, facts: &Facts) -> Self {
        let disabled = "disabled: start the client with --raw-exec to allow it";
        facts.set_driver("raw_exec", if enabled { Ok("enabled".into()) } else { Err(disabled.into()) });
        Self
    }
}

impl Driver for RawExec {
    fn layout(&self) -> Layout {
        Layout::Host
    }

    fn invocation<'a>(&'a self, run: Run<'a>) -> BoxFuture<'a, Result<Invocation, StartError>> {
        async move { invocation(run.config, &run.resident.task_dir(&run.task.name)) }.boxed()
    }

    fn exec<'a>(&'a self, _: Running<'a>, _: ExecRequest) -> BoxFuture<'a, Result<ExecSession>> {
        async { bail!("raw_exec can't run a command inside a task") }.boxed()
    }

    fn usage<'a>(&'a self, _: Running<'a>) -> BoxFuture<'a, Result<Usage>> {
        async { bail!("raw_exec can't measure a task") }.boxed()
    }
}

fn invocation(mut config: BTreeMap<String, Value>, task_dir: &Path) -> Result<Invocation, StartError> {
    let command = config.remove("command").and_then(text).filter(|command| !command.is_empty());
    let command = command.ok_or_else(|| StartError::permanent("raw_exec needs a command"))?;
    let args = match config.remove("args") {
        None | Some(Value::Null) => Some(Vec::new()),
        Some(Value::Array(args)) => args.into_iter().map(text).collect(),
        Some(_) => None,
    };
    let args = args.ok_or_else(|| StartError::permanent("args must be a list of strings"))?;
    if let Some((unknown, _)) = config.iter().find(|(_, value)| !value.is_null()) {
        return Err(StartError::permanent(format!("raw_exec has no option {unknown:?}")));
    }
    Ok(Invocation {
        command: locate(command, task_dir),
        args,
        default_kill_signal: Signal::INT.as_raw(),
        containment: Containment::None,
    })
}

fn text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The task's own files come before its `PATH`.
fn locate(command: String, task_dir: &Path) -> String {
    let own = [task_dir.join("local").join(&command), task_dir.join(&command)].into_iter().find(|path| path.is_file());
    own.and_then(|path| path.into_os_string().into_string().ok()).unwrap_or(command)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn invoke(config: Value, task_dir: &Path) -> Result<Invocation, StartError> {
        invocation(serde_json::from_value(config).unwrap(), task_dir)
    }

    #[test]
    fn a_command_is_looked_for_among_the_tasks_files_first() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("local")).unwrap();
        std::fs::write(dir.path().join("local/own"), "").unwrap();
        for command in ["own", "local/own"] {
            let found = invoke(json!({"command": command}), dir.path()).unwrap().command;
            assert_eq!(Path::new(&found), dir.path().join("local/own"));
        }
        let sleep = invoke(json!({"command": "sleep", "args": [5]}), dir.path()).unwrap();
        assert_eq!((sleep.command.as_str(), sleep.args), ("sleep", vec!["5".to_owned()]));
    }

    #[test]
    fn a_bad_config_is_not_worth_a_retry() {
        for config in [json!({}), json!({"command": "a", "args": "b"}), json!({"command": "a", "image": "b"})] {
            assert!(invoke(config, Path::new("/")).unwrap_err().permanent);
        }
    }
}
