//! The one encoding of model values, on disk and between services: MessagePack with field names.
//!
//! Stored values must stay readable, so a field or variant is never renamed, and a new field has `#[serde(default)]`.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Debug, thiserror::Error)]
#[error("malformed value: {0}")]
pub struct DecodeError(#[from] rmp_serde::decode::Error);

/// Deeper than any value of the model, and shallow enough for any stack.
const MAX_DEPTH: usize = 128;

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Bytes {
    rmp_serde::to_vec_named(value).expect("plain data can always be written to memory").into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(MAX_DEPTH);
    Ok(T::deserialize(&mut reader)?)
}

/// A value that crosses a process boundary. Unlike the generic functions, these are compiled once, in this crate.
pub trait Wire: Sized {
    fn encode(&self) -> Bytes;
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError>;
}

macro_rules! wire {
    ($($value:ty),+) => {$(
        impl Wire for $value {
            #[inline(never)]
            fn encode(&self) -> Bytes {
                encode(self)
            }

            #[inline(never)]
            fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
                decode(bytes)
            }
        }
    )+};
}

wire!(
    crate::Archived,
    crate::Assignments,
    crate::Command,
    crate::Excerpt,
    crate::Inquiry,
    crate::Job,
    crate::Preview,
    crate::Query,
    crate::Reply,
    crate::Spec,
    Vec<crate::Change>,
    Vec<crate::Commit>
);
