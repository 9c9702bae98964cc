//! What the rest of the client may know of a live allocation.

use std::sync::Arc;

use drover_model::job::{Group, Task};
use drover_model::{Announcement, Assignment, Name, Spec, TaskPhase, Timestamp};

use super::AttemptId;

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub assignment: Assignment,
    /// It changes with an update in place.
    pub spec: Arc<Spec>,
    /// Whether the group's services should be announced. It ends before any `shutdown_delay` begins.
    pub serving: bool,
    pub tasks: Vec<TaskView>,
    /// What is stored and reported of its services.
    pub services: Option<Arc<Announcement>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskView {
    pub name: Name,
    pub phase: TaskPhase,
    /// The latest, which is numbered 0 before the first.
    pub attempt: AttemptId,
    /// The latest start.
    pub started_at: Option<Timestamp>,
    /// It runs, and is not on its way to a stop or a restart.
    pub serving: bool,
}

impl View {
    pub fn group(&self) -> &Group {
        self.spec.job.group(&self.assignment.group).expect("a node takes on only a specification that has the group")
    }

    /// The task as it stands, and as the job has it.
    pub fn task(&self, name: &str) -> Option<(&TaskView, &Task)> {
        self.tasks.iter().find(|task| task.name == name).zip(self.group().task(name))
    }
}
