//! What is done to a running task when something that it was given has changed.

use drover_model::job::{ChangeMode, ChangeScript};
use drover_model::{Name, TaskEventKind};
use tokio::time::timeout;

use crate::driver::{ExecInput, ExecOutput, ExecRequest};
use crate::lifecycle::{Blame, Request, Tasks};
use crate::resident::Resident;
use crate::signals;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reaction {
    Restart,
    Signal(i32),
    Script(ChangeScript),
}

impl Reaction {
    pub fn of(mode: ChangeMode, signal: Option<&str>, script: Option<&ChangeScript>) -> Option<Self> {
        match mode {
            ChangeMode::Noop => None,
            ChangeMode::Restart => Some(Self::Restart),
            ChangeMode::Signal => signals::number(signal.unwrap_or("SIGHUP")).map(Self::Signal),
            ChangeMode::Script => script.cloned().map(Self::Script),
        }
    }

    pub async fn carry_out(&self, resident: &Resident, task: &Name, why: String) {
        let tasks = Tasks::Named(task.clone());
        match self {
            Self::Restart => resident.ask(Request::Restart { tasks, blame: Blame::None, why }).await,
            &Self::Signal(signal) => resident.ask(Request::Signal { tasks, signal, why }).await,
            Self::Script(script) => {
                let late = |_| Err(format!("did not end within {}", script.timeout));
                let ended = timeout(script.timeout.into(), run(resident, task, script)).await.unwrap_or_else(late);
                let why = format!(
                    "{why}, and its change_script {}",
                    ended.as_ref().err().map_or("succeeded", String::as_str)
                );
                if ended.is_err() && script.fail_on_error {
                    resident.ask(Request::Abort { task: task.clone(), why }).await;
                } else {
                    resident.note(task, TaskEventKind::Template, why).await;
                }
            }
        }
    }
}

/// What it prints is dropped, since it may be secret.
async fn run(resident: &Resident, task: &str, script: &ChangeScript) -> Result<(), String> {
    let command = resident.resolve(task, None).and_then(|resolved| {
        let words = std::iter::once(&script.command).chain(&script.args);
        words.map(|word| resident.interpolate(task, word, &resolved.env)).collect()
    });
    let request =
        ExecRequest { command: command.map_err(|error| format!("is wrong: {}", error.message))?, terminal: false };
    let mut session = resident.exec(task, request).await.map_err(|error| format!("could not start: {error:#}"))?;
    let _ = session.input.send(ExecInput::CloseStdin).await;
    loop {
        match session.output.recv().await.ok_or("was cut off")? {
            ExecOutput::Exited(0) => return Ok(()),
            ExecOutput::Exited(code) => return Err(format!("exited with {code}")),
            ExecOutput::Stdout(_) | ExecOutput::Stderr(_) => {}
        }
    }
}
