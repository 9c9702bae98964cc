//! Routes for an allocation's logs and other files, which come as Nomad's frames or as bare bytes.

use std::future::ready;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use drover_proto::v1::{
    FileEvent, FileInfo, ListFilesRequest, ReadFileRequest, StatFileRequest, StreamLogsRequest, read_file_request,
    stream_logs_request,
};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use http::HeaderValue;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::call::{Call, JSON};
use super::params::Params;
use crate::error::{Error, Result};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// Never a type that a browser would run: tasks write these files.
const TEXT: HeaderValue = HeaderValue::from_static("text/plain");

pub async fn logs(call: Call) -> Result<Response> {
    use stream_logs_request::Start;
    let (params, kind) = (&call.params, call.params.text("type"));
    if !matches!(kind, "stdout" | "stderr") {
        return Err(Error::invalid(format!("type must be stdout or stderr, not {kind:?}")));
    }
    let plain = params.is_set("plain")?;
    let request = StreamLogsRequest {
        allocation_id: call.id.clone(),
        task: params.text("task").to_owned(),
        stderr: kind == "stderr",
        follow: params.is_set("follow")?,
        start: Some(origin(params, Start::SkipBytes, Start::TailBytes)?),
    };
    let (task, log) = call.gateway.logs(request).await?;
    if plain {
        return Ok(bare(log.map_ok(|part| part.data).boxed()));
    }
    let stem = format!("alloc/logs/{task}.{kind}");
    let frames = log.try_filter_map(move |part| {
        let position = part.position.unwrap_or_default();
        ready(Ok(frame(&format!("{stem}.{}", position.file), position.offset, &part.data, FileEvent::Unspecified)))
    });
    Ok(framed(frames.boxed()))
}

pub async fn list(call: Call) -> Result<Response> {
    let request = ListFilesRequest { allocation_id: call.id.clone(), path: call.params.text("path").to_owned() };
    let parts: Vec<_> = call.gateway.list_files(request).await?.try_collect().await?;
    call.json(&Vec::from_iter(parts.iter().flat_map(|part| &part.files).map(file_info)))
}

pub async fn stat(call: Call) -> Result<Response> {
    let request = StatFileRequest { allocation_id: call.id.clone(), path: call.params.text("path").to_owned() };
    let file = call.gateway.stat_file(request).await?.file;
    call.json(&file.as_ref().map(file_info))
}

pub async fn read(call: Call) -> Result<Response> {
    let limit_bytes = if call.params.text("limit") == "-1" { 0 } else { call.params.number("limit")? };
    let contents = call.gateway.read_file(ReadFileRequest { limit_bytes, ..read_request(&call)? }).await?;
    Ok(bare(contents.map_ok(|part| part.data).boxed()))
}

pub async fn stream(call: Call) -> Result<Response> {
    let request = ReadFileRequest { follow: call.params.flag("follow")?.unwrap_or(true), ..read_request(&call)? };
    let path = request.path.clone();
    let contents = call.gateway.read_file(request).await?;
    let frames = contents.try_filter_map(move |part| ready(Ok(frame(&path, part.offset, &part.data, part.event()))));
    Ok(framed(frames.boxed()))
}

pub async fn collect_of_alloc(call: Call) -> Result<Response> {
    call.gateway.collect_files_of_alloc(call.id.clone()).await?;
    call.json(&json!({}))
}

pub async fn collect_of_node(call: Call) -> Result<Response> {
    call.gateway.collect_files_of_node(call.params.text("node_id")).await?;
    call.json(&json!({}))
}

fn read_request(call: &Call) -> Result<ReadFileRequest> {
    use read_file_request::Start;
    let (path, start) = (call.params.text("path"), origin(&call.params, Start::SkipBytes, Start::TailBytes)?);
    Ok(ReadFileRequest { allocation_id: call.id.clone(), path: path.into(), start: Some(start), ..Default::default() })
}

fn origin<T>(params: &Params, after_start: fn(u64) -> T, before_end: fn(u64) -> T) -> Result<T> {
    match params.text("origin") {
        "" | "start" => params.number("offset").map(after_start),
        "end" => params.number("offset").map(before_end),
        other => Err(Error::invalid(format!("origin must be start or end, not {other:?}"))),
    }
}

fn file_info(file: &FileInfo) -> Value {
    json!({
        "Name": file.name,
        "IsDir": file.directory,
        "Size": file.size,
        "FileMode": file.mode,
        "ModTime": file.modify_time.map(|time| time.to_string()),
        "ContentType": "",
    })
}

fn frame(file: &str, offset: u64, data: &[u8], event: FileEvent) -> Option<Value> {
    Some(match event {
        FileEvent::Unspecified if data.is_empty() => return None,
        FileEvent::Unspecified => json!({ "Data": BASE64_STANDARD.encode(data), "File": file, "Offset": offset }),
        FileEvent::Truncated => json!({ "File": file, "FileEvent": "file truncated" }),
        FileEvent::Deleted => json!({ "File": file, "FileEvent": "file deleted", "Offset": offset }),
    })
}

fn framed(frames: BoxStream<'static, Result<Value>>) -> Response {
    with_heartbeats(frames.map_ok(|frame| frame.to_string().into()).boxed(), HEARTBEAT, b"{}")
}

/// A stream of JSON, which says `beat` whenever it has been silent for a `pause`. Each value ends as `beat` does, and
/// after a text that does not, the rest of its value comes first.
pub fn with_heartbeats(texts: BoxStream<'static, Result<Bytes>>, pause: Duration, beat: &'static [u8]) -> Response {
    let texts = stream::unfold((texts, pause), move |(mut texts, patience)| async move {
        let text = timeout(patience, texts.next()).await.unwrap_or(Some(Ok(Bytes::from_static(beat))))?;
        let is_whole = text.as_ref().is_ok_and(|text| text.last() == beat.last());
        Some((text, (texts, if is_whole { pause } else { Duration::MAX })))
    });
    respond(JSON, Body::from_stream(texts))
}

fn bare(data: BoxStream<'static, Result<Bytes>>) -> Response {
    respond(TEXT, Body::from_stream(data))
}

fn respond(kind: HeaderValue, body: Body) -> Response {
    ([(CONTENT_TYPE, kind), (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"))], body).into_response()
}
