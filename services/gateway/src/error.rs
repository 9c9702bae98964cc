//! Why a request was not done, in terms that either front can express.

use axum::response::{IntoResponse, Response};
use drover_link::LinkError;
use drover_model::Refusal;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use tonic::{Code, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// gRPC sends the message in a header, escaped to as much as thrice its length, and many clients take only 8 KiB.
const MAX_MESSAGE_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    Forbidden,
    NotFound,
    /// It would be fine in another state of the cluster.
    Conflict,
    /// A check-and-set named an index that is no longer the record's.
    Outdated,
    TooLarge,
    Busy,
    Unavailable,
    Internal,
}

impl Kind {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: drover_model::abridged(message, MAX_MESSAGE_BYTES) }
    }

    pub fn http(self) -> StatusCode {
        match self {
            Self::Invalid => StatusCode::BAD_REQUEST,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::Conflict | Self::Outdated => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    fn grpc(self) -> Code {
        match self {
            Self::Invalid | Self::TooLarge => Code::InvalidArgument,
            Self::Forbidden => Code::PermissionDenied,
            Self::NotFound => Code::NotFound,
            Self::Conflict => Code::FailedPrecondition,
            Self::Outdated => Code::Aborted,
            Self::Busy => Code::ResourceExhausted,
            Self::Unavailable => Code::Unavailable,
            Self::Internal => Code::Internal,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

impl Error {
    pub fn internal(cause: impl ToString) -> Self {
        Kind::Internal.because(cause.to_string())
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Kind::Invalid.because(message)
    }

    pub fn not_found(what: impl std::fmt::Display) -> Self {
        Kind::NotFound.because(format!("{what} not found"))
    }

    /// For a layer that is in front of both APIs.
    pub fn respond(self, is_grpc: bool) -> Response {
        if is_grpc { Status::from(self).into_http() } else { self.into_response() }
    }
}

pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal {
            Refusal::NotFound(_) => Kind::NotFound,
            Refusal::Invalid(_) => Kind::Invalid,
            Refusal::Conflict(_) | Refusal::Overtaken => Kind::Conflict,
            Refusal::JobChanged { .. } | Refusal::VariableChanged { .. } => Kind::Outdated,
            Refusal::SchedulerConfigChanged { .. } => Kind::Outdated,
            Refusal::Forbidden(_) => Kind::Forbidden,
        };
        kind.because(refusal.to_string())
    }
}

impl From<LinkError> for Error {
    fn from(error: LinkError) -> Self {
        let kind = match error {
            LinkError::Unavailable(_) => Kind::Unavailable,
            LinkError::Refused { code: Code::InvalidArgument | Code::OutOfRange, .. } => Kind::Invalid,
            LinkError::Refused { code: Code::NotFound, .. } => Kind::NotFound,
            LinkError::Refused { code: Code::ResourceExhausted, .. } => Kind::Busy,
            LinkError::Refused { code: Code::FailedPrecondition, .. } => Kind::Conflict,
            LinkError::Refused { .. } => Kind::Internal,
        };
        kind.because(error.to_string())
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let kind = match status.code() {
            Code::InvalidArgument | Code::OutOfRange => Kind::Invalid,
            Code::PermissionDenied => Kind::Forbidden,
            Code::NotFound => Kind::NotFound,
            Code::FailedPrecondition => Kind::Conflict,
            Code::Aborted => Kind::Outdated,
            Code::ResourceExhausted => Kind::Busy,
            Code::Unavailable | Code::DeadlineExceeded => Kind::Unavailable,
            _ => Kind::Internal,
        };
        kind.because(status.message())
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self::new(error.kind.grpc(), error.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let message = Error::invalid(format!("x{}", "é".repeat(MAX_MESSAGE_BYTES))).message;
        assert!(message.ends_with("é..."));
        assert_eq!(message.len(), MAX_MESSAGE_BYTES + 2);
    }
}
