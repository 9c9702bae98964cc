//! Lets a browser, which can't speak gRPC, call `drover.v1` in protobuf's JSON.
//!
//! An answer is one JSON value. A stream has a line for each message, and ends with a line that has `error` if it fails.

use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use bytes::{Buf, BufMut, Bytes};
use drover_serve::RouteLabel;
use futures_util::StreamExt;
use http::HeaderMap;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::uri::PathAndQuery;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor, SerializeOptions};
use tokio::sync::Semaphore;
use tonic::Status;
use tonic::client::Grpc;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::MetadataMap;

use crate::body::read_body;
use crate::error::{Error, Kind, Result};
use crate::ops::off_the_runtime;

/// It is parsed before any token has been looked at.
const MAX_BODY_BYTES: usize = 1 << 20;
/// For the same reason, few bodies above this size are taken at once. Only a pasted job or a variable is so large.
const SMALL_BODY_BYTES: u64 = 16 << 10;
static LARGE_BODIES: Semaphore = Semaphore::const_new(8);
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const PASSED_ON: [&str; 3] = ["authorization", "drover-region", "host"];
/// No form can send this type, and no script of another site may without the gateway's leave, which it never gives.
const JSON: &str = "application/json";

static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(drover_proto::DESCRIPTORS).expect("the build made valid descriptors"));

pub async fn call(
    State(api): State<Router>,
    Path((service, name)): Path<(String, String)>,
    request: Request,
) -> Response {
    let headers = [(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, Extension(RouteLabel("/ui/api")), answer(api, &service, &name, request).await).into_response()
}

async fn answer(api: Router, service: &str, name: &str, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let is_large = body.size_hint().upper().is_none_or(|most| most > SMALL_BODY_BYTES);
    let busy = |_| Kind::Busy.because("too many large requests are open; try again later");
    let place = is_large.then(|| LARGE_BODIES.try_acquire()).transpose().map_err(busy)?;
    let json = read_body(body, MAX_BODY_BYTES, BODY_TIMEOUT).await?;
    if head.headers.get(CONTENT_TYPE).is_none_or(|kind| kind != JSON) {
        return Err(Error::invalid(format!("the content type must be {JSON}")));
    }
    let method = find(service, name).ok_or_else(|| Error::not_found(format_args!("call {service}/{name}")))?;
    let path = PathAndQuery::try_from(format!("/drover.v1.{service}/{name}")).map_err(Error::internal)?;
    let (input, output) = (method.input(), method.output());
    let message = off_the_runtime(Box::new(move || (from_json(input, &json), place).0)).await??;
    let passed = head.headers.iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str()));
    let metadata = MetadataMap::from_headers(HeaderMap::from_iter(passed.map(|(k, v)| (k.clone(), v.clone()))));
    let request = tonic::Request::from_parts(metadata, head.extensions, message);

    let mut api = Grpc::new(api).max_decoding_message_size(usize::MAX);
    if !method.is_server_streaming() {
        let answer = api.unary(request, path, Verbatim).await?.into_inner();
        return Ok(([(CONTENT_TYPE, JSON)], to_json(output, answer).await?).into_response());
    }
    let messages = api.server_streaming(request, path, Verbatim).await?.into_inner();
    let lines = messages.then(move |message| line(output.clone(), message));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

fn find(service: &str, name: &str) -> Option<MethodDescriptor> {
    let service = API.get_service_by_name(&format!("drover.v1.{service}"))?;
    service.methods().find(|method| method.name() == name && !method.is_client_streaming())
}

fn from_json(kind: MessageDescriptor, json: &[u8]) -> Result<Bytes> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    let message = DynamicMessage::deserialize(kind, &mut reader).and_then(|message| reader.end().map(|()| message));
    Ok(message
        .map_err(|error| Error::invalid(format!("the body is not the call's request: {error}")))?
        .encode_to_vec()
        .into())
}

async fn to_json(kind: MessageDescriptor, message: Bytes) -> Result<Vec<u8>> {
    let convert = move || -> Result<Vec<u8>> {
        let options = SerializeOptions::new().skip_default_fields(false).stringify_64_bit_integers(false);
        let mut writer = serde_json::Serializer::new(Vec::new());
        let message = DynamicMessage::decode(kind, message).map_err(Error::internal)?;
        message.serialize_with_options(&mut writer, &options).map_err(Error::internal)?;
        Ok(writer.into_inner())
    };
    off_the_runtime(Box::new(convert)).await?
}

async fn line(kind: MessageDescriptor, message: Result<Bytes, Status>) -> Result<Vec<u8>, Infallible> {
    let json = async { to_json(kind, message?).await }.await;
    let mut line = json.unwrap_or_else(|Error { kind, message }| {
        serde_json::json!({ "error": { "status": kind.http().as_u16(), "message": message } }).to_string().into()
    });
    line.push(b'\n');
    Ok(line)
}

/// Leaves messages as their bytes, so that they can be translated away from the runtime.
struct Verbatim;

impl Codec for Verbatim {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Verbatim {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put(message);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining())))
    }
}
