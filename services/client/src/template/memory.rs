//! What the next client must know to tell whether a task's templates have changed.
//!
//! It is as secret as they are, so it is kept in the task's `secrets` directory. A task could change it, and so choose
//! the variables that its own options are filled in from after a restart of the client. What the node allows still holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::SystemTime;

use drover_model::Name;
use drover_template::Need;
use serde::{Deserialize, Serialize};

use crate::environment::Variables;
use crate::resident::Resident;
use crate::task_file::{Owner, TaskFile};
use crate::vault::Secret;

const FILE: &str = ".templates";
const FORMAT: u32 = 1;
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    format: u32,
    /// What `env` sees. It is taken at each start, so that no change of the node's or the client's restarts a task.
    pub env: Variables,
    /// By the template's position in the task.
    pub written: BTreeMap<usize, Written>,
    /// Those whose change the task has not been told of.
    pub untold: BTreeSet<usize>,
    /// What Vault would not give a second time.
    pub issued: Vec<(Need, Secret)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Written {
    /// Not the file's own, since the task may edit that.
    pub digest: u128,
    /// What `timestamp` saw.
    pub at: SystemTime,
    pub variables: Variables,
}

impl Memory {
    pub fn file(resident: &Resident, task: &Name) -> TaskFile {
        TaskFile::secret(&resident.dir(), task, FILE)
    }

    /// It blocks, as does [`Self::save`].
    pub fn load(file: &TaskFile) -> Option<Self> {
        serde_json::from_str(&file.read(MAX_BYTES).ok()?).ok().filter(|memory: &Self| memory.format == FORMAT)
    }

    pub fn save(self, file: &TaskFile) -> io::Result<()> {
        file.replace(&serde_json::to_vec(&Self { format: FORMAT, ..self })?, 0o600, Owner::default())
    }

    /// A later template overrides an earlier.
    pub fn variables(&self) -> Variables {
        self.written.values().flat_map(|written| written.variables.clone()).collect()
    }
}
