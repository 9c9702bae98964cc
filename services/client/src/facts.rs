//! What the node says of itself. A change has it register again.

use std::sync::Arc;

use drover_model::{DriverHealth, NodeInfo};
use tokio::sync::watch;

#[derive(Clone)]
pub struct Facts(watch::Sender<Arc<NodeInfo>>);

impl Facts {
    pub fn new(info: NodeInfo) -> Self {
        Self(watch::Sender::new(Arc::new(info)))
    }

    pub fn now(&self) -> Arc<NodeInfo> {
        self.0.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<NodeInfo>> {
        self.0.subscribe()
    }

    /// It costs nothing if it changes nothing.
    pub fn amend(&self, change: impl FnOnce(&mut NodeInfo)) {
        self.0.send_if_modified(|info| {
            let mut amended = NodeInfo::clone(info);
            change(&mut amended);
            let changed = amended != **info;
            *info = Arc::new(amended);
            changed
        });
    }

    /// `Err` says why it can't be used.
    pub fn set_driver(&self, name: &str, health: Result<String, String>) {
        let (healthy, Ok(description) | Err(description)) = (health.is_ok(), health);
        self.amend(|info| {
            let attribute = format!("driver.{name}");
            info.attributes.remove(&attribute);
            info.attributes.extend(healthy.then(|| (attribute, "1".into())));
            info.drivers.insert(name.into(), DriverHealth { healthy, description });
        });
    }
}
