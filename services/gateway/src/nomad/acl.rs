//! Routes for ACL tokens and policies.

use axum::response::{IntoResponse, Response};
use drover_model::access::{AccessCommand, AccessQuery, Policy, Token, TokenKind};
use drover_model::{OperatorCommand, Query, Span, Timestamp};
use drover_serve::Secret;
use serde_json::{Value, json};

use super::body::Fields;
use super::call::Call;
use super::listing::Row;
use crate::error::{Error, Kind, Result};
use crate::ops;
use crate::ops::acl::{self, PolicyDraft};

/// Clients send back what they read.
const SET_BY_THE_CLUSTER: [&str; 5] = ["CreateIndex", "ModifyIndex", "CreateTime", "Hash", "RulesJSON"];

impl Call {
    fn acl_fields(&mut self) -> Result<Fields> {
        self.gateway.require_acls()?;
        let mut fields = self.fields()?;
        fields.discard(&SET_BY_THE_CLUSTER);
        Ok(fields)
    }

    fn acl_query(&self, query: AccessQuery) -> Result<Query> {
        self.gateway.require_acls().map(|()| Query::Access(query))
    }

    fn show_once(&self, made: &Token, secret: Secret) -> Result<Response> {
        let mut shown = token(made);
        shown["SecretID"] = secret.reveal().into();
        self.stored(made.stamp.modified, &shown)
    }

    async fn change_acls(&self, command: OperatorCommand) -> Result<Response> {
        self.gateway.require_acls()?;
        self.done(command).await
    }
}

pub async fn bootstrap(mut call: Call) -> Result<Response> {
    let mut fields = call.acl_fields()?;
    let secret = ops::chosen_secret(&fields.take_or_default::<String>("BootstrapSecret")?)?;
    fields.finish()?;
    let secret = secret.unwrap_or_else(Secret::random);
    call.show_once(&*call.gateway.bootstrap_acls(secret).await?, secret)
}

pub async fn put_token(mut call: Call) -> Result<Response> {
    let mut fields = call.acl_fields()?;
    let id = if call.id.is_empty() { fields.take_or_default("AccessorID")? } else { call.id.clone() };
    fields.confirm("AccessorID", &[&id])?;
    let name = fields.take_or_default("Name")?;
    let is_management = match fields.take_or_default::<String>("Type")?.as_str() {
        "management" => true,
        "client" => false,
        other => return Err(Error::invalid(format!("Type must be client or management, not {other:?}"))),
    };
    let kind = acl::token_kind(is_management, fields.take_or_default("Policies")?)?;
    let (ttl, end) = (ttl(&mut fields)?, expiration_time(&mut fields)?);
    fields.finish()?;
    if id.is_empty() {
        let (secret, lifetime) = (Secret::random(), ttl.or(end.map(|end| end.since(drover_serve::now()))));
        return call.show_once(&*call.gateway.create_token(secret, name, kind, lifetime).await?, secret);
    }

    let id = ops::token_id(&id)?;
    let found = call.gateway.read(Query::Access(AccessQuery::Token(id)), ops::at_once(false)).await?;
    let old = acl::only_token(&found)?;
    if end.is_some_and(|end| Some(end) != old.expires_at) || ttl.is_some_and(|ttl| Some(ttl) != lifetime(old)) {
        return Err(Error::invalid("a token's expiry can't be changed"));
    }
    let update = AccessCommand::UpdateToken { id, name, kind };
    let updated = call.gateway.order_token(ops::current_request(), update).await?;
    call.stored(updated.stamp.modified, &token(&updated))
}

/// In nanoseconds, or as Go writes a duration.
fn ttl(fields: &mut Fields) -> Result<Option<Span>> {
    let ttl = match fields.take_value("ExpirationTTL") {
        None => return Ok(None),
        Some(Value::String(text)) if text.is_empty() => return Ok(None),
        Some(Value::String(text)) => humantime::parse_duration(&text).ok().map(Span::from),
        Some(number) => number.as_u64().map(Span),
    };
    let ttl = ttl.ok_or_else(|| Error::invalid("ExpirationTTL must be a duration such as 8h"))?;
    Ok((ttl != Span::ZERO).then_some(ttl))
}

fn expiration_time(fields: &mut Fields) -> Result<Option<Timestamp>> {
    let time = fields.take::<String>("ExpirationTime")?.map(|text| text.parse::<jiff::Timestamp>()).transpose();
    let time = time.map_err(|_| Error::invalid("ExpirationTime must be a time such as 2030-01-02T15:04:05Z"))?;
    Ok(time.map(|time| Timestamp(time.as_nanosecond().clamp(0, u64::MAX.into()) as u64)))
}

