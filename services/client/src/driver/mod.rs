//! Drivers turn a task's `config` block into a process for a supervisor to run.

mod raw_exec;

use std::collections::BTreeMap;
use std::path::Path;

use drover_model::DriverHealth;
use serde_json::Value;

use crate::Args;
use crate::lifecycle::StartError;

pub trait Driver: Send + Sync {
    fn health(&self) -> DriverHealth;

    /// `config` has been interpolated, and `task_dir` built. It may block.
    fn invocation(&self, config: BTreeMap<String, Value>, task_dir: &Path) -> Result<Invocation, StartError>;
}

#[derive(Debug, PartialEq, Eq)]
pub struct Invocation {
    pub command: String,
    pub args: Vec<String>,
    pub default_kill_signal: i32,
}

pub struct Drivers(BTreeMap<&'static str, Box<dyn Driver>>);

impl Drivers {
    pub fn new(args: &Args) -> Self {
        Self([("raw_exec", Box::new(raw_exec::RawExec { enabled: args.raw_exec }) as Box<dyn Driver>)].into())
    }

    pub fn health(&self) -> BTreeMap<String, DriverHealth> {
        self.0.iter().map(|(&name, driver)| (name.into(), driver.health())).collect()
    }

    /// Work can outlast the setting that let it be placed here, so this is checked at every start.
    pub fn usable(&self, name: &str) -> Result<&dyn Driver, StartError> {
        let driver =
            self.0.get(name).ok_or_else(|| StartError::permanent(format!("this node has no {name} driver")))?;
        match driver.health() {
            DriverHealth { healthy: true, .. } => Ok(driver.as_ref()),
            DriverHealth { description, .. } => Err(StartError::passing(format!("{name} is {description}"))),
        }
    }
}
