//! Variables: small sets of named values, which are stored only sealed.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{AllocId, DEFAULT_NAMESPACE, Name, Stamp};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VariableKey {
    pub namespace: Name,
    pub path: Name,
}

impl VariableKey {
    pub const MAX_PATH_BYTES: usize = 128;

    pub fn new(namespace: impl Into<Name>, path: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), path: path.into() }
    }

    /// Whether a variable could have this path.
    pub fn check_path(path: &str) -> Result<(), String> {
        let is_plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_~/".contains(&byte));
        if path.len() > Self::MAX_PATH_BYTES {
            Err(format!("a variable's path may take at most {} bytes", Self::MAX_PATH_BYTES))
        } else if !is_plain || path.split('/').any(str::is_empty) {
            Err("a variable's path must be words of letters, digits, -, _ and ~, with one / between them".to_owned())
        } else {
            match path.split('/').collect::<Vec<_>>()[..] {
                ["nomad", "jobs", ..] | ["nomad", "job-templates", _] => Ok(()),
                ["nomad", ..] => {
                    Err("under nomad/, only nomad/jobs and nomad/job-templates/NAME can be used".to_owned())
                }
                _ => Ok(()),
            }
        }
    }
}

impl fmt::Display for VariableKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "variable {:?}", self.path)?;
        if self.namespace != DEFAULT_NAMESPACE {
            write!(f, " in namespace {:?}", self.namespace)?;
        }
        Ok(())
    }
}

/// A variable's names and values, in the clear.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Items(pub BTreeMap<String, String>);

impl Items {
    pub const MAX_BYTES: usize = 64 << 10;

    pub fn check(&self) -> Result<(), String> {
        let bytes: usize = self.0.iter().map(|(name, value)| name.len() + value.len()).sum();
        if self.0.is_empty() {
            Err("a variable needs at least one item".to_owned())
        } else if self.0.contains_key("") {
            Err("an item needs a name".to_owned())
        } else if bytes > Self::MAX_BYTES {
            Err(format!("{bytes} bytes of items is above the limit of {}", Self::MAX_BYTES))
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for Items {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} secret items", self.0.len())
    }
}

/// Names a key of the state service's keyring, and tells nothing about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyId(pub u64);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Encrypted [`Items`]. The key says which cipher made them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    pub key: KeyId,
    pub bytes: Bytes,
}

/// Callers of the state service send and get only `Open`. The log and the ledger hold only `Sealed`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Contents {
    Open(Items),
    Sealed(Sealed),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub key: VariableKey,
    pub sealed: Sealed,
    pub stamp: Stamp,
}

/// What a read shows of a variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VariableEntry {
    pub key: VariableKey,
    pub stamp: Stamp,
    /// A listing has none.
    pub contents: Option<Contents>,
}

impl VariableEntry {
    pub fn items(&self) -> Option<&Items> {
        match &self.contents {
            Some(Contents::Open(items)) => Some(items),
            _ => None,
        }
    }
}

/// The task on whose behalf a node reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskRef {
    pub alloc: AllocId,
    pub task: Name,
}
