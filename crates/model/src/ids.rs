//! What things are known by, and where in the ledger's history they stand.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Name, Timestamp};

macro_rules! uuid_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub Uuid);

        impl $name {
            pub const MIN: Self = Self(Uuid::nil());
            pub const MAX: Self = Self(Uuid::max());

            /// The first eight digits, as listings show them.
            pub fn short(&self) -> String {
                format!("{:08x}", self.0.as_fields().0)
            }

            /// Every ID that is written starting with `prefix`, or `None` if no ID is.
            pub fn with_prefix(prefix: &str) -> Option<RangeInclusive<Self>> {
                Some(Self(pad(prefix, '0')?)..=Self(pad(prefix, 'f')?))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.short())
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

fn pad(prefix: &str, filler: char) -> Option<Uuid> {
    let digits = prefix.replace('-', "");
    let filling = filler.to_string().repeat(32usize.checked_sub(digits.len())?);
    Uuid::try_parse(&(digits + &filling)).ok()
}

uuid_id!(AllocId);
uuid_id!(DeploymentId);
uuid_id!(EvalId);
uuid_id!(NodeId);
uuid_id!(TokenId);
uuid_id!(
    /// Names one intent of a caller, however often it is sent.
    RequestId
);
uuid_id!(
    /// Names one history of the ledger. Indexes of different epochs can't be compared.
    Epoch
);

macro_rules! counter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl $name {
            #[must_use]
            pub fn next(self) -> Self {
                Self(self.0.saturating_add(1))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

counter!(
    /// The position of a command in the ledger. Each has its own, even when many share a Raft entry.
    Index
);
counter!(
    /// One life of a job, named for the index that created it. A job that is purged and submitted again has a new one.
    Incarnation
);
counter!(
    /// An immutable job specification, named for the index that stored it.
    SpecId
);
counter!(
    /// Advances whenever a plan made earlier for the job may no longer be right.
    Revision
);

/// A place in the change stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub epoch: Epoch,
    pub index: Index,
}

pub const DEFAULT_NAMESPACE: &str = "default";

/// How users name a job. An ID means nothing without its namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey {
    pub namespace: Name,
    pub id: Name,
}

impl JobKey {
    pub fn new(namespace: impl Into<Name>, id: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), id: id.into() }
    }
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {:?}", self.id)?;
        if self.namespace != DEFAULT_NAMESPACE {
            write!(f, " in namespace {:?}", self.namespace)?;
        }
        Ok(())
    }
}

/// When a record was made, and when it last changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub created: Index,
    pub created_at: Timestamp,
    pub modified: Index,
    pub modified_at: Timestamp,
}

impl Stamp {
    pub fn new(index: Index, now: Timestamp) -> Self {
        Self { created: index, created_at: now, modified: index, modified_at: now }
    }

    pub fn touch(&mut self, index: Index, now: Timestamp) {
        (self.modified, self.modified_at) = (index, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_covers_exactly_the_ids_written_with_it() {
        let id: AllocId = "0a1b2c3d-4e5f-4061-8273-8495a6b7c8d9".parse().unwrap();
        for prefix in ["", "0", "0a1b2c3d", "0a1b2c3d-4", &id.to_string()] {
            assert!(AllocId::with_prefix(prefix).unwrap().contains(&id), "{prefix}");
        }
        assert!(!AllocId::with_prefix("0a1c").unwrap().contains(&id));
        assert_eq!(AllocId::with_prefix("web"), None);
        assert_eq!(AllocId::with_prefix(&"0".repeat(33)), None);
    }
}
