//! Moments and lengths of time, in nanoseconds. Arithmetic saturates, so that no input can make a replica panic.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

/// A length of time in nanoseconds.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span(pub u64);

const SECOND: u64 = 1_000_000_000;

impl Timestamp {
    pub const fn from_unix_seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(SECOND))
    }

    pub const fn unix_seconds(self) -> u64 {
        self.0 / SECOND
    }

    /// The time from `earlier` until this moment, or zero if `earlier` is later.
    pub const fn since(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn millis(count: u64) -> Self {
        Self(count.saturating_mul(1_000_000))
    }

    pub const fn seconds(count: u64) -> Self {
        Self(count.saturating_mul(SECOND))
    }

    pub const fn minutes(count: u64) -> Self {
        Self::seconds(60).times(count)
    }

    pub const fn hours(count: u64) -> Self {
        Self::minutes(60).times(count)
    }

    #[must_use]
    pub const fn times(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Timestamp {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_nanos(span.0)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default().into()
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        UNIX_EPOCH + Duration::from_nanos(time.0)
    }
}

/// RFC 3339, in UTC.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339((*self).into()).fmt(f)
    }
}

/// As a job file would write it: `1h30m`, `2.5s`, `100ms`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let minutes = self.0 / SECOND / 60;
        let rest = Duration::from_nanos(self.0 % (60 * SECOND));
        for (count, unit) in [(minutes / 60, 'h'), (minutes % 60, 'm')] {
            if count > 0 {
                write!(f, "{count}{unit}")?;
            }
        }
        match (minutes, rest.is_zero()) {
            (0, true) => f.write_str("0s"),
            (_, true) => Ok(()),
            (_, false) => write!(f, "{rest:?}"),
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_as_in_a_job_file() {
        let spans = [Span::ZERO, Span::millis(100), Span::millis(2500), Span::minutes(90), Span::seconds(3601)];
        assert_eq!(spans.map(|span| span.to_string()), ["0s", "100ms", "2.5s", "1h30m", "1h1s"]);
    }
}
