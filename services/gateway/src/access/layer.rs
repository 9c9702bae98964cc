//! What happens around every request when ACLs are on, whichever API it speaks.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use drover_serve::Secret;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use hyper::body::Frame;
use tonic::Status;

use super::{Bearers, CALLER, Caller, denied};
use crate::error::{Error, Kind, Result, is_grpc};

/// What needs no token, and ignores one.
const OPEN: [&str; 6] = [
    "/v1/agent/health",
    "/v1/metrics",
    "/v1/regions",
    "/v1/status/leader",
    "/v1/status/peers",
    "/drover.v1.ClusterService/GetCluster",
];
/// These too, and they give one out.
pub const BOOTSTRAP: [&str; 2] = ["/v1/acl/bootstrap", "/drover.v1.AclService/BootstrapAcl"];
/// These go by the caller's certificate.
const INTERNAL: &str = "/drover.internal.";
/// The message and the trailers of a call that is no stream.
const FRAMES_OF_ONE_ANSWER: u8 = 2;

pub async fn authenticate(State(bearers): State<Arc<Bearers>>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    if OPEN.contains(&path) || BOOTSTRAP.contains(&path) || path.starts_with(INTERNAL) {
        return next.run(request).await;
    }
    let caller = match identify(bearers, request.headers()).await {
        Ok(caller) => Arc::new(caller),
        Err(error) => return error.respond(is_grpc(request.headers())),
    };
    let response = CALLER.scope(caller.clone(), next.run(request)).await;
    let (status, is_grpc) = (response.status(), is_grpc(response.headers()));
    if status.is_client_error() || status.is_server_error() {
        return response;
    }
    // A gRPC stream may make its first read only when its body is polled.
    if !is_grpc && !caller.was_checked.load(Ordering::Relaxed) {
        return unchecked().into_response();
    }
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    response.map(|body| Body::new(Escorted { body, caller, is_grpc, frames: 0, lapse: None }))
}

pub fn has_token(headers: &HeaderMap) -> bool {
    token(headers).is_some()
}

fn token(headers: &HeaderMap) -> Option<&[u8]> {
    let bearer = || {
        let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"bearer ").then_some(token)
    };
    headers.get("x-nomad-token").map(|value| value.as_bytes()).filter(|token| !token.is_empty()).or_else(bearer)
}

async fn identify(bearers: Arc<Bearers>, headers: &HeaderMap) -> Result<Caller> {
    let secret = token(headers).map(|token| String::from_utf8_lossy(token).parse::<Secret>()).transpose();
    let digest = secret.map_err(denied)?.map(Secret::digest);
    let standing = bearers.look_up(digest).await?;
    if digest.is_none() && standing.permissions.are_none() {
        return Err(denied("this cluster needs an ACL token, and none was given"));
    }
    Ok(Caller { bearers, digest, standing, was_checked: AtomicBool::new(false) })
}

fn unchecked() -> Error {
    tracing::error!("an answer was withheld, because its operation checked no permission");
    Kind::Internal.because("this operation checks no permission, which is a bug")
}

/// A body that is made as the caller, and that ends when the caller's token does.
struct Escorted {
    body: Body,
    caller: Arc<Caller>,
    is_grpc: bool,
    frames: u8,
    /// Started only once the body has shown itself to be a stream.
    lapse: Option<BoxFuture<'static, Error>>,
}

impl Escorted {
    fn cut(&mut self, error: Error) -> Result<Frame<Bytes>, axum::Error> {
        (self.body, self.lapse) = (Body::empty(), Some(std::future::pending().boxed()));
        if !self.is_grpc {
            return Err(axum::Error::new(error));
        }
        let mut trailers = HeaderMap::new();
        Status::from(error).add_header(&mut trailers).map_err(axum::Error::new)?;
        Ok(Frame::trailers(trailers))
    }
}

impl HttpBody for Escorted {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let this = self.get_mut();
        if let Some(Poll::Ready(error)) = this.lapse.as_mut().map(|lapse| lapse.poll_unpin(context)) {
            return Poll::Ready(Some(this.cut(error)));
        }
        let polled = CALLER.sync_scope(this.caller.clone(), || Pin::new(&mut this.body).poll_frame(context));
        if let Poll::Ready(Some(Ok(frame))) = &polled
            && frame.is_data()
        {
            if !this.caller.was_checked.load(Ordering::Relaxed) {
                return Poll::Ready(Some(this.cut(unchecked())));
            }
            this.frames = this.frames.saturating_add(1);
        }
        if this.lapse.is_none() && (polled.is_pending() || this.frames >= FRAMES_OF_ONE_ANSWER) {
            this.lapse = Some(this.caller.clone().lapsed().boxed());
            context.waker().wake_by_ref();
        }
        polled
    }
}
