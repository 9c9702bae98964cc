//! What one policy allows, or several together.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Capability, Subject};
use crate::Name;
use crate::wildcard::distance;

pub type Grant = BTreeSet<Capability>;
/// By name, in which `*` stands for any run of characters. A subject that is one of a kind has the empty name.
pub type Grants = BTreeMap<Name, Grant>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    grants: BTreeMap<Subject, Grants>,
    /// By namespace, then path.
    variables: BTreeMap<Name, Grants>,
}

impl Rules {
    pub fn grant(&mut self, subject: Subject, name: &str, capabilities: impl IntoIterator<Item = Capability>) {
        add(self.grants.entry(subject).or_default(), subject, name, capabilities);
    }

    pub fn grant_variables(&mut self, namespace: &str, path: &str, capabilities: impl IntoIterator<Item = Capability>) {
        add(self.variables.entry(namespace.into()).or_default(), Subject::Variable, path, capabilities);
    }

    /// Rules for the same name add up, and among them `deny` wins.
    pub fn merge(&mut self, other: &Self) {
        for (&subject, grants) in &other.grants {
            grants.iter().for_each(|(name, grant)| self.grant(subject, name, grant.iter().copied()));
        }
        for (namespace, paths) in &other.variables {
            paths.iter().for_each(|(path, grant)| self.grant_variables(namespace, path, grant.iter().copied()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.grants.is_empty() && self.variables.is_empty()
    }

    pub fn allows(&self, subject: Subject, name: &str, capability: Capability) -> bool {
        gives(self.ruling(subject, name), capability)
    }

    /// Whether there is any name for which it may be allowed.
    pub fn allows_somewhere(&self, subject: Subject, capability: Capability) -> bool {
        let mut grants = self.grants.get(&subject).into_iter().flat_map(Grants::values);
        grants.any(|grant| gives(Some(grant), capability))
    }

    pub fn allows_variable(&self, namespace: &str, path: &str, capability: Capability) -> bool {
        !self.denies_namespace(namespace) && gives(self.variable_ruling(namespace, path), capability)
    }

    /// Whether a rule forbids it outright, as opposed to none allowing it.
    pub fn denies_variable(&self, namespace: &str, path: &str) -> bool {
        self.denies_namespace(namespace) || self.variable_ruling(namespace, path).is_some_and(denies)
    }

    /// Whether any variable may be allowed, in one namespace or in any.
    pub fn allows_variables(&self, namespace: Option<&str>) -> bool {
        let applies = |pattern: &str| namespace.is_none_or(|namespace| distance(pattern, namespace).is_some());
        let mut paths = self.variables.iter().filter(|(pattern, _)| applies(pattern)).flat_map(|(_, paths)| paths);
        !namespace.is_some_and(|namespace| self.denies_namespace(namespace)) && paths.any(|(_, grant)| !denies(grant))
    }

    /// Whether anything at all is allowed there.
    pub fn opens_namespace(&self, namespace: &str) -> bool {
        self.ruling(Subject::Namespace, namespace).is_some_and(|grant| !grant.is_empty() && !denies(grant))
            || self.allows_variables(Some(namespace))
    }

    fn denies_namespace(&self, namespace: &str) -> bool {
        self.ruling(Subject::Namespace, namespace).is_some_and(denies)
    }

    fn ruling(&self, subject: Subject, name: &str) -> Option<&Grant> {
        let grants = self.grants.get(&subject)?;
        let matching = || grants.iter().filter_map(|(pattern, grant)| Some((distance(pattern, name)?, grant)));
        grants.get(name).or_else(|| closest(matching()))
    }

    fn variable_ruling(&self, namespace: &str, path: &str) -> Option<&Grant> {
        let namespaces =
            self.variables.iter().filter_map(|(pattern, paths)| Some((distance(pattern, namespace)?, paths)));
        closest(namespaces.flat_map(|(outer, paths)| {
            paths.iter().filter_map(move |(pattern, grant)| Some((outer + distance(pattern, path)?, grant)))
        }))
    }
}

fn add(grants: &mut Grants, subject: Subject, name: &str, capabilities: impl IntoIterator<Item = Capability>) {
    let all = capabilities.into_iter().flat_map(|given| std::iter::once(given).chain(subject.implied_by(given)));
    grants.entry(name.into()).or_default().extend(all);
}

fn denies(grant: &Grant) -> bool {
    grant.contains(&Capability::Deny)
}

fn gives(grant: Option<&Grant>, capability: Capability) -> bool {
    grant.is_some_and(|grant| grant.contains(&capability) && !denies(grant))
}

/// Of two that are as close, one that denies wins, and otherwise the first.
fn closest<'a>(grants: impl Iterator<Item = (usize, &'a Grant)>) -> Option<&'a Grant> {
    grants.min_by_key(|&(distance, grant)| (distance, !denies(grant))).map(|(_, grant)| grant)
}

