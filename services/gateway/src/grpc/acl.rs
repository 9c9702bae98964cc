//! `AclService`.

use drover_model::access::{AccessCommand, AccessQuery, Policy, Token, TokenKind};
use drover_model::{OperatorCommand, Query, TokenId};
use drover_proto::v1::acl_service_server::AclService;
use drover_proto::v1::*;
use drover_serve::Secret;
use tonic::{Request, Response};

use super::join_tokens::lifetime;
use super::{Answer, Api, convert, paging, request_id};
use crate::error::Result;
use crate::ops;
use crate::ops::acl::{self, PolicyDraft};

impl Api {
    fn about_acls<T>(&self, request: Request<T>) -> Result<T> {
        self.0.require_acls().map(|()| request.into_inner())
    }
}

#[tonic::async_trait]
impl AclService for Api {
    async fn bootstrap_acl(&self, request: Request<BootstrapAclRequest>) -> Answer<BootstrapAclResponse> {
        let secret = ops::chosen_secret(&self.about_acls(request)?.secret)?.unwrap_or_else(Secret::random);
        let made = self.0.bootstrap_acls(secret).await?;
        Ok(Response::new(BootstrapAclResponse { token: Some(token(&made)), secret: secret.reveal() }))
    }

    async fn create_acl_token(&self, request: Request<CreateAclTokenRequest>) -> Answer<CreateAclTokenResponse> {
        let CreateAclTokenRequest { name, management, policies, ttl, secret } = self.about_acls(request)?;
        let secret = ops::chosen_secret(&secret)?.unwrap_or_else(Secret::random);
        let made = self.0.create_token(secret, name, acl::token_kind(management, policies)?, lifetime(ttl)?).await?;
        Ok(Response::new(CreateAclTokenResponse { token: Some(token(&made)), secret: secret.reveal() }))
    }

    async fn get_acl_token(&self, request: Request<GetAclTokenRequest>) -> Answer<GetAclTokenResponse> {
        let id = self.about_acls(request)?.accessor_id;
        let id = if id.is_empty() { self.0.own_token()?.id } else { ops::token_id(&id)? };
        self.answer(Query::Access(AccessQuery::Token(id)), false, |excerpt| {
            Ok(GetAclTokenResponse { token: Some(token(acl::only_token(excerpt)?)) })
        })
        .await
    }

    async fn list_acl_tokens(&self, request: Request<ListAclTokensRequest>) -> Answer<ListAclTokensResponse> {
        let ListAclTokensRequest { prefix, page_size, page_token } = self.about_acls(request)?;
        let after = paging::after::<TokenId>(&page_token)?;
        let query = Query::Access(AccessQuery::Tokens { prefix: prefix.into(), for_joining: false });
        self.answer(query, false, move |excerpt| {
            let found = excerpt.tokens.iter().filter(|it| Some(it.id) > after).map(|it| token(it));
            let (tokens, next_page_token) = paging::page(found, page_size, |token| token.accessor_id.clone());
            Ok(ListAclTokensResponse { tokens, next_page_token })
        })
        .await
    }

    async fn update_acl_token(&self, request: Request<UpdateAclTokenRequest>) -> Answer<UpdateAclTokenResponse> {
        let UpdateAclTokenRequest { accessor_id, name, management, policies, request_id: request } =
            self.about_acls(request)?;
        let (id, kind) = (ops::token_id(&accessor_id)?, acl::token_kind(management, policies)?);
        let updated = self.0.order_token(request_id(&request), AccessCommand::UpdateToken { id, name, kind }).await?;
        Ok(Response::new(UpdateAclTokenResponse { token: Some(token(&updated)) }))
    }

    async fn delete_acl_token(&self, request: Request<DeleteAclTokenRequest>) -> Answer<DeleteAclTokenResponse> {
        let DeleteAclTokenRequest { accessor_id, request_id } = self.about_acls(request)?;
        let delete = OperatorCommand::Access(AccessCommand::DeleteToken(ops::token_id(&accessor_id)?));
        Ok(Response::new(DeleteAclTokenResponse { index: self.order(&request_id, delete).await?.index.0 }))
    }

    async fn put_acl_policy(&self, request: Request<PutAclPolicyRequest>) -> Answer<PutAclPolicyResponse> {
        let PutAclPolicyRequest { policy, file_name, request_id } = self.about_acls(request)?;
        let AclPolicy { name, description, rules, workload, stamp: _ } = policy.unwrap_or_default();
        let AclWorkload { namespace, job_id, group, task } = workload.unwrap_or_default();
        let workload = acl::workload(&namespace, &job_id, &group, &task)?;
        let draft = PolicyDraft { name: name.into(), description, text: rules, workload };
        let put = self.0.policy_command(draft, &file_name).await?;
        Ok(Response::new(PutAclPolicyResponse { index: self.order(&request_id, put).await?.index.0 }))
    }

    async fn get_acl_policy(&self, request: Request<GetAclPolicyRequest>) -> Answer<GetAclPolicyResponse> {
        let query = Query::Access(AccessQuery::Policy(self.about_acls(request)?.name.into()));
        self.answer(query, false, |excerpt| {
            let found = acl::only_policy(excerpt)?;
            Ok(GetAclPolicyResponse { policy: Some(AclPolicy { rules: found.text.clone(), ..policy(found) }) })
        })
        .await
    }

    async fn list_acl_policies(&self, request: Request<ListAclPoliciesRequest>) -> Answer<ListAclPoliciesResponse> {
        let ListAclPoliciesRequest { prefix, page_size, page_token } = self.about_acls(request)?;
        self.answer(Query::Access(AccessQuery::Policies { prefix: prefix.into() }), false, move |excerpt| {
            let found = excerpt.policies.iter().filter(|it| *it.name > *page_token).map(|it| policy(it));
            let (policies, next_page_token) = paging::page(found, page_size, |policy| policy.name.clone());
            Ok(ListAclPoliciesResponse { policies, next_page_token })
        })
        .await
    }

    async fn delete_acl_policy(&self, request: Request<DeleteAclPolicyRequest>) -> Answer<DeleteAclPolicyResponse> {
        let DeleteAclPolicyRequest { name, request_id } = self.about_acls(request)?;
        let delete = OperatorCommand::Access(AccessCommand::DeletePolicy(name.into()));
        Ok(Response::new(DeleteAclPolicyResponse { index: self.order(&request_id, delete).await?.index.0 }))
    }
}

fn token(token: &Token) -> AclToken {
    AclToken {
        accessor_id: token.id.to_string(),
        name: token.name.clone(),
        management: token.kind == TokenKind::Management,
        policies: token.policies().map(ToString::to_string).collect(),
        expire_time: token.expires_at.map(convert::time),
        stamp: convert::stamp(token.stamp),
    }
}

/// Without its rules.
fn policy(policy: &Policy) -> AclPolicy {
    AclPolicy {
        name: policy.name.to_string(),
        description: policy.description.clone(),
        rules: String::new(),
        workload: policy.workload.as_ref().map(|bound| AclWorkload {
            namespace: bound.job.namespace.to_string(),
            job_id: bound.job.id.to_string(),
            group: convert::or_empty(bound.group.as_ref()),
            task: convert::or_empty(bound.task.as_ref()),
        }),
        stamp: convert::stamp(policy.stamp),
    }
}
