//! One request, and the ways of answering it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Request, WebSocketUpgrade};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use drover_model::access::Sight;
use drover_model::codec::Capped;
use drover_model::{Excerpt, Index, JobKey, Name, OperatorCommand, Query};
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue};
use serde::Serialize;
use serde_json::{Deserializer, Serializer};

use super::body::Fields;
use super::listing::Selection;
use super::params::Params;
use super::routes::Route;
use crate::body::{read_body, too_large};
use crate::error::{Error, Result};
use crate::ops::{self, Gateway, MAX_REQUEST_BYTES, Purpose, Stored};

/// For a body that holds no job. It is parsed on the runtime.
const MAX_SMALL_BODY_BYTES: usize = 256 << 10;
/// A listing can repeat a job for each of its records. This has room for all the allocations of the largest job.
const MAX_ANSWER_BYTES: usize = 512 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(300);

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");
const INDEX: HeaderName = HeaderName::from_static("x-nomad-index");
const KNOWN_LEADER: HeaderName = HeaderName::from_static("x-nomad-knownleader");
const LAST_CONTACT: HeaderName = HeaderName::from_static("x-nomad-lastcontact");

/// Boxed, so that what surrounds it is compiled once.
type Render = Box<dyn FnOnce(&Call, &Excerpt) -> Result<Response> + Send>;

pub struct Call {
    pub gateway: Arc<Gateway>,
    /// What stands in the path for `:id`.
    pub id: String,
    pub params: Params,
    pub selection: Selection,
    /// As the query gives it, or else the body. It may be empty.
    pub namespace: String,
    pub body: Bytes,
    /// If the request offers to become one.
    pub websocket: Option<WebSocketUpgrade>,
    /// A route that shows little of what it reads may widen this.
    pub sight: Sight,
    pretty: bool,
}

impl Call {
    pub async fn new(gateway: Arc<Gateway>, route: &Route, id: String, request: Request) -> Result<Self> {
        let (mut head, body) = request.into_parts();
        // Read before any refusal, so that the connection can be kept.
        let body = if (route.verb, route.pattern) == (super::routes::Verb::Put, "/v1/operator/snapshot") {
            gateway.require(&drover_model::access::Need::Management)?;
            read_body(body, drover_link::MAX_SNAPSHOT_BYTES, SNAPSHOT_TIMEOUT).await?
        } else {
            read_body(body, MAX_REQUEST_BYTES, BODY_TIMEOUT).await?
        };
        let params = Params::parse(head.uri.query().unwrap_or_default(), route)?;
        let (namespace, pretty) = (params.text("namespace").to_owned(), params.switch("pretty")?);
        let websocket = WebSocketUpgrade::from_request_parts(&mut head, &()).await.ok();
        let selection = Selection::new(&params)?;
        Ok(Self { gateway, id, params, selection, namespace, body, websocket, sight: Sight::USUAL, pretty })
    }

    pub fn job_key(&self) -> JobKey {
        JobKey::new(ops::namespace(&self.namespace), &self.id)
    }

    pub fn prefix(&self) -> Name {
        self.params.text("prefix").into()
    }

    pub fn purpose(&self) -> Result<Purpose> {
        Ok(Purpose::Read { stale: self.params.switch("stale")? })
    }

    /// The body, less what [`Call::take_envelope`] takes.
    pub fn fields(&mut self) -> Result<Fields> {
        if self.body.len() > MAX_SMALL_BODY_BYTES {
            return Err(too_large(MAX_SMALL_BODY_BYTES));
        }
        let mut fields = Fields::parse(&self.body)?;
        self.take_envelope(&mut fields)?;
        Ok(fields)
    }

    /// Takes the fields that Nomad's clients add to any body.
    pub fn take_envelope(&mut self, fields: &mut Fields) -> Result<()> {
        self.gateway.check_region(&fields.take_or_default::<String>("Region")?)?;
        let namespace = fields.take_or_default("Namespace")?;
        if self.namespace.is_empty() {
            self.namespace = namespace;
        }
        fields.discard(&["SecretID", "AuthToken", "Headers"]);
        Ok(())
    }

