//! Tokens and policies.

use std::sync::Arc;

use drover_model::access::{Access, AccessCommand, Digest, Policy, Token, TokenKind};
use drover_model::{Effect, Index, Record, Refusal, Span, TokenId};

use crate::tx::Tx;

const MAX_TOKENS: usize = 100_000;
const MAX_POLICIES: usize = 10_000;
/// How long a token is still listed once it has expired.
const KEPT_EXPIRED: Span = Span::hours(1);
/// More than the one that a command adds, so that a backlog clears.
const EXPIRED_DROPPED_PER_TOKEN: usize = 16;

impl Tx<'_> {
    pub(crate) fn change_access(&mut self, command: AccessCommand) -> Result<Effect, Refusal> {
        match command {
            AccessCommand::Bootstrap { digest, reset } => self.bootstrap_access(digest, reset),
            AccessCommand::CreateToken { digest, name, kind, lifetime } => {
                self.create_token(digest, name, kind, lifetime)
            }
            AccessCommand::UpdateToken { id, name, kind } => {
                let token = Token { name, kind, ..Token::clone(self.require_token(id, false)?) };
                Ok(self.put_token(token))
            }
            AccessCommand::DeleteToken(id) => {
                self.remove(Record::Access(Access::Token(self.require_token(id, false)?.clone())));
                Ok(Effect::Done)
            }
            AccessCommand::RevokeJoinToken(id) => {
                let token = Token::clone(self.require_token(id, true)?);
                let expires_at = Some(token.expires_at.map_or(self.now, |end| end.min(self.now)));
                Ok(self.put_token(Token { expires_at, ..token }))
            }
            AccessCommand::PutPolicy(policy) => self.put_policy(Arc::unwrap_or_clone(policy)),
            AccessCommand::DeletePolicy(name) => {
                let policy = self.tables.access.policies.get(&name).cloned();
                let policy = policy.ok_or_else(|| Refusal::NotFound(format!("policy {name:?}")))?;
                self.remove(Record::Access(Access::Policy(policy)));
                Ok(Effect::Done)
            }
        }
    }

    fn bootstrap_access(&mut self, digest: Digest, reset: Option<Index>) -> Result<Effect, Refusal> {
        if let Some(token) = self.earlier_bootstrap(&digest, reset)? {
            return Ok(Effect::Token(token.clone()));
        }
        let made = self.create_token(digest, "Bootstrap Token".to_owned(), TokenKind::Management, None)?;
        self.put(Record::Access(Access::Bootstrapped(self.index())));
        Ok(made)
    }

    fn create_token(
        &mut self,
        digest: Digest,
        name: String,
        kind: TokenKind,
        lifetime: Option<Span>,
    ) -> Result<Effect, Refusal> {
        match self.token_with(&digest) {
            Some(token) if token.kind == kind => return Ok(Effect::Token(token.clone())),
            Some(_) => return Err(Refusal::Conflict("another token has that secret".to_owned())),
            None => {}
        }
        let expired = self.indexes.token_expiries.iter().take_while(|(end, _)| *end + KEPT_EXPIRED <= self.now);
        let expired = expired.take(EXPIRED_DROPPED_PER_TOKEN).filter_map(|(_, id)| self.tables.access.tokens.get(id));
        let expired: Vec<_> = expired.cloned().collect();
        if self.tables.access.tokens.len() >= MAX_TOKENS + expired.len() {
            return Err(Refusal::Conflict(format!("there are {MAX_TOKENS} tokens, which is the limit")));
        }
        expired.into_iter().for_each(|token| self.remove(Record::Access(Access::Token(token))));
        let (id, expires_at) = (TokenId(self.mint()), lifetime.map(|lifetime| self.now + lifetime));
        Ok(self.put_token(Token { id, digest, name, kind, expires_at, stamp: self.stamp() }))
    }

    fn put_token(&mut self, mut token: Token) -> Effect {
        token.stamp.touch(self.index(), self.now);
        let token = Arc::new(token);
        self.put(Record::Access(Access::Token(token.clone())));
        Effect::Token(token)
    }

    fn require_token(&self, id: TokenId, for_joining: bool) -> Result<&Arc<Token>, Refusal> {
        let token = self.tables.access.tokens.get(&id).filter(|token| token.is_for_joining() == for_joining);
        // The ID is left out, because people mistake a secret for one.
        token.ok_or_else(|| Refusal::NotFound(if for_joining { "join token" } else { "ACL token" }.to_owned()))
    }

    fn put_policy(&mut self, mut policy: Policy) -> Result<Effect, Refusal> {
        let policies = &self.tables.access.policies;
        policy.stamp = match policies.get(&policy.name) {
            Some(old) => old.stamp,
            None if policies.len() < MAX_POLICIES => self.stamp(),
            None => return Err(Refusal::Conflict(format!("there are {MAX_POLICIES} policies, which is the limit"))),
        };
        policy.stamp.touch(self.index(), self.now);
        self.put(Record::Access(Access::Policy(Arc::new(policy))));
        Ok(Effect::Done)
    }
}
