//! `JoinTokenService`.

use drover_model::access::{AccessCommand, AccessQuery, Token, TokenKind};
use drover_model::{Query, Span, TokenId};
use drover_proto::v1::join_token_service_server::JoinTokenService;
use drover_proto::v1::*;
use drover_serve::Secret;
use tonic::{Request, Response};

use super::{Answer, Api, convert, paging, request_id};
use crate::error::Result;
use crate::ops;

const DEFAULT_LIFETIME: Span = Span::hours(24);

#[tonic::async_trait]
impl JoinTokenService for Api {
    async fn create_join_token(&self, request: Request<CreateJoinTokenRequest>) -> Answer<CreateJoinTokenResponse> {
        let CreateJoinTokenRequest { name, ttl, secret } = request.into_inner();
        let chosen = ops::chosen_secret(&secret)?;
        let (kind, secret) = (TokenKind::Join { chosen: chosen.is_some() }, chosen.unwrap_or_else(Secret::random));
        let token = self.0.create_token(secret, name, kind, lifetime(ttl)?.or(Some(DEFAULT_LIFETIME))).await?;
        Ok(Response::new(CreateJoinTokenResponse { token: Some(join_token(&token)), secret: secret.reveal() }))
    }

    async fn list_join_tokens(&self, request: Request<ListJoinTokensRequest>) -> Answer<ListJoinTokensResponse> {
        let ListJoinTokensRequest { prefix, page_size, page_token } = request.into_inner();
        let after = paging::after::<TokenId>(&page_token)?;
        let query = Query::Access(AccessQuery::Tokens { prefix: prefix.into(), for_joining: true });
        self.answer(query, false, move |excerpt| {
            let found = excerpt.tokens.iter().filter(|token| Some(token.id) > after).map(|token| join_token(token));
            let (tokens, next_page_token) = paging::page(found, page_size, |token| token.id.clone());
            Ok(ListJoinTokensResponse { tokens, next_page_token })
        })
        .await
    }

    async fn revoke_join_token(&self, request: Request<RevokeJoinTokenRequest>) -> Answer<RevokeJoinTokenResponse> {
        let request = request.into_inner();
        let revoke = AccessCommand::RevokeJoinToken(ops::token_id(&request.id)?);
        let token = self.0.order_token(request_id(&request.request_id), revoke).await?;
        Ok(Response::new(RevokeJoinTokenResponse { token: Some(join_token(&token)) }))
    }
}

pub(super) fn lifetime(ttl: Option<prost_types::Duration>) -> Result<Option<Span>> {
    ttl.map(|given| convert::span(given, "ttl")).transpose()
}

fn join_token(token: &Token) -> JoinToken {
    JoinToken {
        id: token.id.to_string(),
        name: token.name.clone(),
        expire_time: token.expires_at.map(convert::time),
        stamp: convert::stamp(token.stamp),
    }
}
