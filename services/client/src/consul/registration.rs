//! A service in the words of Consul's agent API, and what the agent says back.

use std::collections::BTreeMap;

use drover_model::{CheckStatus, Span};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::ConsulError;
use crate::services::health::Reading;
use crate::services::offer::{Check, Offer};
use crate::services::probe::{Probe, Tls};

/// How long past its time a script's result stands, so that restarting the client does not fail the check.
const SCRIPT_SLACK: Span = Span::seconds(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub id: String,
    pub checks: Vec<String>,
    pub body: Value,
}

impl Registration {
    pub fn new(offer: &Offer, check_ids: &[String]) -> Self {
        let service = &offer.instance;
        let tagged = offer.tagged_addresses.iter();
        let tagged = tagged.map(|(tag, address)| (tag.clone(), json!({ "Address": address, "Port": service.port })));
        let body = json!({
            "ID": service.id, "Name": service.name, "Address": service.address, "Port": service.port,
            "Tags": service.tags, "Meta": service.meta, "EnableTagOverride": offer.enable_tag_override,
            "TaggedAddresses": Map::from_iter(tagged),
            "Checks": Vec::from_iter(offer.checks.iter().zip(check_ids).map(|(each, id)| check(each, id))),
        });
        Self { id: service.id.clone(), checks: check_ids.to_vec(), body }
    }

    /// Whether the agent has it as it was registered. With `enable_tag_override`, its tags are for others to change.
    pub fn matches(&self, theirs: &Value) -> bool {
        let tags = |service: &Value| service["Tags"].as_array().cloned().unwrap_or_default();
        ["Address", "Port"].iter().all(|field| self.body[field] == theirs[field])
            && (self.body["EnableTagOverride"] == true || tags(&self.body) == tags(theirs))
    }
}

fn check(check: &Check, id: &str) -> Value {
    let millis = |span: Span| json!(format!("{}ms", span.0 / 1_000_000));
    let secured = |tls: &Option<Tls>| {
        let server_name = tls.as_ref().and_then(|tls| tls.server_name.as_deref());
        [("TLSSkipVerify", json!(tls.as_ref().is_some_and(|tls| !tls.verify))), ("TLSServerName", json!(server_name))]
    };
    let mut fields = vec![("CheckID", json!(id)), ("Name", json!(check.rules.name))];
    fields.push(("Status", json!(status_name(check.rules.initial))));
    match &check.probe {
        Probe::Tcp(target) => fields.push(("TCP", json!(target.to_string()))),
        Probe::Http(http) => {
            fields.extend([("HTTP", json!(http.origin() + &http.path)), ("Method", json!(http.method))]);
            fields.extend([("Header", json!(http.headers)), ("Body", json!(http.body))]);
            fields.extend(secured(&http.tls));
        }
        Probe::Grpc { target, tls, service } => {
            let address = if service.is_empty() { target.to_string() } else { format!("{target}/{service}") };
            fields.extend([("GRPC", json!(address)), ("GRPCUseTLS", json!(tls.is_some()))]);
            fields.extend(secured(tls));
        }
        // The client runs it in the task, counts its results, and tells the agent.
        Probe::Script { .. } => fields.push(("TTL", millis(check.interval + check.timeout + SCRIPT_SLACK))),
    }
    if !matches!(check.probe, Probe::Script { .. }) {
        fields.extend([("Interval", millis(check.interval)), ("Timeout", millis(check.timeout))]);
        fields.push(("SuccessBeforePassing", json!(check.rules.success_before_passing)));
        fields.push(("FailuresBeforeCritical", json!(check.rules.failures_before_critical)));
    }
    // An agent refuses a field that is newer than it is, even an empty one.
    fields.retain(|(_, value)| !(value.is_null() || *value == false || *value == 0 || *value == ""));
    Value::Object(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

pub fn status_name(status: CheckStatus) -> &'static str {
    match status {
        CheckStatus::Passing => "passing",
        CheckStatus::Warning => "warning",
        CheckStatus::Pending | CheckStatus::Critical => "critical",
    }
}

/// How things stand with the agent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Agent {
    /// Why the last attempt to get in step with it failed.
    pub trouble: Option<ConsulError>,
    /// The services that it would not take.
    pub refused: BTreeMap<String, ConsulError>,
    pub checks: BTreeMap<String, AgentCheck>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AgentCheck {
    status: String,
    output: String,
}

impl Agent {
    pub fn refusal(&self, service: &str) -> Option<&ConsulError> {
        self.refused.get(service).or(self.trouble.as_ref())
    }

    /// Trouble with the agent is no fault of the service's, so it leaves the check pending.
    pub fn reading(&self, service: &str, check: &str, probe: &Probe) -> Option<Reading> {
        if let Some(error) = self.refusal(service) {
            return Some(Reading::new(CheckStatus::Pending, format!("has no result: {error}")));
        }
        self.checks.get(check).map(|check| check.reading(probe))
    }
}

impl AgentCheck {
    fn reading(&self, probe: &Probe) -> Reading {
        let output = &self.output;
        let status = match &*self.status {
            "passing" => CheckStatus::Passing,
            "warning" => CheckStatus::Warning,
            _ if output.is_empty() => CheckStatus::Pending,
            _ => CheckStatus::Critical,
        };
        // Consul's words hold the URL as it was filled in, and the body. Either may hold a secret.
        let summary = output.split(" Output:").next().unwrap_or_default().rsplit(": ").next().unwrap_or_default();
        let code = summary.split(' ').next().and_then(|code| code.parse().ok());
        match code.filter(|_| matches!(probe, Probe::Http(_))) {
            _ if output.is_empty() => Reading::new(status, "has no result yet"),
            Some(code) => probe.answered(status, code),
            None if status == CheckStatus::Passing => probe.found(status, "succeeded"),
            None => probe.found(status, format_args!("failed: {summary}")),
        }
    }
}
