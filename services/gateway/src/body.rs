//! Reading a request's body, within limits.

use std::time::Duration;

use axum::body::HttpBody;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use crate::error::{Error, Kind, Result};

pub async fn read_body(body: axum::body::Body, limit: usize, patience: Duration) -> Result<Bytes> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    match tokio::time::timeout(patience, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(limit)),
        Ok(Err(error)) => Err(Error::invalid(format!("can't read the body: {error}"))),
        Err(_) => Err(Error::invalid(format!("the body did not arrive within {patience:?}"))),
    }
}

pub fn too_large(limit: usize) -> Error {
    Kind::TooLarge.because(format!("the body is larger than the limit of {} KiB", limit >> 10))
}
