//! The operations on ACLs that take more than one command or one read.

use std::sync::Arc;

use drover_model::access::{AccessCommand, MAX_POLICY_BYTES, Need, Policy, Token, TokenKind, Workload};
use drover_model::{Excerpt, JobKey, Name, OperatorCommand, Stamp};
use drover_serve::Secret;

use super::{Gateway, current_request};
use crate::access::denied;
use crate::error::{Error, Kind, Result};

impl Gateway {
    /// Nomad's clients know these words.
    pub fn require_acls(&self) -> Result<()> {
        self.bearers.as_ref().map(drop).ok_or_else(|| Error::invalid("ACL support disabled: the gateway has no --acl"))
    }

    pub async fn bootstrap_acls(&self, secret: Secret) -> Result<Arc<Token>> {
        let bootstrap = AccessCommand::Bootstrap { digest: secret.digest(), reset: self.acl_reset };
        self.order_token(current_request(), bootstrap).await
    }

    pub fn own_token(&self) -> Result<Arc<Token>> {
        self.require(&Need::Nothing)?;
        self.caller()?.and_then(|caller| caller.token().cloned()).ok_or_else(|| denied("no token was given"))
    }

    /// `file` is what messages call the text.
    pub async fn policy_command(&self, draft: PolicyDraft, file: &str) -> Result<OperatorCommand> {
        self.require(&Need::Management)?;
        let PolicyDraft { name, description, text, workload } = draft;
        if text.len() > MAX_POLICY_BYTES {
            return Err(Kind::TooLarge.because(format!("a policy is at most {} KiB", MAX_POLICY_BYTES >> 10)));
        }
        let file = if file.is_empty() { name.to_string() } else { file.to_owned() };
        let read = move || {
            let rules = drover_jobspec::read_policy(&file, text.as_bytes());
            let rules = rules.map_err(|problems| Error::invalid(problems.to_string()))?;
            let policy = Policy { name, description, text, rules, workload, stamp: Stamp::default() };
            Ok(OperatorCommand::Access(AccessCommand::PutPolicy(Arc::new(policy))))
        };
        self.work_on_job(false, read).await?
    }
}

pub struct PolicyDraft {
    pub name: Name,
    pub description: String,
    pub text: String,
    pub workload: Option<Workload>,
}

/// Each part may be empty if those after it are.
pub fn workload(namespace: &str, job: &str, group: &str, task: &str) -> Result<Option<Workload>> {
    let given = |name: &str| (!name.is_empty()).then(|| Name::new(name));
    match (given(job), given(group), given(task)) {
        (None, None, None) => Ok(None),
        (None, ..) | (_, None, Some(_)) => Err(Error::invalid("a task needs its group, and a group its job")),
        (Some(job), group, task) => {
            Ok(Some(Workload { job: JobKey::new(super::namespace(namespace), job), group, task }))
        }
    }
}

pub fn token_kind(is_management: bool, policies: Vec<String>) -> Result<TokenKind> {
    match is_management {
        true if policies.is_empty() => Ok(TokenKind::Management),
        true => Err(Error::invalid("a management token may do anything, so it has no policies")),
        false => Ok(TokenKind::Client(policies.into_iter().map(Name::from).collect())),
    }
}

pub fn only_token(excerpt: &Excerpt) -> Result<&Arc<Token>> {
    excerpt.tokens.first().ok_or_else(|| Error::not_found("ACL token"))
}

pub fn only_policy(excerpt: &Excerpt) -> Result<&Arc<Policy>> {
    excerpt.policies.first().ok_or_else(|| Error::not_found("ACL policy"))
}
