//! `VariableService`.

use drover_model::{Index, Items, OperatorCommand, Query, VariableEntry, VariableKey};
use drover_proto::v1::variable_service_server::VariableService;
use drover_proto::v1::*;
use tonic::{Request, Response};

use super::{Answer, Api, convert, paging};
use crate::ops::{self, variables};

#[tonic::async_trait]
impl VariableService for Api {
    async fn get_variable(&self, request: Request<GetVariableRequest>) -> Answer<GetVariableResponse> {
        let GetVariableRequest { namespace, path, stale } = request.into_inner();
        let key = variables::key(&namespace, &path)?;
        self.answer(Query::Variable { key: key.clone(), reader: None }, stale, move |excerpt| {
            Ok(GetVariableResponse { variable: Some(variable(variables::only(excerpt, &key)?)) })
        })
        .await
    }

    async fn list_variables(&self, request: Request<ListVariablesRequest>) -> Answer<ListVariablesResponse> {
        let ListVariablesRequest { namespace, prefix, page_size, page_token, stale } = request.into_inner();
        let after = match page_token.split_once('/') {
            None if !page_token.is_empty() => return Err(paging::bad_token().into()),
            parts => parts.map(|(namespace, path)| VariableKey::new(namespace, path)),
        };
        let query =
            Query::Variables { namespace: ops::namespace_or_all(&namespace), prefix: prefix.into(), reader: None };
        self.answer(query, stale, move |excerpt| {
            let found = excerpt.variables.iter().filter(|entry| Some(&entry.key) > after.as_ref()).map(variable);
            let (variables, next_page_token) =
                paging::page(found, page_size, |it| format!("{}/{}", it.namespace, it.path));
            Ok(ListVariablesResponse { variables, next_page_token })
        })
        .await
    }

    async fn put_variable(&self, request: Request<PutVariableRequest>) -> Answer<PutVariableResponse> {
        let PutVariableRequest { namespace, path, items, check_index, request_id } = request.into_inner();
        let key = variables::key(&namespace, &path)?;
        let put = variables::put(key.clone(), Items(items.into_iter().collect()), check_index.map(Index))?;
        let stamp = variables::stamp(&self.order(&request_id, put).await?)?;
        Ok(Response::new(PutVariableResponse {
            variable: Some(variable(&VariableEntry { key, stamp, contents: None })),
        }))
    }

    async fn delete_variable(&self, request: Request<DeleteVariableRequest>) -> Answer<DeleteVariableResponse> {
        let DeleteVariableRequest { namespace, path, check_index, request_id } = request.into_inner();
        let key = variables::key(&namespace, &path)?;
        let stored =
            self.order(&request_id, OperatorCommand::DeleteVariable { key, expect: check_index.map(Index) }).await?;
        Ok(Response::new(DeleteVariableResponse { index: stored.index.0 }))
    }
}

fn variable(entry: &VariableEntry) -> Variable {
    Variable {
        namespace: entry.key.namespace.to_string(),
        path: entry.key.path.to_string(),
        items: entry.items().map(|items| items.0.clone().into_iter().collect()).unwrap_or_default(),
        stamp: convert::stamp(entry.stamp),
    }
}
