use drover_model::{Span, TaskEvent, TaskEventKind, TaskPhase, TaskState, Timestamp};
use serde::{Serialize, Serializer};

use super::{Items, Pairs, Text};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct State<Events> {
    state: &'static str,
    failed: bool,
    restarts: u64,
    last_restart: Option<Text<Timestamp>>,
    started_at: Option<Text<Timestamp>>,
    finished_at: Option<Text<Timestamp>>,
    events: Events,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Event<'a> {
    r#type: &'static str,
    time: Timestamp,
    display_message: &'a str,
    details: Details,
    fails_task: bool,
    exit_code: i32,
    signal: i32,
    start_delay: Span,
    kill_timeout: Span,
    #[serde(flatten)]
    texts: Texts<'a>,
}

/// Nomad has a field for the text of each kind of event, which older clients read in place of `DisplayMessage`.
#[derive(Default)]
struct Texts<'a> {
    own: (&'static str, &'a str),
    blanks: bool,
}

impl Serialize for Texts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[rustfmt::skip]
        const FIELDS: [&str; 13] = [
            "Message", "DownloadError", "DriverError", "DriverMessage", "FailedSibling", "KillError", "KillReason",
            "RestartReason", "SetupError", "TaskSignal", "TaskSignalReason", "ValidationError", "VaultError",
        ];
        let (own, text) = self.own;
        let shown = FIELDS.into_iter().filter(|&field| self.blanks || field == own || field == "Message");
        serializer.collect_map(shown.map(|field| (field, if field == own { text } else { "" })))
    }
}

#[derive(Default, Serialize)]
struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<Text<i32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signal: Option<Text<i32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    oom_killed: Option<Text<bool>>,
}

/// Null until the node has reported.
pub fn task_states(tasks: &[TaskState], blanks: bool) -> Option<impl Serialize> {
    (!tasks.is_empty()).then(|| Pairs(tasks.iter().map(move |task| (&task.name, state(task, blanks)))))
}

fn state(task: &TaskState, blanks: bool) -> impl Serialize {
    State {
        state: match task.phase {
            TaskPhase::Pending => "pending",
            TaskPhase::Running => "running",
            TaskPhase::Dead => "dead",
        },
        failed: task.failed,
        restarts: task.restarts,
        last_restart: task.last_restart.map(Text),
        started_at: task.started_at.map(Text),
        finished_at: task.finished_at.map(Text),
        events: Items(task.events.iter().map(move |told| event(told, task.failed, blanks))),
    }
}

fn event(event: &TaskEvent, task_failed: bool, blanks: bool) -> Event<'_> {
    let texts = Texts { own: (text_field(event.kind), &event.message), blanks };
    let plain = Event {
        r#type: event.kind.title(),
        time: event.time,
        display_message: &event.message,
        texts,
        ..Event::default()
    };
    match event.kind {
        TaskEventKind::Terminated { exit_code, signal, out_of_memory } => {
            let signal = signal.unwrap_or(0);
            let details = Details {
                exit_code: Some(Text(exit_code)),
                signal: Some(Text(signal)),
                oom_killed: Some(Text(out_of_memory)),
            };
            Event { exit_code, signal, details, ..plain }
        }
        TaskEventKind::Restarting { delay } => Event { start_delay: delay, ..plain },
        TaskEventKind::Killing { timeout } => Event { kill_timeout: timeout, ..plain },
        TaskEventKind::NotRestarting | TaskEventKind::TimedOut => Event { fails_task: task_failed, ..plain },
        _ => plain,
    }
}

fn text_field(kind: TaskEventKind) -> &'static str {
    use TaskEventKind::*;
    match kind {
        ArtifactFailure => "DownloadError",
        DriverFailure => "DriverError",
        Driver => "DriverMessage",
        SetupFailure => "SetupError",
        Restarting { .. } | NotRestarting | RestartSignaled => "RestartReason",
        Signaling => "TaskSignalReason",
        // Their type says it all.
        Received | Started | Terminated { .. } | Killing { .. } | Killed => "",
        _ => "Message",
    }
}
