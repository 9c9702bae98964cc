//! Values that a request gives in the same way in both APIs.

use drover_model::{Name, Span};

use crate::error::{Error, Result};

/// A century. Nomad's clients can't read much longer ones back.
const MAX_DRAIN_DEADLINE: Span = Span::hours(24 * 365 * 100);

/// The namespace that a request names.
pub fn namespace(given: &str) -> Name {
    Name::new(if given.is_empty() { drover_model::DEFAULT_NAMESPACE } else { given })
}

/// The namespace that a listing names, or `None` for all of them.
pub fn namespace_or_all(given: &str) -> Option<Name> {
    (given != "*").then(|| namespace(given))
}

/// Zero is none.
pub fn priority(name: &str, given: u64) -> Result<Option<u8>> {
    match u8::try_from(given) {
        Ok(priority @ ..=100) => Ok((priority > 0).then_some(priority)),
        _ => Err(Error::invalid(format!("{name} must be from 1 to 100"))),
    }
}

pub fn drain_deadline(given: Span) -> Result<Span> {
    let too_long = || Error::invalid(format!("a drain's deadline is at most {MAX_DRAIN_DEADLINE}; it may have none"));
    (given <= MAX_DRAIN_DEADLINE).then_some(given).ok_or_else(too_long)
}
