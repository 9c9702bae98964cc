//! When a periodic job is due.
//!
//! A cron expression speaks of wall-clock time. Between two clock changes that maps to instants one to one, so the
//! search goes a stretch at a time. A time that a change skips never fires, and one that it repeats fires twice.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::SignedDuration;
use jiff::tz::TimeZone;

use super::Periodic;
use crate::Timestamp;

const ONE_SECOND: SignedDuration = SignedDuration::from_secs(1);
/// No two offsets are further apart than this.
const MARGIN: SignedDuration = SignedDuration::from_hours(72);
const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "sunday monday tuesday wednesday thursday friday saturday";

#[derive(Clone, Debug)]
pub struct Schedule {
    crons: Vec<Cron>,
    zone: TimeZone,
}

impl Schedule {
    pub fn new(periodic: &Periodic) -> Result<Self, String> {
        let zone = TimeZone::get(&periodic.time_zone)
            .map_err(|_| format!("{:?} is not a time zone, such as \"America/New_York\"", periodic.time_zone))?;
        let parse = |text: &String| parse(text).map_err(|why| format!("{text:?} is not a cron expression: {why}"));
        Ok(Self { crons: periodic.crons.iter().map(parse).collect::<Result<_, _>>()?, zone })
    }

    /// The first tick after `time`.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let from = instant(time)?.checked_add(ONE_SECOND).ok()?;
        timestamp(self.crons.iter().filter_map(|cron| self.first_from(cron, from)).min()?)
    }

    /// The last tick at or before `time`.
    pub fn latest_until(&self, time: Timestamp) -> Option<Timestamp> {
        let until = instant(time)?;
        timestamp(self.crons.iter().filter_map(|cron| self.last_until(cron, until)).max()?)
    }

    fn first_from(&self, cron: &Cron, mut from: jiff::Timestamp) -> Option<jiff::Timestamp> {
        loop {
            let offset = self.zone.to_offset(from);
            let Ok(found) = cron.find_next_occurrence(&offset.to_datetime(from), true) else {
                // A clock change may yet repeat the schedule's last time.
                let change = self.zone.following(from).next()?.timestamp();
                from = Some(change).filter(|&change| change.duration_since(from) <= MARGIN)?;
                continue;
            };
            let tick = offset.to_timestamp(found).ok()?;
            match self.zone.following(from).next() {
                // No clock change between can bring a distant tick much nearer, and searching after each would take long.
                Some(change) if from.checked_add(MARGIN).ok()? < change.timestamp() && change.timestamp() <= tick => {
                    from = change.timestamp().max(tick.checked_sub(MARGIN).ok()?);
                }
                Some(change) if change.timestamp() <= tick => from = change.timestamp(),
                _ => return Some(tick),
            }
        }
    }

    fn last_until(&self, cron: &Cron, mut until: jiff::Timestamp) -> Option<jiff::Timestamp> {
        loop {
            let offset = self.zone.to_offset(until);
            let Ok(found) = cron.find_previous_occurrence(&offset.to_datetime(until), true) else {
                let change = self.zone.preceding(until.checked_add(ONE_SECOND).ok()?).next()?.timestamp();
                until = change.checked_sub(ONE_SECOND).ok().filter(|&before| until.duration_since(before) <= MARGIN)?;
                continue;
            };
            let tick = offset.to_timestamp(found).ok()?;
            match self.zone.preceding(until.checked_add(ONE_SECOND).ok()?).next() {
                Some(change) if until.checked_sub(MARGIN).ok()? > change.timestamp() && change.timestamp() > tick => {
                    until = change.timestamp().checked_sub(ONE_SECOND).ok()?.min(tick.checked_add(MARGIN).ok()?);
                }
                Some(change) if change.timestamp() > tick => until = change.timestamp().checked_sub(ONE_SECOND).ok()?,
                _ => return Some(tick),
            }
        }
    }
}

/// Nomad reads five fields as minute to weekday, six as minute to year, and seven as second to year. It ignores more.
fn parse(text: &str) -> Result<Cron, String> {
    let text = text.to_ascii_lowercase();
    let fields: Vec<_> = text.split_whitespace().collect();
    let [second, minute, hour, day, month, weekday, year] = match fields[..] {
        ["@yearly" | "@annually"] => ["0", "0", "0", "1", "1", "*", "*"],
        ["@monthly"] => ["0", "0", "0", "1", "*", "*", "*"],
        ["@weekly"] => ["0", "0", "0", "*", "*", "0", "*"],
        ["@daily"] => ["0", "0", "0", "*", "*", "*", "*"],
        ["@hourly"] => ["0", "0", "*", "*", "*", "*", "*"],
        [a, b, c, d, e] => ["0", a, b, c, d, e, "*"],
        [a, b, c, d, e, f] => ["0", a, b, c, d, e, f],
        [a, b, c, d, e, f, g, ..] => [a, b, c, d, e, f, g],
        _ => return Err(format!("it has {} fields, not 5, 6 or 7", fields.len())),
    };
    let (month, weekday) = (abbreviate(month, MONTHS), abbreviate(weekday, WEEKDAYS));
    // At the end of a range, Sunday is the seventh day.
    let weekday: Vec<_> = weekday
        .split(',')
        .map(|part| {
            part.strip_suffix("-0")
                .filter(|from| !matches!(*from, "0" | "sun"))
                .map_or(part.into(), |from| format!("{from}-7"))
        })
        .collect();
    let seven = [second, minute, hour, day, &month, &weekday.join(","), year].join(" ");
    let parser = CronParser::builder().seconds(Seconds::Required).year(Year::Required).sloppy_ranges(true).build();
    parser.parse(&seven).map_err(|error| error.to_string())
}

