use drover_model::{Span, TaskEvent, TaskEventKind, TaskPhase, TaskState, Timestamp};
use serde::Serialize;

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
pub fn task_states(tasks: &[TaskState]) -> Option<impl Serialize> {
    (!tasks.is_empty()).then(|| Pairs(tasks.iter().map(|task| (&task.name, state(task)))))
}

fn state(task: &TaskState) -> impl Serialize {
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
        events: Items(task.events.iter().map(|told| event(told, task.failed))),
    }
}

fn event(event: &TaskEvent, task_failed: bool) -> Event<'_> {
    let plain =
        Event { r#type: event.kind.title(), time: event.time, display_message: &event.message, ..Event::default() };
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
