//! A task's log, as Nomad's frames or as bare bytes.

use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use drover_proto::internal::LogChunk;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::HeaderValue;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use serde_json::json;
use tokio::time::timeout;

use super::call::{Call, JSON};
use crate::error::{Error, Result};
use crate::ops::LogRequest;

const HEARTBEAT: Duration = Duration::from_secs(1);

pub async fn stream(call: Call) -> Result<Response> {
    let plain = call.params.is_set("plain")?;
    let request = request(&call)?;
    let mut chunks = call.gateway.logs(request).await?.fuse();
    // A node that has no such log says so at once, and that should be a status rather than a broken body.
    let first = timeout(HEARTBEAT, chunks.try_next()).await.unwrap_or(Ok(None))?;
    let chunks = stream::iter(first.map(Ok)).chain(chunks);

    let (kind, body) = if plain {
        (HeaderValue::from_static("text/plain"), Body::from_stream(chunks.map_ok(|chunk| chunk.data)))
    } else {
        let frames = stream::unfold(chunks, async |mut chunks| match timeout(HEARTBEAT, chunks.next()).await {
            Ok(chunk) => Some((chunk?.map(frame), chunks)),
            Err(_) => Some((Ok(Bytes::from_static(b"{}")), chunks)),
        });
        (JSON, Body::from_stream(frames))
    };
    Ok(([(CONTENT_TYPE, kind), (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"))], body).into_response())
}

fn request(call: &Call) -> Result<LogRequest> {
    let params = &call.params;
    let stderr = match params.text("type") {
        "stdout" => false,
        "stderr" => true,
        other => return Err(Error::invalid(format!("type must be stdout or stderr, not {other:?}"))),
    };
    let from_end = match params.text("origin") {
        "" | "start" => false,
        "end" => true,
        other => return Err(Error::invalid(format!("origin must be start or end, not {other:?}"))),
    };
    let (follow, offset) = (params.is_set("follow")?, params.number("offset")?);
    Ok(LogRequest { alloc: call.id.clone(), task: params.text("task").to_owned(), stderr, follow, offset, from_end })
}

fn frame(chunk: LogChunk) -> Bytes {
    json!({ "Data": BASE64_STANDARD.encode(&chunk.data), "File": chunk.file, "Offset": chunk.offset })
        .to_string()
        .into()
}
