//! A node's standing with the cluster: whether it is registered, how far it has read, and what it waits to hear.

use drover_model::{AllocId, AllocReport, Cursor, Index, Span, Timestamp};

use super::{Effect, Message, MessageId};

/// How long a message may go unanswered before another takes its place.
pub(super) const RESEND_AFTER: Span = Span::seconds(10);
/// How late a heartbeat's answer may be before the node counts as cut off.
pub(super) const HEARTBEAT_GRACE: Span = Span::seconds(1);

#[derive(Debug)]
pub(super) struct Session {
    /// The latest of the registration and the assignments since. `None` while the node has to register.
    cursor: Option<Cursor>,
    /// One at a time, so that whatever changes meanwhile goes out together in the next.
    in_flight: Option<InFlight>,
    next_message: u64,
    /// The index of the latest answer.
    answered: Index,
    silent_from: Timestamp,
    next_heartbeat: Timestamp,
}

#[derive(Debug)]
struct InFlight {
    id: MessageId,
    sequences: Vec<(AllocId, u64)>,
    resend_at: Timestamp,
}

impl Session {
    /// `first_message` should be random, so that an answer to an earlier run of the client matches nothing.
    pub fn new(first_message: u64, now: Timestamp) -> Self {
        Self {
            cursor: None,
            in_flight: None,
            next_message: first_message,
            answered: Index::default(),
            silent_from: now + HEARTBEAT_GRACE,
            next_heartbeat: now,
        }
    }

    pub fn cursor(&self) -> Option<Cursor> {
        self.cursor
    }

    /// From when the cluster counts as out of reach, unless it answers again.
    pub fn silent_from(&self) -> Timestamp {
        self.silent_from
    }

    pub fn recall_silence(&mut self, silent_from: Timestamp) {
        self.silent_from = silent_from;
    }

    pub fn resend_at(&self) -> Option<Timestamp> {
        self.in_flight.as_ref().map(|message| message.resend_at)
    }

    pub fn heartbeat(&mut self, register: bool, interval: Span, now: Timestamp) {
        self.next_heartbeat = now + interval;
        if register {
            // The cluster has given it up, and goes on counting towards replacements until it has registered.
            self.unregister();
        } else {
            self.silent_from = self.next_heartbeat + HEARTBEAT_GRACE;
        }
    }

    /// Whether to act on assignments as of `cursor`. A cluster of another epoch must first hear what the node runs.
    pub fn admit(&mut self, cursor: Cursor) -> bool {
        match self.cursor {
            Some(own) if own.epoch != cursor.epoch => self.unregister(),
            Some(own) if own.index <= cursor.index => {
                self.cursor = Some(cursor);
                return true;
            }
            _ => {}
        }
        false
    }

    pub fn send(&mut self, reports: Vec<AllocReport>, now: Timestamp) -> Option<Effect> {
        self.in_flight = None;
        if reports.is_empty() && self.cursor.is_some() {
            return None;
        }
        let id = MessageId(self.next_message);
        self.next_message = self.next_message.wrapping_add(1);
        let sequences = reports.iter().map(|report| (report.id, report.sequence)).collect();
        self.in_flight = Some(InFlight { id, sequences, resend_at: now + RESEND_AFTER });
        let message = Message { id, reports, after: self.answered };
        Some(if self.cursor.is_some() { Effect::Report(message) } else { Effect::Register(message) })
    }

    /// Returns the reports that are now committed.
    pub fn committed(
        &mut self,
        id: MessageId,
        at: Cursor,
        now: Timestamp,
        out: &mut Vec<Effect>,
    ) -> Vec<(AllocId, u64)> {
        let Some(message) = self.in_flight.take_if(|message| message.id == id) else { return Vec::new() };
        self.answered = at.index;
        match self.cursor {
            None => {
                // Not for a report, which the ledger also takes from a node that it has given up.
                self.silent_from = self.silent_from.max(now.max(self.next_heartbeat) + HEARTBEAT_GRACE);
                self.cursor = Some(at);
                out.push(Effect::Attend);
            }
            Some(own) if own.epoch != at.epoch => {
                self.unregister();
                return Vec::new();
            }
            Some(_) => {}
        }
        message.sequences
    }

    /// A refused report means that the ledger does not know the node. A refused registration waits to be resent.
    pub fn refused(&mut self, id: MessageId) {
        if self.in_flight.as_ref().is_some_and(|message| message.id == id) {
            self.unregister();
        }
    }

    /// The next registration goes out at once, with fresh reports.
    pub fn overtaken(&mut self, id: MessageId, at: Index) {
        if self.in_flight.take_if(|message| message.id == id).is_some() {
            self.answered = at;
        }
    }

    /// Even a registration that is under way is out of date.
    pub fn register_again(&mut self) {
        (self.cursor, self.in_flight) = (None, None);
    }

    fn unregister(&mut self) {
        if self.cursor.take().is_some() {
            self.in_flight = None;
        }
    }
}
