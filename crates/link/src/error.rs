//! Why a call to the state service has no answer. A command that the ledger refuses does have one, in its reply.

use std::error::Error;

use tonic::{Code, Status};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    /// No leader answered in time. A command may have been applied, or may be yet: resend it under the same ID.
    #[error("the state service is unavailable: {0}")]
    Unavailable(String),
    /// The call did nothing. Only with [`Code::ResourceExhausted`] is it worth making again as it is.
    #[error("{message}")]
    Refused { code: Code, message: String },
}

impl From<Status> for LinkError {
    fn from(status: Status) -> Self {
        Self::Refused { code: status.code(), message: status.message().to_owned() }
    }
}

impl From<LinkError> for Status {
    fn from(error: LinkError) -> Self {
        match error {
            LinkError::Unavailable(_) => Self::unavailable(error.to_string()),
            LinkError::Refused { code, message } => Self::new(code, message),
        }
    }
}

/// Whether the failure lies with the replica or the network, and not with the call.
pub(crate) fn is_transient(status: &Status) -> bool {
    use Code::{Cancelled, DeadlineExceeded, Internal, ResourceExhausted, Unavailable, Unknown};
    matches!(status.code(), Unavailable | Unknown | Cancelled | Internal | DeadlineExceeded | ResourceExhausted)
}

/// The innermost cause, since the outer ones say no more than "transport error".
pub fn cause(status: &Status) -> String {
    let innermost = std::iter::successors(status.source(), |&error| error.source()).last();
    innermost.map_or_else(|| status.message().to_owned(), ToString::to_string)
}
