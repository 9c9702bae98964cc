//! What an allocation announces. A service is withdrawn in the very report that says that its task has stopped serving.

use std::sync::Arc;

use drover_model::{Announcement, ServiceInstance};

use super::Allocation;
use crate::lifecycle::task::Task;

impl Allocation {
    pub(super) fn serves(&self, task: &Task) -> bool {
        (self.withdrawn_at.is_none() || task.part.is_poststop()) && task.is_running() && task.sequel.is_none()
    }

    /// Keeps those of `services` that are being served.
    pub(super) fn announce(&mut self, mut services: Option<Arc<Announcement>>) {
        let is_served = |instance: &ServiceInstance| match &instance.task {
            Some(name) => self.tasks.iter().any(|task| task.state.name == *name && self.serves(task)),
            None => self.withdrawn_at.is_none(),
        };
        if let Some(announcement) = services.as_mut().filter(|it| !it.instances.iter().all(is_served)) {
            Arc::make_mut(announcement).instances.retain(is_served);
        }
        let services = services.filter(|announcement| !announcement.instances.is_empty());
        if services != self.services {
            self.services = services;
            self.sequence += 1;
        }
    }
}
