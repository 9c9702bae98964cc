//! What a check's readings come to: its status, and whether to restart. No I/O and no clock.

use drover_model::job::{CheckRestart, OnUpdate};
use drover_model::{CheckResult, CheckStatus, Span, Timestamp};

/// One look at a service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub status: CheckStatus,
    /// What happened, in words that are the same each time that it does.
    pub finding: String,
    /// What the service said, which may never be the same twice.
    pub detail: String,
    pub http_status: Option<u16>,
}

impl Reading {
    pub fn new(status: CheckStatus, finding: impl Into<String>) -> Self {
        Self { status, finding: finding.into(), detail: String::new(), http_status: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    /// From the probe that is made once in each interval.
    Probed(Reading),
    /// From an extra probe of work that has just started. It can only bring good news.
    Glimpsed(Reading),
    /// The status that Consul, which probes for itself, has come to.
    Told(Reading),
    /// An interval has passed, for a check that Consul probes.
    Interval,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    pub name: String,
    pub on_update: OnUpdate,
    pub initial: CheckStatus,
    pub success_before_passing: u32,
    pub failures_before_critical: u32,
    pub restart: Option<CheckRestart>,
}

#[derive(Debug)]
pub struct Health {
    rules: Rules,
    result: CheckResult,
    finding: String,
    /// How many readings in a row have been critical, or how many have not.
    streak: (bool, u32),
    /// Intervals in a row that have counted towards a restart.
    strikes: u32,
    /// `None` while there is nothing to restart.
    grace_ends: Option<Timestamp>,
}

impl Health {
    /// `recalled` is how the check stood before the client restarted.
    pub fn new(rules: Rules, recalled: Option<&CheckResult>, now: Timestamp) -> Self {
        let (name, on_update, status) = (rules.name.clone(), rules.on_update, rules.initial);
        let fresh =
            CheckResult { name, on_update, status, since: now, output: "has no result yet".into(), http_status: None };
        let result = recalled.cloned().unwrap_or(fresh);
        Self { rules, finding: result.output.clone(), result, streak: (false, 0), strikes: 0, grace_ends: None }
    }

    pub fn result(&self) -> &CheckResult {
        &self.result
    }

    /// What `check_restart` would restart has started, or with `false`, is not running.
    pub fn running(&mut self, running: bool, now: Timestamp) {
        self.strikes = 0;
        self.grace_ends = self.rules.restart.filter(|_| running).map(|restart| now + restart.grace);
    }

    /// Returns whether to restart. It asks only once for each start.
    pub fn observe(&mut self, seen: Observation, now: Timestamp) -> bool {
        let ends_interval = matches!(seen, Observation::Probed(_) | Observation::Interval);
        match seen {
            Observation::Probed(reading) => self.count(reading, now),
            Observation::Glimpsed(reading) => {
                if reading.status == CheckStatus::Passing {
                    self.count(reading, now);
                }
            }
            Observation::Told(reading) => self.adopt(reading, now),
            Observation::Interval => {}
        }
        ends_interval && self.strike(now)
    }

    fn count(&mut self, reading: Reading, now: Timestamp) {
        let failed = reading.status == CheckStatus::Critical;
        self.streak = (failed, if self.streak.0 == failed { self.streak.1.saturating_add(1) } else { 1 });
        let needed = if failed { self.rules.failures_before_critical } else { self.rules.success_before_passing };
        if self.streak.1 >= needed {
            self.adopt(reading, now);
        }
    }

    /// The result is replicated, so it changes only with what is worth a write.
    fn adopt(&mut self, Reading { status, finding, detail, http_status }: Reading, now: Timestamp) {
        if status != self.result.status {
            self.result.since = now;
        } else if finding == self.finding {
            return;
        }
        let output = if detail.trim().is_empty() { finding.clone() } else { format!("{finding}: {detail}") };
        let mut output = Vec::from_iter(output.split_whitespace()).join(" ");
        output.truncate(output.floor_char_boundary(CheckResult::MAX_OUTPUT_BYTES));
        (self.result.status, self.result.output, self.result.http_status) = (status, output, http_status);
        self.finding = finding;
    }

    fn strike(&mut self, now: Timestamp) -> bool {
        let Some(restart) = self.rules.restart.filter(|restart| restart.limit > 0) else { return false };
        let is_bad = match self.result.status {
            CheckStatus::Critical => true,
            CheckStatus::Warning => !restart.ignore_warnings,
            CheckStatus::Passing | CheckStatus::Pending => false,
        };
        self.strikes = if is_bad && self.grace_ends.is_some_and(|end| now >= end) { self.strikes + 1 } else { 0 };
        self.grace_ends.take_if(|_| self.strikes >= restart.limit).is_some()
    }
}

/// Holds back the reports of an allocation whose checks flap: a burst passes at once, and then one in each period.
#[derive(Debug, Default)]
pub struct Damper {
    /// When the reports so far would have been sent, at one in each period.
    paid_until: Timestamp,
}

impl Damper {
    const BURST: u64 = 8;
    const PERIOD: Span = Span::seconds(5);

    /// Takes a turn, or says how long to wait for one.
    pub fn admit(&mut self, now: Timestamp) -> Result<(), Span> {
        // The upper bound is for a clock that has been set back.
        self.paid_until = self.paid_until.clamp(now, now + Self::PERIOD.times(Self::BURST));
        match self.paid_until.since(now + Self::PERIOD.times(Self::BURST - 1)) {
            Span(0) => self.paid_until = self.paid_until + Self::PERIOD,
            wait => return Err(wait),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: u64) -> Timestamp {
        Timestamp::from_unix_seconds(1000 + second)
    }

    fn rules() -> Rules {
        Rules {
            name: "answers".into(),
            on_update: OnUpdate::RequireHealthy,
            initial: CheckStatus::Pending,
            success_before_passing: 0,
            failures_before_critical: 0,
            restart: None,
        }
    }

    fn restarting(limit: u32, grace: u64, ignore_warnings: bool) -> Rules {
        Rules { restart: Some(CheckRestart { limit, grace: Span::seconds(grace), ignore_warnings }), ..rules() }
    }

    /// One step a second. In: `p`, `w` and `c` are probed, `+` and `-` glimpsed, `P`, `C` and `?` told, `.` an interval,
    /// `^` a start and `_` an exit. Out: the status after each, with `?` for pending, or `R` for a restart.
    fn play(rules: Rules, script: &str) -> String {
        let mut health = Health::new(rules, None, at(0));
        health.running(true, at(0));
        let step = |(second, step): (u64, char)| {
            let reading = |status| Reading::new(status, "found");
            let seen = match step {
                'p' => Observation::Probed(reading(CheckStatus::Passing)),
                'w' => Observation::Probed(reading(CheckStatus::Warning)),
                'c' => Observation::Probed(reading(CheckStatus::Critical)),
                '+' => Observation::Glimpsed(reading(CheckStatus::Passing)),
                '-' => Observation::Glimpsed(reading(CheckStatus::Critical)),
                'P' => Observation::Told(reading(CheckStatus::Passing)),
                'C' => Observation::Told(reading(CheckStatus::Critical)),
                '?' => Observation::Told(reading(CheckStatus::Pending)),
                '.' => Observation::Interval,
                _ => {
                    health.running(step == '^', at(second));
                    return step;
                }
            };
            match (health.observe(seen, at(second)), health.result().status) {
                (true, _) => 'R',
                (_, CheckStatus::Passing) => 'p',
                (_, CheckStatus::Warning) => 'w',
                (_, CheckStatus::Pending) => '?',
                (_, CheckStatus::Critical) => 'c',
            }
        };
        (1..).zip(script.chars()).map(step).collect()
    }

    #[test]
    fn a_status_changes_after_as_many_readings_in_a_row_as_the_check_asks() {
        assert_eq!(play(rules(), "pcwp"), "pcwp");
        let patient = || Rules { success_before_passing: 2, failures_before_critical: 3, ..rules() };
        assert_eq!(play(patient(), "ppccpcccpcpp"), "?ppppppccccp");
        assert_eq!(play(patient(), "CP"), "cp", "Consul has done the counting");
        assert_eq!(play(Rules { initial: CheckStatus::Passing, ..patient() }, "ccc"), "ppc");
    }

    #[test]
    fn work_that_is_still_starting_is_neither_critical_nor_restarted() {
        assert_eq!(play(restarting(1, 0, false), "---+"), "???p");
    }

    #[test]
    fn a_restart_takes_failures_in_a_row_after_the_grace_of_each_start() {
        assert_eq!(play(restarting(3, 0, false), "ccpccc"), "ccpccR");
        assert_eq!(play(restarting(2, 3, false), "cccccc_cc^cccc"), "cccRcc_cc^cccR");
        assert_eq!(play(restarting(2, 0, false), "c_^cc"), "c_^cR");
        assert_eq!(play(restarting(0, 0, false), "ccc"), "ccc");
    }

    #[test]
    fn warnings_count_unless_they_are_ignored() {
        assert_eq!(play(restarting(2, 0, false), "wc"), "wR");
        assert_eq!(play(restarting(2, 0, true), "cwcww"), "cwcww");
    }

    #[test]
    fn consuls_word_counts_once_in_each_interval_and_its_silence_not_at_all() {
        assert_eq!(play(restarting(2, 0, false), "CCC.?...C.."), "cccc????ccR");
    }

    #[test]
    fn the_result_follows_the_finding_and_not_the_chatter() {
        let mut health = Health::new(rules(), None, at(0));
        let mut fail = |finding: &str, detail: &str, second| {
            let reading = Reading { detail: detail.into(), ..Reading::new(CheckStatus::Critical, finding) };
            health.observe(Observation::Probed(reading), at(second));
            (health.result().to_string(), health.result().since)
        };
        assert_eq!(
            fail("exited with 2", "at\n 10:01\n", 1),
            (r#"check "answers" exited with 2: at 10:01"#.into(), at(1))
        );
        assert_eq!(fail("exited with 2", "at 10:02", 2).0, r#"check "answers" exited with 2: at 10:01"#);
        assert_eq!(fail("GET / answered 500", "", 3), (r#"check "answers" GET / answered 500"#.into(), at(1)));
        fail("x", &"é".repeat(999), 4);
        assert_eq!(health.result().output.len(), CheckResult::MAX_OUTPUT_BYTES - 1);
    }

    #[test]
    fn flapping_is_reported_in_a_burst_and_then_once_in_each_period() {
        let mut damper = Damper::default();
        assert_eq!((0..20).filter(|_| damper.admit(at(100)).is_ok()).count(), 8);
        assert_eq!(damper.admit(at(102)), Err(Span::seconds(3)));
        assert_eq!((103..=200).filter(|&second| damper.admit(at(second)).is_ok()).count(), 20);
        assert_eq!(damper.admit(at(0)), Err(Damper::PERIOD));
    }
}
