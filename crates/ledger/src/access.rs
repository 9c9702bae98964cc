//! Reads of tokens and policies.

use std::sync::Arc;

use drover_model::access::{Access, AccessQuery, Digest, Policy, Rules, Token};
use drover_model::{Excerpt, Index, JobKey, Name, Refusal, TokenId};
use imbl::OrdMap;

use crate::Ledger;

#[derive(Clone, Default)]
pub(crate) struct AccessTables {
    pub tokens: OrdMap<TokenId, Arc<Token>>,
    pub policies: OrdMap<Name, Arc<Policy>>,
    pub bootstrapped: Option<Index>,
}

impl AccessTables {
    pub fn put(&mut self, record: Access) -> Option<Access> {
        match record {
            Access::Token(new) => self.tokens.insert(new.id, new).map(Access::Token),
            Access::Policy(new) => self.policies.insert(new.name.clone(), new).map(Access::Policy),
            Access::Bootstrapped(index) => self.bootstrapped.replace(index).map(Access::Bootstrapped),
        }
    }

    pub fn remove(&mut self, record: &Access) -> Option<Access> {
        match record {
            Access::Token(old) => self.tokens.remove(&old.id).map(Access::Token),
            Access::Policy(old) => self.policies.remove(&old.name).map(Access::Policy),
            Access::Bootstrapped(_) => self.bootstrapped.take().map(Access::Bootstrapped),
        }
    }

    pub fn records(&self) -> impl Iterator<Item = Access> {
        (self.policies.values().cloned().map(Access::Policy))
            .chain(self.tokens.values().cloned().map(Access::Token))
            .chain(self.bootstrapped.map(Access::Bootstrapped))
    }
}

impl Ledger {
    /// It may have expired.
    pub fn token_with(&self, digest: &Digest) -> Option<&Arc<Token>> {
        self.tables.access.tokens.get(self.indexes.token_digests.get(digest)?)
    }

    /// What the policies that are bound to a task allow. For a child, `job` is its parent.
    pub fn workload_rules(&self, job: &JobKey, group: &str, task: &str) -> Rules {
        let covers = |only: &Option<Name>, name: &str| only.as_ref().is_none_or(|only| only == name);
        let from = self.indexes.workload_policies.range((job.clone(), Name::default())..);
        let names = from.take_while(|(bound, _)| bound == job).map(|(_, name)| name);
        let mut rules = Rules::default();
        for policy in names.filter_map(|name| self.tables.access.policies.get(name)) {
            if policy.workload.as_ref().is_some_and(|bound| covers(&bound.group, group) && covers(&bound.task, task)) {
                rules.merge(&policy.rules);
            }
        }
        rules
    }

    /// `None` if a bootstrap may go ahead. A script that offers the same secret at every boot gets the same token.
    pub(crate) fn earlier_bootstrap(
        &self,
        digest: &Digest,
        reset: Option<Index>,
    ) -> Result<Option<&Arc<Token>>, Refusal> {
        let Some(done) = self.tables.access.bootstrapped.filter(|&done| reset != Some(done)) else { return Ok(None) };
        let token = self.token_with(digest).filter(|token| token.stamp.created == done);
        token.map(Some).ok_or_else(|| Refusal::Invalid(format!("ACL bootstrap already done (reset index: {done})")))
    }

    pub(crate) fn read_access(&self, query: &AccessQuery, out: &mut Excerpt) {
        let AccessTables { tokens, policies, .. } = &self.tables.access;
        match query {
            AccessQuery::Revision => {}
            AccessQuery::Bearer(digest) => {
                let token = self.token_with(digest).filter(|token| !token.is_for_joining());
                let names = token.into_iter().flat_map(|token| token.policies());
                out.policies.extend(names.filter_map(|name| policies.get(name)).cloned());
                out.tokens.extend(token.cloned());
            }
            AccessQuery::Tokens { prefix, for_joining } => {
                let found = TokenId::with_prefix(prefix).into_iter().flat_map(|ids| tokens.range(ids));
                let found = found.map(|(_, token)| token).filter(|token| token.is_for_joining() == *for_joining);
                out.tokens.extend(found.cloned());
            }
            AccessQuery::Token(id) => out.tokens.extend(tokens.get(id).filter(|t| !t.is_for_joining()).cloned()),
            AccessQuery::Policies { prefix } => {
                out.policies.extend(policies.values().filter(|policy| policy.name.starts_with(&**prefix)).cloned());
            }
            AccessQuery::Policy(name) => out.policies.extend(policies.get(name).cloned()),
        }
    }
}
