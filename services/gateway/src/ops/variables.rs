//! Variables. They pass through the gateway in the clear, and the state service seals them.

use drover_model::{Contents, Effect, Excerpt, Index, Items, OperatorCommand, Stamp, VariableEntry, VariableKey};

use super::Stored;
use crate::error::{Error, Kind, Result};

pub fn key(namespace: &str, path: &str) -> Result<VariableKey> {
    VariableKey::check_path(path).map_err(Error::invalid)?;
    Ok(VariableKey::new(super::namespace(namespace), path))
}

pub fn put(key: VariableKey, items: Items, expect: Option<Index>) -> Result<OperatorCommand> {
    items.check().map_err(Error::invalid)?;
    Ok(OperatorCommand::PutVariable { key, contents: Contents::Open(items), expect })
}

pub fn stamp(stored: &Stored) -> Result<Stamp> {
    match stored.effect {
        Effect::Variable(stamp) => Ok(stamp),
        _ => Err(Kind::Internal.because("the answer is not about a variable")),
    }
}

pub fn only<'a>(excerpt: &'a Excerpt, key: &VariableKey) -> Result<&'a VariableEntry> {
    excerpt.variables.first().ok_or_else(|| Error::not_found(key))
}
