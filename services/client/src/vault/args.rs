//! Which Vault a node uses, and what it lets jobs ask of it.

use std::path::PathBuf;
use std::str::FromStr;

use drover_model::job::Vault;
use reqwest::Url;

const DEFAULT_POLICY: &str = "default";
pub const ROOT_POLICY: &str = "root";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "vault")]
pub struct Args {
    /// The Vault that tasks get their tokens and secrets from [default: none]
    #[arg(long, value_name = "URL", value_parser = crate::web::address, requires = "vault_token_file")]
    pub(super) vault_address: Option<Url>,

    /// A file that holds the token with which this node makes tasks' tokens. It is read at each use
    #[arg(long, value_name = "FILE", requires = "vault_address")]
    pub(super) vault_token_file: Option<PathBuf>,

    /// The authorities to trust for Vault, as PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "vault_address")]
    pub(super) vault_ca_file: Option<PathBuf>,

    /// The certificate to show Vault, as PEM
    #[arg(long, value_name = "FILE", requires_all = ["vault_address", "vault_key_file"])]
    pub(super) vault_cert_file: Option<PathBuf>,

    /// That certificate's key, as PEM
    #[arg(long, value_name = "FILE", requires = "vault_cert_file")]
    pub(super) vault_key_file: Option<PathBuf>,

    /// The Vault namespace of the node's token, and of tasks that name none
    #[arg(long, value_name = "NAME", requires = "vault_address")]
    pub(super) vault_namespace: Option<String>,

    /// The token role for tasks that name none
    #[arg(long, value_name = "ROLE", requires = "vault_address")]
    vault_role: Option<String>,

    /// The policies of tasks that name neither policies nor a role
    #[arg(long, value_name = "POLICY,...", value_delimiter = ',', default_value = DEFAULT_POLICY)]
    vault_default_policies: Vec<String>,

    /// The policies that jobs may ask for. NAME may end in *, and NAMESPACE limits it to the jobs there [default: none]
    #[arg(long, value_name = "[NAMESPACE:]NAME,...", value_delimiter = ',', requires = "vault_address")]
    vault_allow_policies: Vec<Grant>,

    /// Likewise, the token roles that jobs may ask for [default: none]
    #[arg(long, value_name = "[NAMESPACE:]NAME,...", value_delimiter = ',', requires = "vault_address")]
    vault_allow_roles: Vec<Grant>,

    /// Likewise, the Vault namespaces that jobs may ask for [default: none]
    #[arg(long, value_name = "[NAMESPACE:]NAME,...", value_delimiter = ',', requires = "vault_address")]
    vault_allow_namespaces: Vec<Grant>,

    /// How long a task's token lasts without renewal, unless its role has a period
    #[arg(long, value_name = "DURATION", default_value = "72h", value_parser = whole_seconds)]
    pub(super) vault_token_ttl: u64,

    /// The longest that a secret without a lease goes unread, and a token or a lease unrenewed
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = whole_seconds)]
    pub(super) vault_refresh: u64,
}

#[derive(Clone, Debug)]
struct Grant {
    namespace: Option<String>,
    pattern: String,
}

/// The token that a task is to have.
#[derive(Debug, PartialEq, Eq)]
pub struct Order {
    pub role: Option<String>,
    /// With none, the role decides.
    pub policies: Vec<String>,
    pub namespace: Option<String>,
}

