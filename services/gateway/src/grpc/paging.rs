//! Keeps every message below the 4 MiB that gRPC clients take by default.

use std::str::FromStr;

use prost::Message;

use crate::error::{Error, Result};

const MAX_MESSAGE_BYTES: usize = 3 << 20;
/// For the tag and the length in front of each item.
const FRAMING_BYTES: usize = 6;

/// What a page token says: the key of the last item that was sent.
pub fn after<K: FromStr>(token: &str) -> Result<Option<K>> {
    let key = (!token.is_empty()).then(|| token.parse()).transpose();
    key.map_err(|_| bad_token())
}

pub fn bad_token() -> Error {
    Error::invalid("page_token is not one that this listing gave")
}

/// The first page of `items`, and the token for the next.
pub fn page<M: Message>(items: impl Iterator<Item = M>, page_size: u32, key: fn(&M) -> String) -> (Vec<M>, String) {
    let (mut page, mut bytes) = (Vec::new(), 0);
    for item in items {
        bytes += item.encoded_len() + FRAMING_BYTES;
        if let Some(last) = page.last()
            && (bytes > MAX_MESSAGE_BYTES || page.len() == page_size as usize)
        {
            let token = key(last);
            return (page, token);
        }
        page.push(item);
    }
    (page, String::new())
}

/// Spreads the items of one update over as many messages as they need.
#[derive(Default)]
pub struct Batch<R> {
    full: Vec<R>,
    open: R,
    bytes: usize,
}

impl<R: Default> Batch<R> {
    /// The message that `item` should go in.
    pub fn room_for(&mut self, item: &impl Message) -> &mut R {
        let bytes = item.encoded_len() + FRAMING_BYTES;
        if self.bytes > 0 && self.bytes + bytes > MAX_MESSAGE_BYTES {
            self.full.push(std::mem::take(&mut self.open));
            self.bytes = 0;
        }
        self.bytes += bytes;
        &mut self.open
    }

    pub fn finish(mut self) -> Vec<R> {
        self.full.push(self.open);
        self.full
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each starts with its number.
    fn items(count: usize, bytes: usize) -> impl Iterator<Item = String> {
        (0..count).map(move |number| format!("{number}{}", " ".repeat(bytes)))
    }

    fn first_page(items: impl Iterator<Item = String>, page_size: u32) -> (usize, String) {
        let (page, token) = page(items, page_size, |item| item.trim().to_owned());
        (page.len(), token)
    }

    #[test]
    fn a_page_ends_at_its_size_or_at_the_byte_limit() {
        assert_eq!(first_page(items(5, 1), 2), (2, "1".into()));
        assert_eq!(first_page(items(5, 1), 5), (5, String::new()));
        assert_eq!(first_page(items(5, 1), 0), (5, String::new()));
        assert_eq!(first_page(items(5, 1 << 20), 4), (2, "1".into()));
    }

    #[test]
    fn an_oversized_item_still_moves_the_listing_on() {
        assert_eq!(first_page(items(2, MAX_MESSAGE_BYTES), 0), (1, "0".into()));
    }

    #[test]
    fn a_batch_starts_a_message_when_one_is_full() {
        let mut batch = Batch::<Vec<String>>::default();
        items(5, 1 << 20).for_each(|item| batch.room_for(&item).push(item));
        assert_eq!(batch.finish().iter().map(Vec::len).collect::<Vec<_>>(), [2, 2, 1]);
    }
}
