//! Announcing an allocation's services, and running their checks.

mod announcer;
pub mod health;
pub mod offer;
mod pace;
pub mod probe;
mod survey;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use drover_model::job::Group;

use crate::consul::Registrar;
use crate::resident::Resident;
use announcer::Announcer;

#[derive(Clone)]
pub struct Services {
    registrar: Option<Arc<Registrar>>,
}

impl Services {
    pub fn new(registrar: Option<Arc<Registrar>>) -> Self {
        Self { registrar }
    }

    /// An update in place may bring an allocation its first service, so one that has none is watched too.
    pub fn accompany(&self, resident: &Arc<Resident>) {
        let has_services = |group: &Group| group.all_services().next().is_some();
        let (services, resident, mut views) = (self.clone(), resident.clone(), resident.view());
        // Until it has spoken, Consul keeps what it had from before the client restarted.
        let claim = self.registrar.as_ref().map(|registrar| registrar.claim(resident.id));
        tokio::spawn(async move {
            if !has_services(views.borrow().group()) {
                claim.iter().for_each(|claim| claim.register(Vec::new()));
            }
            if views.wait_for(|view| has_services(view.group()) || view.services.is_some()).await.is_ok() {
                Box::pin(async { Announcer::new(services, resident, claim).run().await }).await;
            }
        });
    }

    /// Every allocation from before the client restarted has been accompanied, so whatever else Consul has can go.
    pub fn start(&self) {
        if let Some(registrar) = &self.registrar {
            tokio::spawn(registrar.clone().keep_in_step());
        }
    }
}
