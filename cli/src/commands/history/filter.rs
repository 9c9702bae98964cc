//! The flags that narrow down history.

use std::time::SystemTime;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use drover_model::Ending;
use drover_proto::v1::{HistoryFilter, Outcome};

#[derive(clap::Args)]
pub struct Filter {
    /// Only this job, and its children
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    job: Option<String>,
    /// Only jobs whose ID has this text, in either case
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    search: Option<String>,
    /// Only what ended so. In the audit trail, what was refused has failed
    #[arg(long, value_parser = PossibleValuesParser::new(Ending::ALL.map(Ending::name)).try_map(outcome))]
    outcome: Option<Outcome>,
    /// Only what ran on this node: its name, or the start of its ID
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    node: Option<String>,
    /// Only from this time on: 2026-03-01, 2026-03-01T14:00:00Z, or how long ago, as 90m or 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<SystemTime>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<SystemTime>,
}

impl Filter {
    pub fn within(&self, namespace: &str) -> HistoryFilter {
        HistoryFilter {
            namespace: namespace.to_owned(),
            job_id: self.job.clone().unwrap_or_default(),
            job_text: self.search.clone().unwrap_or_default(),
            outcome: self.outcome.unwrap_or_default().into(),
            node: self.node.clone().unwrap_or_default(),
            start_time: self.since.map(Into::into),
            end_time: self.until.map(Into::into),
        }
    }
}

fn outcome(name: String) -> Result<Outcome, &'static str> {
    Outcome::from_str_name(&format!("OUTCOME_{}", name.to_uppercase())).ok_or("the API has no such outcome")
}

fn moment(text: &str) -> Result<SystemTime, &'static str> {
    let stamp = |text: &str| text.parse::<prost_types::Timestamp>().ok()?.try_into().ok();
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
    stamp(text).or_else(ago).ok_or("write it as 2026-03-01, as 2026-03-01T14:00:00Z, or as how long ago, such as 90m")
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn a_time_is_a_date_a_moment_in_any_zone_or_an_age() {
        let day = Ok(UNIX_EPOCH + Duration::from_secs(86_400));
        assert_eq!(["1970-01-02", "1970-01-02T00:00:00Z", "1970-01-02T02:00:00+02:00"].map(moment), [day; 3]);
        assert!(moment("2h").unwrap().elapsed().unwrap() >= Duration::from_secs(7200));
        assert!(["yesterday", "1970-13-02", "", "é"].iter().all(|text| moment(text).is_err()));
    }
}
