//! Cuts what is long into parts that are quick to encode and to send.

use bytes::Bytes;
use drover_model::Change;

const CHUNK_WEIGHT: usize = 512;

pub fn chunks(mut records: impl Iterator<Item = Change>) -> impl Iterator<Item = Vec<Change>> {
    std::iter::from_fn(move || {
        let (mut chunk, mut weight) = (Vec::new(), 0);
        while weight < CHUNK_WEIGHT
            && let Some(record) = records.next()
        {
            weight += record.weight();
            chunk.push(record);
        }
        (!chunk.is_empty()).then_some(chunk)
    })
}

/// `whole` in slices that share its memory.
pub fn pieces(mut whole: Bytes, size: usize) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || (!whole.is_empty()).then(|| whole.split_to(whole.len().min(size))))
}
