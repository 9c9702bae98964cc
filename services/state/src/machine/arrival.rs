//! An operator's snapshot file, as it arrives through the log. In one entry it would hold up Raft's heartbeats.
//!
//! The pieces are in no snapshot of a replica's own, so none is taken meanwhile, and every replica sees all of them.

use bytes::Bytes;
use drover_model::{Span, Timestamp};
use drover_proto::internal::Restoration;

/// After this long with no further piece, its sender has given up.
const MAX_PAUSE: Span = Span::minutes(1);

#[derive(Default)]
pub struct Arrival {
    epoch: Bytes,
    file: Vec<u8>,
    latest: Timestamp,
}

impl Arrival {
    pub fn is_under_way(&self) -> bool {
        !self.file.is_empty()
    }

    /// `now` is the time in the log.
    pub fn expire(&mut self, now: Timestamp) {
        if self.is_under_way() && now > self.latest + MAX_PAUSE {
            *self = Self::default();
        }
    }

    /// Says whether the piece belongs here. A first one always does, and puts an end to any other file.
    pub fn add(&mut self, restoration: &Restoration, now: Timestamp) -> bool {
        if restoration.offset == 0 {
            *self = Self { epoch: restoration.epoch.clone(), ..Self::default() };
        }
        let follows = restoration.epoch == self.epoch && restoration.offset == self.file.len() as u64;
        if follows {
            self.file.extend_from_slice(&restoration.piece);
            self.latest = now;
        }
        follows
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self).file
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(epoch: &'static str, offset: u64, text: &'static str) -> Restoration {
        Restoration { epoch: epoch.into(), offset, piece: text.into() }
    }

    #[test]
    fn only_the_pieces_of_one_file_in_order_make_it() {
        let (mut arrival, now) = (Arrival::default(), Timestamp::default());
        let pieces =
            [piece("a", 0, "xx"), piece("b", 0, "12"), piece("a", 2, "x"), piece("b", 3, "x"), piece("b", 2, "3")];
        assert_eq!(pieces.map(|piece| arrival.add(&piece, now)), [true, true, false, false, true]);
        assert_eq!(arrival.take(), b"123");
        assert!(!arrival.is_under_way());
    }

    #[test]
    fn a_file_that_is_given_up_stops_holding_off_snapshots() {
        let (mut arrival, now) = (Arrival::default(), Timestamp::default());
        arrival.add(&piece("a", 0, "12"), now);
        arrival.expire(now + MAX_PAUSE);
        assert!(arrival.is_under_way());
        arrival.expire(now + MAX_PAUSE + MAX_PAUSE);
        assert!(!arrival.is_under_way() && !arrival.add(&piece("a", 2, "3"), now));
    }
}
