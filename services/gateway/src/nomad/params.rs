//! A request's query parameters.

use std::str::FromStr;
use std::time::Duration;

use drover_link::ReadOptions;
use drover_model::Index;

use super::routes::{Route, Verb};
use crate::error::{Error, Result};
use crate::filter::go_flag;

const OF_EVERY_ROUTE: [&str; 3] = ["region", "namespace", "pretty"];
const OF_EVERY_READ: [&str; 3] = ["stale", "index", "wait"];
/// A route that takes `filter` takes these too.
const OF_EVERY_LISTING: [&str; 3] = ["per_page", "next_token", "reverse"];
const DEFAULT_WAIT: Duration = Duration::from_secs(300);

pub struct Params(Vec<(String, String)>);

impl Params {
    /// Refuses any that `route` does not honour, unless its value asks for nothing, as Nomad's own clients send some.
    pub fn parse(query: &str, route: &Route) -> Result<Self> {
        let params: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let honoured = |name: &str| {
            OF_EVERY_ROUTE.contains(&name)
                || route.params.contains(&name)
                || (route.verb == Verb::Get && OF_EVERY_READ.contains(&name))
                || (route.params.contains(&"filter") && OF_EVERY_LISTING.contains(&name))
        };
        match params.iter().find(|(name, value)| !honoured(name) && !value.is_empty() && go_flag(value) != Some(false))
        {
            Some((name, _)) => {
                Err(Error::invalid(format!("{} does not support the parameter {name:?}", route.pattern)))
            }
            None => Ok(Self(params)),
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Each value of one that may repeat.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Empty if it is absent.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn optional(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    /// In any of Go's spellings.
    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let parse = |value| {
            go_flag(value).ok_or_else(|| Error::invalid(format!("{name} must be true or false, not {value:?}")))
        };
        self.optional(name).map(parse).transpose()
    }

    pub fn is_set(&self, name: &str) -> Result<bool> {
        Ok(self.flag(name)? == Some(true))
    }

    /// For those that count with no value, as in `?stale`.
    pub fn switch(&self, name: &str) -> Result<bool> {
        Ok(self.flag(name)?.unwrap_or(self.get(name).is_some()))
    }

    /// Zero if it is absent.
    pub fn number(&self, name: &str) -> Result<u64> {
        let value = self.optional(name).unwrap_or("0");
        u64::from_str(value).map_err(|_| Error::invalid(format!("{name} must be a whole number, not {value:?}")))
    }

    pub fn read_options(&self) -> Result<ReadOptions> {
        let parse = |text| {
            let wait = humantime::parse_duration(text);
            wait.map_err(|_| Error::invalid(format!("wait must be a duration such as 30s, not {text:?}")))
        };
        let asked = self.optional("wait").map(parse).transpose()?.filter(|wait| !wait.is_zero());
        let after = Index(self.number("index")?);
        let wait = if after == Index(0) { Duration::ZERO } else { asked.unwrap_or(DEFAULT_WAIT) };
        Ok(ReadOptions { stale: self.switch("stale")?, after, wait: wait.min(ReadOptions::MAX_WAIT) })
    }
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;
    use crate::nomad::routes;

    fn parse(method: Method, path: &str, query: &str) -> Result<Params, String> {
        Params::parse(query, routes::find(&method, path).unwrap().0).map_err(|error| error.message)
    }

    fn options(query: &str) -> Result<(bool, u64, u128), String> {
        let options = parse(Method::GET, "/v1/jobs", query)?.read_options().map_err(|error| error.message)?;
        Ok((options.stale, options.after.0, options.wait.as_millis()))
    }

    #[test]
    fn a_parameter_that_is_not_honoured_is_refused_by_name() {
        let refusal = parse(Method::GET, "/v1/job/a", "per_page=10").err().unwrap();
        assert_eq!(refusal, r#"/v1/job/:id does not support the parameter "per_page""#);
        assert!(parse(Method::DELETE, "/v1/job/a", "purge=true&force=False&depth=0&filter=").is_ok());
        assert!(parse(Method::DELETE, "/v1/job/a", "force=true").is_err());
        assert!(parse(Method::DELETE, "/v1/job/a", "index=7").is_err());
    }

    #[test]
    fn only_an_index_makes_a_read_wait_and_never_past_the_limit() {
        assert_eq!(options("wait=5s&stale"), Ok((true, 0, 0)));
        assert_eq!(options("index=7&stale=false"), Ok((false, 7, 300_000)));
        assert_eq!(options("index=7&wait=1m1.5s&stale="), Ok((true, 7, 61_500)));
        assert_eq!(options("index=7&wait=24h"), Ok((false, 7, 600_000)));
        assert_eq!(options("index=-1"), Err(r#"index must be a whole number, not "-1""#.into()));
        assert_eq!(options("wait=soon"), Err(r#"wait must be a duration such as 30s, not "soon""#.into()));
    }
}