#[cfg(test)]
mod tests {
    use super::Capability::*;
    use super::*;

    fn of_namespaces(grants: &[(&str, Capability)]) -> Rules {
        let mut rules = Rules::default();
        grants.iter().for_each(|&(name, capability)| rules.grant(Subject::Namespace, name, [capability]));
        rules
    }

    #[test]
    fn a_star_stands_for_any_run_of_characters() {
        for (pattern, name, expected) in [
            ("web", "web", Some(0)),
            ("web", "webs", None),
            ("web*", "web", Some(1)),
            ("*", "web", Some(4)),
            ("a*b*c", "a-b-b-c", Some(5)),
            ("ab*ba", "aba", None),
            ("a*b*c", "a-c", None),
            ("a**", "ab", Some(2)),
        ] {
            assert_eq!(distance(pattern, name), expected, "{pattern} {name}");
        }
    }

    #[test]
    fn only_the_closest_rule_counts() {
        let rules = of_namespaces(&[("*", ReadJob), ("prod-*", Deny), ("prod-web", SubmitJob), ("*-webs", ReadJob)]);
        let allows = |name, capability| rules.allows(Subject::Namespace, name, capability);
        assert!(allows("dev", ReadJob) && !allows("dev", SubmitJob));
        assert!(!allows("prod-db", ReadJob) && !rules.opens_namespace("prod-db"));
        assert!(allows("prod-web", SubmitJob) && !allows("prod-web", ReadJob));
        assert!(!allows("prod-webs", ReadJob), "a tie goes to deny");
    }

    #[test]
    fn policies_add_up_until_one_denies() {
        let mut rules = of_namespaces(&[("a", ReadJob), ("b", ReadJob)]);
        rules.merge(&of_namespaces(&[("a", ReadFs), ("b", Deny)]));
        assert!([ReadJob, ReadFs, ReadLogs].iter().all(|&wanted| rules.allows(Subject::Namespace, "a", wanted)));
        assert!(!rules.allows(Subject::Namespace, "b", ReadJob));
        assert!(!rules.allows(Subject::Node, "", Read));
    }

    #[test]
    fn variables_go_by_namespace_and_path() {
        let mut rules = of_namespaces(&[("vault", Deny)]);
        rules.grant_variables("*", "app/*", [Read]);
        rules.grant_variables("dev", "app/*", [Write]);
        rules.grant_variables("*", "app/root", [Deny]);
        assert!(rules.allows_variable("prod", "app/db/a", Read) && rules.allows_variable("prod", "app/db", List));
        assert!(!rules.allows_variable("prod", "app/db", Write) && !rules.allows_variable("prod", "other", List));
        assert!(rules.allows_variable("dev", "app/db", Write) && !rules.allows_variable("dev", "app/db", Read));
        assert!(rules.denies_variable("prod", "app/root") && !rules.denies_variable("prod", "other"));
        assert!(!rules.allows_variable("vault", "app/db", Read));
        assert!(rules.opens_namespace("prod") && !rules.opens_namespace("vault"));
    }
}