impl Args {
    /// For a job of `namespace`.
    pub(super) fn order(&self, namespace: &str, asked: &Vault) -> Result<Order, String> {
        let check = |grants: &[Grant], what: &str, flag: &str, name: &str| {
            // Vault reads a role's and a namespace's name as a path.
            let is_plain = !name.contains("..") && !name.contains(['?', ',']);
            let allowed = is_plain && grants.iter().any(|grant| grant.allows(namespace, name));
            allowed
                .then_some(())
                .ok_or_else(|| format!("this node's --vault-allow-{flag} does not have the {what} {name:?}"))
        };
        // Vault ignores a policy's case, and the space around it.
        let mut policies = Vec::from_iter(asked.policies.iter().map(|policy| policy.trim().to_lowercase()));
        if policies.iter().any(|policy| policy == ROOT_POLICY || policy.is_empty()) {
            return Err("a task can't have Vault's root policy, or one without a name".to_owned());
        }
        for policy in policies.iter().filter(|&policy| policy != DEFAULT_POLICY) {
            check(&self.vault_allow_policies, "policy", "policies", policy)?;
        }
        asked.role.iter().try_for_each(|role| check(&self.vault_allow_roles, "role", "roles", role))?;
        let mut other = asked.namespace.iter().filter(|&name| Some(name) != self.vault_namespace.as_ref());
        other.try_for_each(|name| check(&self.vault_allow_namespaces, "namespace", "namespaces", name))?;
        if policies.is_empty() && asked.role.is_none() {
            // A token that is asked for with no policies gets all of the node's own.
            policies.extend(self.vault_default_policies.iter().cloned().chain([DEFAULT_POLICY.to_owned()]));
        }
        let or = |asked: &Option<String>, usual: &Option<String>| asked.clone().or(usual.clone());
        Ok(Order {
            role: or(&asked.role, &self.vault_role),
            policies,
            namespace: or(&asked.namespace, &self.vault_namespace),
        })
    }
}

impl Grant {
    fn allows(&self, namespace: &str, name: &str) -> bool {
        let matches = self.pattern.strip_suffix('*').map_or(self.pattern == name, |start| name.starts_with(start));
        matches && self.namespace.as_ref().is_none_or(|only| only == namespace)
    }
}

impl FromStr for Grant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (namespace, pattern) =
            text.trim().split_once(':').map_or((None, text.trim()), |(a, b)| (Some(a.to_owned()), b));
        if pattern.is_empty() || pattern.trim_end_matches('*').contains('*') {
            return Err("expected a name, which may end in *");
        }
        Ok(Self { namespace, pattern: pattern.to_owned() })
    }
}

fn whole_seconds(text: &str) -> Result<u64, &'static str> {
    let seconds = humantime::parse_duration(text).map_or(0, |duration| duration.as_secs());
    (1..=365 * 86_400).contains(&seconds).then_some(seconds).ok_or("expected a duration from 1s to a year")
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches};

    use super::*;

    fn order(flags: &str, namespace: &str, policies: &[&str], role: Option<&str>) -> Result<Vec<String>, String> {
        let line = format!("client --vault-address=http://127.0.0.1:1 --vault-token-file=token {flags}");
        let matches = Args::augment_args(clap::Command::new("client")).get_matches_from(line.split_whitespace());
        let policies = policies.iter().map(|&policy| policy.to_owned()).collect();
        let asked = Vault { policies, role: role.map(String::from), ..Vault::default() };
        Args::from_arg_matches(&matches).unwrap().order(namespace, &asked).map(|order| order.policies)
    }

    #[test]
    fn a_job_gets_only_what_the_node_allows() {
        let flags = "--vault-allow-policies=web,qa:qa-* --vault-allow-roles=team-*";
        assert_eq!(order(flags, "qa", &["Web", "qa-db", "default"], None).unwrap(), ["web", "qa-db", "default"]);
        assert!(order(flags, "default", &["qa-db"], None).unwrap_err().ends_with("does not have the policy \"qa-db\""));
        assert!(order(flags, "qa", &[], Some("team-a")).unwrap().is_empty());
        assert!(order(flags, "qa", &[], Some("admin")).is_err() && order("", "qa", &["web"], None).is_err());
        for policy in ["root", " Root ", ""] {
            assert!(order("--vault-allow-policies=*", "qa", &[policy], None).is_err(), "{policy}");
        }
        assert_eq!(order("--vault-default-policies=app", "qa", &[], None).unwrap(), ["app", "default"]);
    }
}
