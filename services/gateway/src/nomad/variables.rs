//! Routes for variables.

use axum::response::{IntoResponse, Response};
use drover_model::{Contents, Items, OperatorCommand, Query, Stamp, VariableEntry, VariableKey};
use http::StatusCode;
use serde_json::{Value, json};

use super::call::{Call, with_index};
use super::listing::Row;
use crate::error::{Error, Kind, Result};
use crate::ops::{self, variables};

pub async fn list(call: Call) -> Result<Response> {
    let query =
        Query::Variables { namespace: ops::namespace_or_all(&call.namespace), prefix: call.prefix(), reader: None };
    let row = |entry: &VariableEntry| Row::new(entry.key.path.clone(), shape(entry)).within(&entry.key.namespace);
    call.answer(query, move |call, excerpt| call.list_rows(excerpt.variables.iter().map(row))).await
}

pub async fn get(call: Call) -> Result<Response> {
    let key = variables::key(&call.namespace, &call.id)?;
    let query = Query::Variable { key: key.clone(), reader: None };
    call.answer(query, move |call, excerpt| call.json(&shape(variables::only(excerpt, &key)?))).await
}

pub async fn put(mut call: Call) -> Result<Response> {
    // These come with no value, which elsewhere asks for nothing.
    for lock in ["lock-acquire", "lock-renew", "lock-release"] {
        if call.params.switch(lock)? {
            return Err(Error::invalid(format!("{lock} is not supported: variables have no locks")));
        }
    }
    let mut fields = call.fields()?;
    let key = variables::key(&call.namespace, &call.id)?;
    // The parser's own message would repeat a value.
    let items = fields.take_or_default::<Items>("Items");
    let items = items.map_err(|_| Error::invalid("Items must be an object whose values are strings"))?;
    // Clients send back what they read, and may store it under another path.
    fields.discard(&["Path", "CreateIndex", "ModifyIndex", "CreateTime", "ModifyTime"]);
    fields.finish()?;
    match call.order(variables::put(key.clone(), items.clone(), call.expected()?)?).await {
        Err(error) if error.kind == Kind::Outdated => conflict(&call, key).await,
        stored => {
            let stamp = variables::stamp(&stored?)?;
            call.stored(stamp.modified, &shape(&VariableEntry { key, stamp, contents: Some(Contents::Open(items)) }))
        }
    }
}

pub async fn delete(call: Call) -> Result<Response> {
    let key = variables::key(&call.namespace, &call.id)?;
    match call.order(OperatorCommand::DeleteVariable { key: key.clone(), expect: call.expected()? }).await {
        Err(error) if error.kind == Kind::Outdated => conflict(&call, key).await,
        stored => Ok(with_index(StatusCode::NO_CONTENT.into_response(), stored?.index)),
    }
}

/// The variable as it now is. One that does not exist has index zero.
async fn conflict(call: &Call, key: VariableKey) -> Result<Response> {
    let query = Query::Variable { key: key.clone(), reader: None };
    let found = match call.gateway.read(query, ops::at_once(false)).await {
        // A token that may write it but not read it is shown all but the items.
        Err(error) if error.kind == Kind::Forbidden => {
            let (namespace, prefix) = (Some(key.namespace.clone()), key.path.clone());
            call.gateway.read(Query::Variables { namespace, prefix, reader: None }, ops::at_once(false)).await
        }
        found => found,
    };
    let current = found?.variables.into_iter().find(|entry| entry.key == key);
    let current = current.unwrap_or(VariableEntry { key, stamp: Stamp::default(), contents: None });
    Ok((StatusCode::CONFLICT, call.stored(current.stamp.modified, &shape(&current))?).into_response())
}

fn shape(entry: &VariableEntry) -> Value {
    let mut shape = json!({
        "Namespace": entry.key.namespace,
        "Path": entry.key.path,
        "CreateIndex": entry.stamp.created,
        "CreateTime": entry.stamp.created_at.0,
        "ModifyIndex": entry.stamp.modified,
        "ModifyTime": entry.stamp.modified_at.0,
    });
    if let Some(items) = entry.items() {
        shape["Items"] = json!(items);
    }
    shape
}
