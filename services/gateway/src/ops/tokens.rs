//! Making tokens. A secret stops here: the ledger gets its digest.

use std::sync::Arc;

use drover_model::access::{AccessCommand, Token, TokenKind};
use drover_model::{Effect, OperatorCommand, RequestId, Span, TokenId};
use drover_serve::Secret;

use super::{Gateway, current_request};
use crate::error::{Error, Kind, Result};

/// The secret that a caller chose, if it did.
pub fn chosen_secret(given: &str) -> Result<Option<Secret>> {
    let secret = (!given.is_empty()).then(|| given.parse::<Secret>()).transpose();
    secret.map_err(|error| Error::invalid(error.to_string()))
}

/// What was given is not repeated, in case it is a secret.
pub fn token_id(given: &str) -> Result<TokenId> {
    given.parse().map_err(|_| Error::invalid("a token is named by its whole ID"))
}

impl Gateway {
    /// It needs no request ID of the caller's: the same secret gives the same token.
    pub async fn create_token(
        &self,
        secret: Secret,
        name: String,
        kind: TokenKind,
        lifetime: Option<Span>,
    ) -> Result<Arc<Token>> {
        let create = AccessCommand::CreateToken { digest: secret.digest(), name, kind, lifetime };
        self.order_token(current_request(), create).await
    }

    /// For a command whose answer is a token.
    pub async fn order_token(&self, request: RequestId, command: AccessCommand) -> Result<Arc<Token>> {
        match self.order(request, OperatorCommand::Access(command)).await?.effect {
            Effect::Token(token) => Ok(token),
            _ => Err(Kind::Internal.because("the ledger's answer holds no token")),
        }
    }
}
