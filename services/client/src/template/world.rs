//! The task that templates are rendered for.

use std::sync::Arc;

use drover_link::StateLink;
use drover_model::Name;

use crate::consul::Consul;
use crate::environment::Variables;
use crate::lifecycle::StartError;
use crate::resident::{Resident, find_task};
use crate::sys::User;
use crate::threads::blocking;
use crate::vault::Pass;

/// One task, and all that it can ask.
pub struct World {
    pub resident: Arc<Resident>,
    pub task: Name,
    pub link: StateLink,
    pub consul: Option<Arc<Consul>>,
    pub pass: Option<Arc<Pass>>,
}

impl World {
    /// The user of this machine that the task runs as.
    pub async fn host_user(&self) -> Result<Option<User>, StartError> {
        let view = self.resident.now();
        let task = find_task(&view, &self.task)?;
        let name = self.resident.host.drivers.get(&task.driver)?.host_user(task).map(String::from);
        blocking(move || name.as_deref().map(crate::workshop::find_user).transpose()).await
    }

    /// The task's own, less what templates have supplied, and with what `${...}` can say of the node.
    pub fn environment(&self, user: Option<&User>) -> Result<Variables, StartError> {
        let Self { resident, task, .. } = self;
        let resolved = resident.resolve_for_templates(task, user)?;
        let node = resident.host.facts.now();
        let own = ["unique.id", "unique.name", "datacenter", "class", "pool"].map(|name| format!("node.{name}"));
        let attributes = node.attributes.keys().map(|name| format!("attr.{name}"));
        let names = own.into_iter().chain(attributes).chain(node.meta.keys().map(|name| format!("meta.{name}")));
        let facts = names.filter_map(|name| node.lookup(&name).map(|value| (name, value.into_owned())));
        Ok(facts.chain([("node.region".into(), resident.host.region.clone())]).chain(resolved.env).collect())
    }
}