fn abbreviate(field: &str, names: &str) -> String {
    names.split(' ').fold(field.to_owned(), |field, name| field.replace(name, &name[..3]))
}

fn instant(time: Timestamp) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_second(time.unix_seconds().try_into().ok()?).ok()
}

fn timestamp(instant: jiff::Timestamp) -> Option<Timestamp> {
    instant.as_second().try_into().ok().map(Timestamp::from_unix_seconds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Span;

    /// Checks the ticks that follow `from`, and that searching backwards finds the same ones.
    fn check(crons: &[&str], zone: &str, from: &str, expected: &[&str]) {
        let crons = crons.iter().map(ToString::to_string).collect();
        let periodic = Periodic { enabled: true, crons, time_zone: zone.to_owned(), prohibit_overlap: false };
        let schedule = Schedule::new(&periodic).unwrap();
        let from = humantime::parse_rfc3339(from).unwrap().into();
        let ticks = std::iter::successors(schedule.next_after(from), |&tick| schedule.next_after(tick));
        let ticks: Vec<_> = ticks.take(expected.len()).collect();
        assert_eq!(ticks.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);
        for pair in ticks.windows(2) {
            assert_eq!(schedule.latest_until(pair[1]), Some(pair[1]));
            assert_eq!(schedule.latest_until(pair[1] - Span::millis(1)), Some(pair[0]));
        }
    }

    #[test]
    fn a_time_that_does_not_exist_is_skipped() {
        let ticks = ["2026-03-07T07:30:00Z", "2026-03-09T06:30:00Z", "2026-03-10T06:30:00Z"];
        check(&["30 2 * * *"], "America/New_York", "2026-03-07T00:00:00Z", &ticks);
    }

    #[test]
    fn a_time_that_occurs_twice_fires_twice() {
        let ticks = ["2026-10-31T05:30:00Z", "2026-11-01T05:30:00Z", "2026-11-01T06:30:00Z", "2026-11-02T06:30:00Z"];
        check(&["30 1 * * *"], "America/New_York", "2026-10-31T00:00:00Z", &ticks);
    }

    #[test]
    fn a_time_just_after_the_repeated_hour_fires_once() {
        let ticks = ["2026-10-31T06:30:00Z", "2026-11-01T07:30:00Z", "2026-11-02T07:30:00Z"];
        check(&["30 2 * * *"], "America/New_York", "2026-10-31T00:00:00Z", &ticks);
    }

    #[test]
    fn six_fields_start_with_the_minute_and_seven_with_the_second() {
        check(&["*/15 * * * * *"], "UTC", "2026-01-01T00:00:00Z", &["2026-01-01T00:15:00Z", "2026-01-01T00:30:00Z"]);
        check(&["0/15 * * * * * *"], "UTC", "2026-01-01T00:00:00Z", &["2026-01-01T00:00:15Z", "2026-01-01T00:00:30Z"]);
    }

    #[test]
    fn several_crons_merge_and_a_shared_tick_counts_once() {
        let ticks = ["2026-01-31T00:00:00Z", "2026-01-31T12:00:00Z", "2026-02-01T00:00:00Z", "2026-02-02T00:00:00Z"];
        check(&["@daily", "0 0,12 L * *"], "UTC", "2026-01-30T06:00:00Z", &ticks);
    }

    #[test]
    fn names_in_full_a_range_that_ends_on_sunday_and_extra_fields() {
        let weekend = ["2026-01-03T00:00:00Z", "2026-01-04T00:00:00Z", "2026-01-10T00:00:00Z"];
        for cron in ["0 0 * January Saturday,SUNDAY", "0 0 * * 6-0", "0 0 * * sat-sun", "0 0 0 * * 6,7 * extra"] {
            check(&[cron], "UTC", "2026-01-01T00:00:00Z", &weekend);
        }
        check(&["0 0 * * 0-0"], "UTC", "2026-01-01T00:00:00Z", &["2026-01-04T00:00:00Z", "2026-01-11T00:00:00Z"]);
    }

    #[test]
    fn a_distant_tick_is_found_across_the_clock_changes_between() {
        let ticks = ["2026-11-01T05:30:00Z", "2026-11-01T06:30:00Z", "2499-11-01T05:30:00Z", "2499-11-01T06:30:00Z"];
        check(&["30 1 1 11 * 2026,2499"], "America/New_York", "2026-01-01T00:00:00Z", &ticks);
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(parse("* * *").unwrap_err(), "it has 3 fields, not 5, 6 or 7");
        assert!(parse("61 * * * *").is_err());
    }
}