    pub async fn order(&self, command: OperatorCommand) -> Result<Stored> {
        self.gateway.order(ops::current_request(), command).await
    }

    /// Answers a command with nothing but the index at which it was stored.
    pub async fn done(&self, command: OperatorCommand) -> Result<Response> {
        Ok(with_index(().into_response(), self.order(command).await?.index))
    }

    /// The name, description and meta in the body for a namespace or a node pool.
    pub fn described(&mut self) -> Result<(Name, String, BTreeMap<String, String>)> {
        let mut fields = self.fields()?;
        let name = if self.id.is_empty() { fields.require("Name")? } else { self.id.clone() };
        fields.confirm("Name", &[&name])?;
        let (description, meta) = (fields.take_or_default("Description")?, fields.take_or_default("Meta")?);
        // Clients send back what they read.
        fields.discard(&["CreateIndex", "ModifyIndex", "Hash"]);
        fields.finish()?;
        Ok((name.into(), description, meta))
    }

    /// The index of a check-and-set.
    pub fn expected(&self) -> Result<Option<Index>> {
        self.params.optional("cas").map(|_| self.params.number("cas").map(Index)).transpose()
    }

    /// Answers a query, after the wait that the parameters ask for. A caller can wait on a 404 too.
    pub fn answer(
        self,
        query: Query,
        render: impl FnOnce(&Call, &Excerpt) -> Result<Response> + Send + 'static,
    ) -> impl Future<Output = Result<Response>> {
        self.read_and_render(query, Box::new(render))
    }

    async fn read_and_render(self, query: Query, render: Render) -> Result<Response> {
        let excerpt = self.gateway.read_with(self.sight, query, self.params.read_options()?).await?;
        let (index, is_filtered) = (excerpt.index, self.selection.filter.is_some());
        let render = move |excerpt: &Excerpt| render(&self, excerpt);
        let answer = if is_filtered {
            ops::translate_filtered(excerpt, render).await
        } else {
            ops::translate(excerpt, render).await
        };
        Ok(as_read(answer.into_response(), index))
    }

    pub fn json(&self, value: &impl Serialize) -> Result<Response> {
        let mut json = Capped::new(Vec::with_capacity(1024), MAX_ANSWER_BYTES);
        serde_json::to_writer(&mut json, value).map_err(unwritten)?;
        self.respond(json.inner)
    }

    /// The answer to a change that was stored at `index`.
    pub fn stored(&self, index: Index, value: &impl Serialize) -> Result<Response> {
        self.json(value).map(|response| with_index(response, index))
    }

    /// Kept apart from [`Call::json`], so that it is compiled once.
    fn respond(&self, mut json: Vec<u8>) -> Result<Response> {
        if self.pretty {
            let mut pretty = Capped::new(Vec::new(), MAX_ANSWER_BYTES);
            let (from, to) = (&mut Deserializer::from_slice(&json), &mut Serializer::pretty(&mut pretty));
            // What was just written can be read, so this can only run out of room.
            serde_transcode::transcode(from, to).map_err(|_| answer_too_large())?;
            json = pretty.inner;
            json.push(b'\n');
        }
        Ok(([(CONTENT_TYPE, JSON)], json).into_response())
    }
}

fn unwritten(error: serde_json::Error) -> Error {
    if error.is_io() { answer_too_large() } else { Error::internal(error) }
}

fn answer_too_large() -> Error {
    let limit = MAX_ANSWER_BYTES >> 20;
    Error::invalid(format!("the answer would be larger than the limit of {limit} MiB: ask for pages, with per_page"))
}

pub fn with_index(mut response: Response, index: Index) -> Response {
    response.headers_mut().insert(INDEX, index.0.into());
    response
}

/// With the headers of a read that has not changed since `index`.
pub fn as_read(mut response: Response, index: Index) -> Response {
    let headers = response.headers_mut();
    headers.insert(KNOWN_LEADER, HeaderValue::from_static("true"));
    headers.insert(LAST_CONTACT, HeaderValue::from_static("0"));
    with_index(response, index)
}
