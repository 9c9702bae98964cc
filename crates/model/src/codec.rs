//! The one encoding of model values, on disk and between services: MessagePack with field names.
//!
//! Stored values must stay readable, so a field or variant is never renamed, and a new field has `#[serde(default)]`.

use std::io;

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

/// How many bytes [`encode`] would make. It allocates nothing.
pub fn size<T: Serialize + ?Sized>(value: &T) -> usize {
    size_within(value, usize::MAX).unwrap_or(usize::MAX)
}

/// As [`size`], but it stops once it is past `limit`, however large the value is.
pub fn size_within<T: Serialize + ?Sized>(value: &T, limit: usize) -> Option<usize> {
    let mut sink = Capped::new(io::sink(), limit);
    rmp_serde::encode::write_named(&mut sink, value).ok().map(|()| limit - sink.room)
}

/// A writer that fails with [`io::ErrorKind::FileTooLarge`] rather than take more than its limit.
pub struct Capped<W> {
    pub inner: W,
    room: usize,
}

impl<W> Capped<W> {
    pub fn new(inner: W, limit: usize) -> Self {
        Self { inner, room: limit }
    }
}

impl<W: io::Write> io::Write for Capped<W> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.room = self.room.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        self.inner.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(MAX_DEPTH);
    Ok(T::deserialize(&mut reader)?)
}

/// A value that crosses a process boundary. Unlike the generic functions, these are compiled once, in this crate.
pub trait Wire: Sized {
    fn encode(&self) -> Bytes;
    fn size_within(&self, limit: usize) -> Option<usize>;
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
            fn size_within(&self, limit: usize) -> Option<usize> {
                size_within(self, limit)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_that_of_the_encoding_and_is_not_counted_past_a_limit() {
        let job = crate::Job { meta: [("a".into(), "b".repeat(1000))].into(), ..crate::Job::default() };
        let bytes = job.encode().len();
        assert_eq!([job.size_within(bytes), job.size_within(bytes - 1)], [Some(bytes), None]);
        assert_eq!(size(&job), bytes);
    }
}
