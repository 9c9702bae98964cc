//! What a caller may do, and whether that meets what an operation needs.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::{ANONYMOUS_POLICY, Capability, Policy, Rules, Subject, Token, TokenKind};
use crate::{AllocId, Name, TokenId, VariableKey};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    Management,
    /// With no name, on any one of that kind.
    On(Subject, Option<Name>, Capability),
    /// In the allocation's namespace. The gateway looks that up, and puts [`Need::On`] in its place.
    OnAlloc(AllocId, Capability),
    OnVariable(VariableKey, Capability),
    /// Anything, on some variable of one namespace or of any.
    OnVariables(Option<Name>),
    OwnToken(TokenId),
    OwnPolicy(Name),
    Any(Vec<Need>),
    All(Vec<Need>),
}

impl Need {
    /// In one namespace, or in any.
    pub fn within(namespace: Option<&Name>, capability: Capability) -> Self {
        Self::On(Subject::Namespace, namespace.cloned(), capability)
    }

    /// For a subject that is one of a kind.
    pub fn of(subject: Subject, capability: Capability) -> Self {
        Self::On(subject, None, capability)
    }
}

/// In the words of the policy language. Of several that would do, it names the first.
impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("nothing"),
            Self::Management | Self::OwnToken(_) | Self::OwnPolicy(_) => f.write_str("a management token"),
            Self::On(subject, Some(name), capability) => write!(f, "{capability} on {} {name:?}", subject.word()),
            Self::On(subject, None, capability) if subject.capabilities().is_empty() => {
                write!(f, "{} {{ policy = \"{capability}\" }}", subject.word())
            }
            Self::On(subject, None, capability) => write!(f, "{capability} on some {}", subject.word()),
            Self::OnAlloc(_, capability) => write!(f, "{capability} on the allocation's namespace"),
            Self::OnVariable(key, capability) => write!(f, "{capability} on {key}"),
            Self::OnVariables(_) => f.write_str("a rule for variables"),
            Self::Any(needs) | Self::All(needs) => needs.first().unwrap_or(&Self::Management).fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Permissions {
    Everything,
    Limited { rules: Rules, token: Option<TokenId>, policies: BTreeSet<Name> },
}

impl Permissions {
    /// `policies` are those that the token names, or for no token the anonymous one.
    pub fn of(token: Option<&Token>, policies: &[Arc<Policy>]) -> Self {
        let names = match token.map(|token| &token.kind) {
            Some(TokenKind::Management) => return Self::Everything,
            Some(TokenKind::Client(names)) => names.clone(),
            Some(TokenKind::Join { .. }) => BTreeSet::new(),
            None => BTreeSet::from([Name::new_static(ANONYMOUS_POLICY)]),
        };
        let mut rules = Rules::default();
        policies.iter().filter(|policy| names.contains(&policy.name)).for_each(|policy| rules.merge(&policy.rules));
        Self::Limited { rules, token: token.map(|token| token.id), policies: names }
    }

    pub fn are_none(&self) -> bool {
        matches!(self, Self::Limited { rules, .. } if rules.is_empty())
    }

    pub fn allow(&self, need: &Need) -> bool {
        self.lack(need).is_none()
    }

    /// The part of `need` that is not met.
    pub fn lack<'a>(&self, need: &'a Need) -> Option<&'a Need> {
        let Self::Limited { rules, token, policies } = self else { return None };
        let is_met = match need {
            Need::Nothing => true,
            Need::Management | Need::OnAlloc(..) => false,
            Need::On(subject, Some(name), capability) => rules.allows(*subject, name, *capability),
            Need::On(subject, None, capability) => rules.allows_somewhere(*subject, *capability),
            Need::OnVariable(key, capability) => rules.allows_variable(&key.namespace, &key.path, *capability),
            Need::OnVariables(namespace) => rules.allows_variables(namespace.as_deref()),
            Need::OwnToken(id) => *token == Some(*id),
            Need::OwnPolicy(name) => policies.contains(name),
            Need::Any(needs) => needs.iter().any(|need| self.allow(need)),
            Need::All(needs) => return needs.iter().find_map(|need| self.lack(need)),
        };
        (!is_met).then_some(need)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Job;
    use crate::job::{Group, Volume};

    #[test]
    fn a_job_needs_every_volume_that_it_mounts() {
        let mut rules = Rules::default();
        rules.grant(Subject::Namespace, "default", [Capability::SubmitJob]);
        rules.grant(Subject::HostVolume, "certs", [Capability::MountReadOnly]);
        rules.grant(Subject::HostVolume, "scratch*", [Capability::MountReadWrite]);
        let permissions = Permissions::Limited { rules, token: None, policies: BTreeSet::new() };
        let lack = |namespace: &str, source: &str, read_only, per_alloc| {
            let volumes = vec![Volume { source: source.into(), read_only, per_alloc, ..Volume::default() }];
            let groups = vec![Group { volumes, ..Group::default() }];
            permissions.lack(&Job { namespace: namespace.into(), groups, ..Job::default() }.need()).map(Need::to_string)
        };
        assert_eq!(lack("default", "certs", true, false), None);
        assert_eq!(lack("default", "scratch-1", true, true), None);
        assert_eq!(lack("default", "certs", false, false).unwrap(), r#"mount-readwrite on host_volume "certs""#);
        assert_eq!(lack("default", "certs", true, true).unwrap(), r#"mount-readonly on host_volume "certs[*]""#);
        assert_eq!(lack("other", "certs", true, false).unwrap(), r#"submit-job on namespace "other""#);
    }
}
