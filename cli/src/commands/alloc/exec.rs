//! `drover alloc exec`, and the conversation with a command that actions share.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Result, bail, ensure};
use clap::ArgAction;
use drover_proto::v1::exec_request::Input;
use drover_proto::v1::exec_response::Output;
use drover_proto::v1::{ExecRequest, ExecStart};
use futures_util::{StreamExt, stream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

use super::Choice;
use super::terminal::{self, Escape, RawMode};
use crate::exit::Exit;
use crate::output::write_bytes;
use crate::session::{Session, Target, Tasks};

const STDIN_CHUNK_BYTES: usize = 32 << 10;

#[derive(clap::Args)]
pub struct Exec {
    #[command(flatten)]
    choice: Choice,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
    /// The task, if the group has several
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    console: Console,
    #[command(flatten)]
    target: Target,
}

/// How a command is connected to this process.
#[derive(clap::Args)]
pub struct Console {
    /// Pass on standard input, unless this is false
    #[arg(short = 'i', value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    stdin: bool,
    /// Give the command a terminal [default: if standard input and output are one]
    #[arg(short = 't', value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    terminal: Option<bool>,
    /// On a terminal, this character and a dot at the start of a line hang up; or none
    #[arg(short = 'e', value_name = "CHAR", default_value = "~")]
    escape: Escape,
}

impl Exec {
    pub async fn run(self) -> Result<Exit> {
        let session = self.target.connect().await?;
        let allocation_id = if self.choice.job {
            self.choice.find(&session).await?.id
        } else {
            super::id_of(&session, self.choice.allocation).await?
        };
        let (task, command) = (self.task.unwrap_or_default(), self.command);
        self.console.converse(&session, ExecStart { allocation_id, task, command, ..Default::default() }).await
    }
}

impl Console {
    pub async fn converse(self, session: &Session, start: ExecStart) -> Result<Exit> {
        let at_terminal = io::stdin().is_terminal() && self.stdin;
        let wants_terminal = self.terminal.unwrap_or(at_terminal && io::stdout().is_terminal());
        ensure!(at_terminal || !wants_terminal, "-t needs standard input to be a terminal, and passed on");
        let (mut resized, mut terminated) = (signal(SignalKind::window_change())?, signal(SignalKind::terminate())?);

        let (sender, mut typed) = mpsc::channel(1);
        let start = Input::Start(ExecStart { terminal: wants_terminal.then(terminal::size), ..start });
        let resizes = stream::poll_fn(move |context| resized.poll_recv(context));
        let resizes =
            resizes.take(if wants_terminal { usize::MAX } else { 0 }).map(|()| Input::Resize(terminal::size()));
        let inputs = stream::select(stream::poll_fn(move |context| typed.poll_recv(context)), resizes);
        let requests = stream::iter([start]).chain(inputs).map(|input| ExecRequest { input: Some(input) });
        let mut responses = session.call_once(Tasks::exec, requests.boxed()).await?;

        let _raw = wants_terminal.then(RawMode::enter).transpose()?;
        let (hang_up, hung_up) = oneshot::channel();
        if self.stdin {
            let escape = if wants_terminal { self.escape } else { Escape::NONE };
            // A read of standard input can't be cancelled, so the thread is left to end with the process.
            std::thread::spawn(move || pass_on_stdin(&sender, escape, hang_up));
        } else {
            drop(sender);
        }
        let listening = async {
            while let Some(response) = responses.message().await.map_err(|status| session.broken(status))? {
                match response.output {
                    Some(Output::Stdout(data)) => write_bytes(&data)?,
                    Some(Output::Stderr(data)) => io::stderr().write_all(&data)?,
                    Some(Output::ExitCode(code)) => return Ok(code.try_into().map_or(Exit::FAILURE, Exit)),
                    None => {}
                }
            }
            bail!("the gateway did not say how the command ended")
        };
        tokio::select! {
            exit = listening => exit,
            Ok(()) = hung_up => Ok(Exit::INTERRUPTED),
            // Caught so that the terminal is put back as it was.
            _ = terminated.recv() => Ok(Exit::TERMINATED),
        }
    }
}

fn pass_on_stdin(sender: &mpsc::Sender<Input>, mut escape: Escape, hang_up: oneshot::Sender<()>) {
    let mut buffer = vec![0; STDIN_CHUNK_BYTES];
    loop {
        let data = match io::stdin().read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return drop(sender.blocking_send(Input::CloseStdin(true))),
            Ok(length) => escape.filter(&buffer[..length]),
        };
        let Some(data) = data else { return hang_up.send(()).unwrap_or_default() };
        if sender.blocking_send(Input::Stdin(data.into())).is_err() {
            return;
        }
    }
}
