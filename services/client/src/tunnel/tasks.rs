//! Commands, signals and restarts that an operator asks for.

use std::convert::Infallible;
use std::sync::Arc;

use drover_model::TaskPhase;
use drover_model::job::Hook;
use drover_proto::internal::open_request::Item;
use drover_proto::internal::open_response::Input;
use drover_proto::v1::exec_request::Input as Typed;
use drover_proto::v1::exec_response::Output;
use drover_proto::v1::{
    self, ExecResponse, ExecStart, RestartTasksRequest, RestartTasksResponse, SignalTasksRequest, SignalTasksResponse,
    TerminalSize,
};
use tokio::sync::mpsc;
use tonic::Status;

use super::{Inputs, Line, Usher, alloc_id};
use crate::driver::{ExecInput, ExecOutput, ExecRequest, ExecSession};
use crate::lifecycle::{Blame, Request, TaskView, Tasks, View};
use crate::resident::Resident;
use crate::signals;

impl Usher {
    pub(super) async fn exec(&self, start: ExecStart, line: &Line, inputs: Inputs) -> Result<(), Status> {
        let resident = self.resident(&start.allocation_id)?;
        let request = ExecRequest { command: start.command, terminal: start.terminal.is_some() };
        let started = resident.exec(&start.task, request).await;
        let ExecSession { input, mut output } =
            started.map_err(|error| Status::failed_precondition(format!("{error:#}")))?;
        // Not the command, which may hold a secret.
        tracing::info!("running an operator's command in task {:?} of allocation {}", start.task, resident.id);
        line.send(Item::Output(ExecResponse::default())).await?;

        let relaying = async {
            loop {
                let output =
                    match output.recv().await.ok_or_else(|| Status::internal("the command was lost track of"))? {
                        ExecOutput::Stdout(data) => Output::Stdout(data.into()),
                        ExecOutput::Stderr(data) => Output::Stderr(data.into()),
                        ExecOutput::Exited(code) => Output::ExitCode(code),
                    };
                let is_last = matches!(output, Output::ExitCode(_));
                line.send(Item::Output(ExecResponse { output: Some(output) })).await?;
                if is_last {
                    return Ok(());
                }
            }
        };
        tokio::select! {
            relayed = relaying => relayed,
            Err(status) = feed(inputs, input, start.terminal) => Err(status),
        }
    }

    pub(super) async fn signal(&self, request: SignalTasksRequest) -> Result<SignalTasksResponse, Status> {
        let name = request.signal.to_ascii_uppercase();
        let name = format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name));
        let unknown = || Status::invalid_argument(format!("{:?} is not a signal", request.signal));
        let (signal, resident) = (signals::number(&name).ok_or_else(unknown)?, self.resident(&request.allocation_id)?);
        let tasks = choose(&resident.now(), &request.task, |task| task.phase == TaskPhase::Running)?;
        let why = format!("An operator sent {name}");
        resident.ask(Request::Signal { tasks: named(&request.task), signal, why }).await;
        Ok(SignalTasksResponse { tasks })
    }

    pub(super) async fn restart(&self, request: RestartTasksRequest) -> Result<RestartTasksResponse, Status> {
        let resident = self.resident(&request.allocation_id)?;
        let (view, why) = (resident.now(), "An operator asked for a restart".to_owned());
        if let Some(reason) = view.assignment.stop {
            return Err(Status::failed_precondition(format!("the allocation is stopping, since {reason}")));
        }
        let tasks = choose(&view, &request.task, |task| match task.phase {
            _ if request.all_tasks => !is_poststop(&view, task),
            TaskPhase::Running => true,
            // One that is named need not wait out its restart delay.
            TaskPhase::Pending => !request.task.is_empty() && task.started_at.is_some(),
            TaskPhase::Dead => false,
        })?;
        let request = match request.all_tasks {
            true => Request::StartOver { why },
            false => Request::Restart { tasks: named(&request.task), blame: Blame::None, why },
        };
        resident.ask(request).await;
        Ok(RestartTasksResponse { tasks })
    }

    pub(super) fn resident(&self, alloc: &str) -> Result<Arc<Resident>, Status> {
        let alloc = alloc_id(alloc)?;
        let gone = || Status::failed_precondition(format!("allocation {} is not running on its node", alloc.short()));
        self.residents.get(alloc).ok_or_else(gone)
    }
}

fn is_poststop(view: &View, task: &TaskView) -> bool {
    view.group().task(&task.name).and_then(|task| task.lifecycle.as_ref()).is_some_and(|it| it.hook == Hook::Poststop)
}

fn named(task: &str) -> Tasks {
    if task.is_empty() { Tasks::Running } else { Tasks::Named(task.into()) }
}

/// The lifecycle drops a request that means nothing, so the caller is told here if it would.
fn choose(view: &View, name: &str, is_fit: impl Fn(&TaskView) -> bool) -> Result<Vec<String>, Status> {
    let chosen = view.tasks.iter().filter(|task| (name.is_empty() || task.name == name) && is_fit(task));
    match Vec::from_iter(chosen.map(|task| task.name.to_string())) {
        tasks if !tasks.is_empty() => Ok(tasks),
        _ if name.is_empty() => Err(Status::failed_precondition("no task of the allocation is running")),
        _ => Err(Status::failed_precondition(format!("task {name:?} is not running"))),
    }
}

async fn feed(
    mut inputs: Inputs,
    command: mpsc::Sender<ExecInput>,
    size: Option<TerminalSize>,
) -> Result<Infallible, Status> {
    let mut input = size.map(resize);
    loop {
        if let Some(input) = input {
            // A command that takes no more input may still have more to say.
            let _ = command.send(input).await;
        }
        input = match inputs.next().await? {
            Input::Typed(v1::ExecRequest { input: Some(Typed::Stdin(data)) }) => Some(ExecInput::Stdin(data.into())),
            Input::Typed(v1::ExecRequest { input: Some(Typed::CloseStdin(true)) }) => Some(ExecInput::CloseStdin),
            Input::Typed(v1::ExecRequest { input: Some(Typed::Resize(size)) }) => Some(resize(size)),
            _ => None,
        };
    }
}

fn resize(TerminalSize { rows, columns }: TerminalSize) -> ExecInput {
    let [rows, columns] = [rows, columns].map(|count| count.try_into().unwrap_or(u16::MAX));
    ExecInput::Resize { rows, columns }
}
