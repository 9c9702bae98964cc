//! One `template` block: its text, its file, and how its latest rendering went.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use drover_model::job::{self, Wait};
use drover_model::{Name, Span};
use drover_template::{Inputs, MAX_SOURCE_BYTES, Need, Stop, Template, env_file};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_128;

use super::memory::Written;
use crate::environment::Variables;
use crate::reaction::Reaction;
use crate::resident::Resident;
use crate::sys::User;
use crate::task_file::{Owner, TaskFile};

const MAX_RENDERING_TIME: Duration = Duration::from_secs(10);
/// For a `wait` block that leaves out `min`. One that leaves out `max` gets four times its `min`.
const USUAL_WAIT: Span = Span::seconds(5);
/// Longer ones are cut to this, which no clock overflows on.
pub const MAX_DELAY: Duration = Duration::from_secs(365 * 86_400);

pub struct Sheet {
    /// As the job has it, since what it refers to may be secret.
    pub name: String,
    pub once: bool,
    pub splay: Span,
    pub reaction: Option<Reaction>,
    pub needs: BTreeSet<Need>,
    pub state: State,
    pub form: Arc<Form>,
    wait: Option<Wait>,
    settling: Option<Settling>,
}

pub enum State {
    /// Something that it needs has changed.
    Stale,
    /// The file is as the template makes it.
    Current,
    /// It is to be written.
    Changed(Output),
    Waiting(Need),
    Failed(String),
}

#[derive(Clone)]
pub struct Output {
    pub text: String,
    pub written: Written,
}

/// A change that is held back until things are quiet.
struct Settling {
    began: Instant,
    latest: Instant,
    digest: u128,
}

/// The part that never changes. Its methods block.
pub struct Form {
    template: Template,
    pub file: TaskFile,
    mode: u32,
    owner: Owner,
    is_env: bool,
    error_on_missing_key: bool,
}

impl Sheet {
    /// It blocks.
    pub fn open(
        resident: &Resident,
        task: &Name,
        block: &job::Template,
        env: &Variables,
        user: Option<&User>,
    ) -> Result<Self, String> {
        let locate = |word: &str, path: &str| {
            let path = resident.interpolate(task, path, env).map_err(|error| error.message)?;
            TaskFile::locate(&resident.dir(), task, &path).map_err(|why| format!("its {word} can't be used: {why}"))
        };
        let text = match (&block.data, &block.source) {
            (None, Some(source)) => {
                let text = locate("source", source)?.read(MAX_SOURCE_BYTES);
                text.map_err(|error| format!("can't read its source {source}: {error}"))?
                    .trim_start_matches('\u{feff}')
                    .to_owned()
            }
            (data, _) => data.clone().unwrap_or_default(),
        };
        let id = |given: Option<i32>, usual| given.and_then(|id| id.try_into().ok()).or(usual);
        let form = Form {
            template: Template::parse(&text, &block.left_delimiter, &block.right_delimiter)
                .map_err(|it| it.to_string())?,
            file: locate("destination", &block.destination)?,
            mode: u32::from_str_radix(&block.perms, 8).map_err(|_| "its perms are not in octal")?,
            owner: Owner {
                uid: id(block.uid, user.map(|user| user.uid)),
                gid: id(block.gid, user.map(|user| user.gid)),
            },
            is_env: block.env,
            error_on_missing_key: block.error_on_missing_key,
        };
        Ok(Self {
            name: block.destination.clone(),
            once: block.once,
            splay: block.splay,
            reaction: Reaction::of(block.change_mode, block.change_signal.as_deref(), block.change_script.as_ref()),
            needs: BTreeSet::new(),
            state: State::Stale,
            form: Arc::new(form),
            wait: block.wait,
            settling: None,
        })
    }

    pub fn enter(&mut self, state: State, now: Instant) {
        self.settling = match (&state, self.settling.take()) {
            (State::Changed(output), Some(old)) if old.digest == output.written.digest => Some(old),
            (State::Changed(output), old) => {
                Some(Settling { began: old.map_or(now, |old| old.began), latest: now, digest: output.written.digest })
            }
            // It may be on its way to another change, by way of something that it has yet to look up.
            (State::Waiting(_), old) => old,
            _ => None,
        };
        self.state = state;
    }

    /// When its change is to be written, if the task has started.
    pub fn due(&self) -> Option<Instant> {
        let settling = self.settling.as_ref().filter(|_| matches!(self.state, State::Changed(_)))?;
        let min = Duration::from(self.wait.map_or(Span::ZERO, |wait| wait.min.unwrap_or(USUAL_WAIT))).min(MAX_DELAY);
        let max = self.wait.and_then(|wait| wait.max).map_or(4 * min, Duration::from).min(MAX_DELAY);
        Some((settling.latest + min).min(settling.began + max))
    }
}

/// Each once, with the name of a template that asks for it. A restart stands in for all the rest.
pub fn reactions<'a>(changed: impl Iterator<Item = &'a Sheet>) -> Vec<(&'a Reaction, &'a str)> {
    let mut reactions = Vec::new();
    for (reaction, name) in changed.filter_map(|sheet| Some((sheet.reaction.as_ref()?, &*sheet.name))) {
        if *reaction == Reaction::Restart {
            return vec![(reaction, name)];
        } else if reactions.iter().all(|&(other, _)| other != reaction) {
            reactions.push((reaction, name));
        }
    }
    reactions
}

impl Form {
    /// The passing of time is no change: the time is brought up to date only if something else is.
    pub fn render(&self, mut inputs: Inputs, last: Option<&Written>) -> (BTreeSet<Need>, State) {
        let (now, deadline) = (SystemTime::now(), std::time::Instant::now() + MAX_RENDERING_TIME);
        inputs.is_out_of_time = Arc::new(move || std::time::Instant::now() > deadline);
        inputs.error_on_missing_key = self.error_on_missing_key;
        let mut rendering = self.template.render(Inputs { now: last.map_or(now, |last| last.at), ..inputs.clone() });
        if let (Ok(text), Some(last)) = (&rendering.output, last) {
            if xxh3_128(text.as_bytes()) == last.digest {
                return (rendering.needs, State::Current);
            } else if rendering.read_clock {
                rendering = self.template.render(Inputs { now, ..inputs });
            }
        }
        let state = match rendering.output {
            Ok(text) => match if self.is_env { env_file::parse(&text) } else { Ok(Variables::new()) } {
                Ok(variables) => State::Changed(Output {
                    written: Written { digest: xxh3_128(text.as_bytes()), at: now, variables },
                    text,
                }),
                Err(mistake) => {
                    State::Failed(format!("line {} of its output is no variable: {}", mistake.line, mistake.message))
                }
            },
            Err(Stop::Waiting(need)) => State::Waiting(need),
            Err(Stop::Failed(mistake)) => State::Failed(mistake.to_string()),
        };
        (rendering.needs, state)
    }

    pub fn write(&self, text: &str) -> Result<(), String> {
        self.file.replace(text.as_bytes(), self.mode, self.owner).map_err(|error| format!("can't write it: {error}"))
    }
}