/// Oldest first.
pub async fn list_tokens(call: Call) -> Result<Response> {
    let query = call.acl_query(AccessQuery::Tokens { prefix: call.prefix(), for_joining: false })?;
    call.answer(query, |call, excerpt| {
        call.list_rows(
            excerpt.tokens.iter().map(|it| Row::new(format!("{:020}-{}", it.stamp.created.0, it.id), token(it))),
        )
    })
    .await
}

pub async fn get_token(call: Call) -> Result<Response> {
    call.gateway.require_acls()?;
    let id = if call.id == "self" { call.gateway.own_token()?.id } else { ops::token_id(&call.id)? };
    let query = Query::Access(AccessQuery::Token(id));
    call.answer(query, |call, excerpt| call.json(&token(acl::only_token(excerpt)?))).await
}

pub async fn delete_token(call: Call) -> Result<Response> {
    call.change_acls(OperatorCommand::Access(AccessCommand::DeleteToken(ops::token_id(&call.id)?))).await
}

pub async fn put_policy(mut call: Call) -> Result<Response> {
    let mut fields = call.acl_fields()?;
    fields.confirm("Name", &[&call.id])?;
    let (description, text) = (fields.take_or_default("Description")?, fields.require("Rules")?);
    let mut bound: Fields = fields.take_or_default("JobACL")?;
    let [namespace, job, group, task] =
        ["Namespace", "JobID", "Group", "Task"].map(|it| bound.take_or_default::<String>(it));
    let workload = acl::workload(&namespace?, &job?, &group?, &task?)?;
    bound.finish().and(fields.finish())?;
    let draft = PolicyDraft { name: call.id.as_str().into(), description, text, workload };
    call.change_acls(call.gateway.policy_command(draft, "").await?).await
}

pub async fn list_policies(call: Call) -> Result<Response> {
    let query = call.acl_query(AccessQuery::Policies { prefix: call.prefix() })?;
    call.answer(query, |call, excerpt| {
        call.list_rows(excerpt.policies.iter().map(|it| Row::new(it.name.clone(), policy(it))))
    })
    .await
}

pub async fn get_policy(call: Call) -> Result<Response> {
    let query = call.acl_query(AccessQuery::Policy(call.id.as_str().into()))?;
    call.answer(query, |call, excerpt| {
        let found = acl::only_policy(excerpt)?;
        let mut shown = policy(found);
        shown["Rules"] = found.text.as_str().into();
        call.json(&shown)
    })
    .await
}

pub async fn delete_policy(call: Call) -> Result<Response> {
    match call.change_acls(OperatorCommand::Access(AccessCommand::DeletePolicy(call.id.as_str().into()))).await {
        // Tools that clean up rely on it.
        Err(error) if error.kind == Kind::NotFound => Ok(().into_response()),
        answer => answer,
    }
}

fn lifetime(token: &Token) -> Option<Span> {
    token.expires_at.map(|end| end.since(token.stamp.created_at))
}

fn token(token: &Token) -> Value {
    let is_management = token.kind == TokenKind::Management;
    json!({
        "AccessorID": token.id,
        "SecretID": "",
        "Name": token.name,
        "Type": if is_management { "management" } else { "client" },
        "Policies": (!is_management).then(|| Vec::from_iter(token.policies())),
        "Roles": null,
        "Global": false,
        "CreateTime": token.stamp.created_at.to_string(),
        "ExpirationTime": token.expires_at.map(|end| end.to_string()),
        "ExpirationTTL": lifetime(token).map(|lifetime| lifetime.to_string()).unwrap_or_default(),
        "CreateIndex": token.stamp.created,
        "ModifyIndex": token.stamp.modified,
    })
}

/// Without its rules.
fn policy(policy: &Policy) -> Value {
    let bound = policy.workload.as_ref().map(|bound| {
        let [group, task] = [&bound.group, &bound.task].map(|name| name.as_deref().unwrap_or_default());
        json!({ "Namespace": bound.job.namespace, "JobID": bound.job.id, "Group": group, "Task": task })
    });
    json!({
        "Name": policy.name,
        "Description": policy.description,
        "JobACL": bound,
        "CreateIndex": policy.stamp.created,
        "ModifyIndex": policy.stamp.modified,
    })
}
