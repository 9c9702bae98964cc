//! Cuts the records of a ledger into lists that are quick to encode and to send.

use drover_model::{Change, Record};

const CHUNK_WEIGHT: usize = 512;
/// A specification can be thousands of times the size of any other record.
const SPEC_WEIGHT: usize = 16;

pub fn chunks(mut records: impl Iterator<Item = Change>) -> impl Iterator<Item = Vec<Change>> {
    std::iter::from_fn(move || {
        let (mut chunk, mut weight) = (Vec::new(), 0);
        while weight < CHUNK_WEIGHT
            && let Some(record) = records.next()
        {
            weight += match &record {
                Change::Put(Record::Spec(_)) => SPEC_WEIGHT,
                Change::Put(Record::Chronicle(chronicle)) => chronicle.facts.len(),
                _ => 1,
            };
            chunk.push(record);
        }
        (!chunk.is_empty()).then_some(chunk)
    })
}
