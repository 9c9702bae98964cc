//! Commands that run beside a task: those that a caller types, and the actions that its job names.

use drover_model::job::{Job, Task};
use drover_model::{JobKey, JobParts, Query};
use drover_proto::internal::open_response::{Input, Wanted};
use drover_proto::v1::exec_request::Input as Typed;
use drover_proto::v1::exec_response::Output;
use drover_proto::v1::{Action, ExecRequest, ExecStart};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};

use super::site::Site;
use super::tunnel::{Inlet, Tunnel, pick};
use super::{Gateway, Purpose, at_once};
use crate::error::{Error, Kind, Result};
use crate::view::JobView;

const MAX_COMMAND_BYTES: usize = 256 << 10;
const STDIN_CHUNK_BYTES: usize = 64 << 10;

/// A command that has started. Dropping this kills it.
pub struct Session(Tunnel);

impl Gateway {
    /// With `job`, the allocation must be one of that job's.
    pub async fn exec(&self, mut start: ExecStart, job: Option<&JobKey>) -> Result<Session> {
        let site = self.locate(&mut start.allocation_id, Purpose::Change).await?;
        let owner = &site.view()?.job.record.key;
        if let Some(job) = job.filter(|&job| job != owner) {
            return Err(Error::invalid(format!("allocation {} is not of {job}", start.allocation_id)));
        }
        (start.task, start.command) = match (start.action.as_str(), start.command.is_empty()) {
            ("", false) => (site.task(&start.task)?.name.to_string(), start.command),
            ("", true) | (_, false) => return Err(Error::invalid("give either a command or an action")),
            (action, true) => find_action(&site, &start.task, action)?,
        };
        if start.command.iter().map(|word| word.len() + 1).sum::<usize>() > MAX_COMMAND_BYTES {
            return Err(Kind::TooLarge.because(format!("a command is at most {} KiB", MAX_COMMAND_BYTES >> 10)));
        }
        site.require_live()?;
        let mut tunnel = self.visit(&site, Wanted::Exec(start)).await?;
        tunnel.answer(pick!(Output)).await?;
        Ok(Session(tunnel))
    }

    pub async fn actions(&self, key: &JobKey) -> Result<Vec<Action>> {
        let excerpt = self.read(Query::Job { key: key.clone(), with: JobParts::NONE }, at_once(false)).await?;
        Ok(actions_of(JobView::only(&excerpt, key)?.spec))
    }
}

fn actions_of(job: &Job) -> Vec<Action> {
    let tasks = job.groups.iter().flat_map(|group| group.tasks.iter().map(move |task| (group, task)));
    let actions = tasks.flat_map(|(group, task)| {
        task.actions.iter().map(|action| Action {
            name: action.name.clone(),
            group: group.name.to_string(),
            task: task.name.to_string(),
            command: action.command.clone(),
            args: action.args.clone(),
        })
    });
    actions.collect()
}

/// The task and the command, as the version of the job that the allocation runs has them.
fn find_action(site: &Site, task: &str, name: &str) -> Result<(String, Vec<String>)> {
    site.check_task(task)?;
    let offer = |offering: &Task| {
        let action = offering.actions.iter().find(|action| action.name == name)?;
        Some((offering.name.to_string(), [std::slice::from_ref(&action.command), &action.args].concat()))
    };
    let mut offers = site.group()?.tasks.iter().filter(|each| task.is_empty() || each.name == task).filter_map(offer);
    match (offers.next(), offers.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(Error::not_found(format_args!("action {name:?}"))),
        _ => Err(Error::invalid(format!("several tasks have an action {name:?}: name one of them"))),
    }
}

impl Session {
    /// The command's output, up to its exit code. The end of `typed` closes its input, and an error there kills it.
    pub fn converse<'a>(self, typed: BoxStream<'a, Result<Typed>>) -> BoxStream<'a, Result<Output>> {
        let feeding = feed(self.0.inlet(), typed).boxed();
        let outputs = stream::try_unfold((self.0, feeding), async |(mut tunnel, mut feeding)| {
            let response = tokio::select! {
                response = tunnel.next(pick!(Output)) => response?,
                error = &mut feeding => return Err(error),
            };
            Ok(response.and_then(|response| response.output).map(|output| (output, (tunnel, feeding))))
        });
        outputs.boxed()
    }
}

async fn feed(inlet: Inlet, typed: BoxStream<'_, Result<Typed>>) -> Error {
    let send = |input| inlet.send(Input::Typed(ExecRequest { input: Some(input) }));
    let mut typed = typed.chain(stream::iter([Ok(Typed::CloseStdin(true))]));
    loop {
        match typed.try_next().await {
            Ok(Some(Typed::Start(_))) => return Error::invalid("the command has already started"),
            Ok(Some(Typed::Stdin(mut data))) => {
                while !data.is_empty() {
                    send(Typed::Stdin(data.split_to(data.len().min(STDIN_CHUNK_BYTES)))).await;
                }
            }
            Ok(Some(input)) => send(input).await,
            Ok(None) => return std::future::pending().await,
            Err(error) => return error,
        }
    }
}
