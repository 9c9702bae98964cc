//! When a token, a lease or a certificate is to be renewed, and when replaced.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

const MIN_PAUSE: Duration = Duration::from_millis(200);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(30);
/// What never ends is given this.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Term {
    /// As it was first granted.
    pub length: Duration,
    ends: SystemTime,
}

impl Term {
    /// To Vault, zero is for ever.
    pub fn new(now: SystemTime, seconds: u64) -> Self {
        let length = if seconds == 0 { CENTURY } else { Duration::from_secs(seconds).min(CENTURY) };
        Self { length, ends: now + length }
    }

    pub fn renew(&mut self, now: SystemTime, seconds: u64) {
        self.ends = now + Duration::from_secs(seconds).min(CENTURY);
    }

    fn left(&self, now: SystemTime) -> Duration {
        self.ends.duration_since(now).unwrap_or_default()
    }

    /// Until half of it is left, and from then on a short while.
    pub fn pause(&self, now: SystemTime) -> Duration {
        self.left(now).saturating_sub(self.length / 2).max((self.length / 10).clamp(MIN_PAUSE, MAX_RETRY_PAUSE))
    }

    /// If this holds after a renewal was tried, it is time for a new one.
    pub fn is_ending(&self, now: SystemTime) -> bool {
        self.left(now) < self.length / 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_is_renewed_halfway_and_replaced_before_its_limit() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let (mut term, mut now, mut looks) = (Term::new(at(0), 100), 0, Vec::new());
        while !term.is_ending(at(now)) {
            now += term.pause(at(now)).as_secs();
            term.renew(at(now), (200 - now).min(100));
            looks.push(now);
        }
        assert_eq!(looks, [50, 100, 150, 160, 170]);
        assert!(!Term::new(at(0), 0).is_ending(at(1 << 30)));
    }
}
