//! The layer that sends a request to its region, whichever API it speaks. It comes before the token is looked at.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use drover_model::{Region, Role};
use drover_serve::{REQUEST_ID_HEADER, RouteLabel};
use http::header::{CONNECTION, EXPECT, HOST, ORIGIN, UPGRADE};
use http::{HeaderValue, Method, Version};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tonic::Status;
use tower::ServiceExt;

use crate::access::denied;
use crate::error::{Error, Kind, Result};
use crate::ops::{Gateway, current_request};

/// For either API. Nomad's also has the `region` parameter, which goes over it.
const REGION_HEADER: &str = "drover-region";
/// On a request that a gateway has passed on, which is never passed on again. It says whether that one has ACLs.
const FORWARDED_HEADER: &str = "drover-forwarded";
const WITH_ACLS: &str = "acl";
/// Clients say this when they were told nothing, so it names a region only if there is one of that name.
const DEFAULT_REGION: &str = "global";
const UPGRADE_TIMEOUT: Duration = Duration::from_secs(30);

tokio::task_local! {
    static CLAIMED: Cell<Option<String>>;
}

/// Says that the body of the request being served has turned out to be for `region`. The operation must then do nothing.
pub fn claim(region: &str) {
    // A request that named its region itself is not listening.
    let _ = CLAIMED.try_with(|claimed| claimed.set(Some(region.to_owned())));
}

pub async fn forward(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    if !path.starts_with("/v1/") && !path.starts_with("/drover.v1.") {
        return next.run(request).await;
    }
    let is_grpc = crate::error::is_grpc(request.headers());
    route(&gateway, request, next).await.unwrap_or_else(|error| error.respond(is_grpc))
}

async fn route(gateway: &Gateway, request: Request, next: Next) -> Result<Response> {
    let (own, named) = (&gateway.region, named_region(&request));
    if let Some(sender) = request.headers().get(FORWARDED_HEADER) {
        let meant = request.headers().get(REGION_HEADER);
        if meant.is_none_or(|meant| meant != own.as_str()) {
            return Err(Kind::Unavailable.because(format!("the request was forwarded to region {own:?} by mistake")));
        }
        // Otherwise anyone who can reach that gateway could do anything here.
        if sender == WITH_ACLS && gateway.bearers.is_none() {
            return Err(denied(format_args!("region {own:?} has no ACLs, and the region that forwarded this has")));
        }
        return Ok(next.run(request).await);
    }
    match named {
        Some(name) if name == *own => return Ok(next.run(request).await),
        Some(name) => match gateway.find_region(&name).await? {
            Some(region) => return send(gateway, &region, request).await,
            None if name == DEFAULT_REGION => {}
            None => return Err(unknown(gateway, &name)),
        },
        None => {}
    }
    if may_name_region_in_body(&request) {
        serve_unless_claimed(gateway, request, next).await
    } else {
        Ok(next.run(request).await)
    }
}

fn named_region(request: &Request) -> Option<String> {
    let mut params = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let param = params.find(|(name, _)| name == "region").map(|(_, value)| value);
    let header = request.headers().get(REGION_HEADER).map(|value| String::from_utf8_lossy(value.as_bytes()));
    param.into_iter().chain(header).find(|name| !name.is_empty()).map(String::from)
}

/// The operations behind these put a limit on the body, and so on the copy that is kept of it.
fn may_name_region_in_body(request: &Request) -> bool {
    let path = request.uri().path();
    let is_nomads = path.starts_with("/v1/") && !path.starts_with("/v1/operator/snapshot");
    [Method::PUT, Method::POST].contains(request.method()) && (is_nomads || path.starts_with("/drover.v1.JobService/"))
}

/// A job's own region is known only once the job has been read, which takes too much work to do twice or for a stranger.
async fn serve_unless_claimed(gateway: &Gateway, request: Request, next: Next) -> Result<Response> {
    let (head, body) = request.into_parts();
    let pieces = Arc::new(Mutex::new(Vec::<Bytes>::new()));
    let copy = pieces.clone();
    // This keeps the length that the body claims, so that one which is too large is refused before it arrives.
    let body = Body::new(body.inspect_frame(move |frame| copy.lock().extend(frame.data_ref().cloned())));
    let serving = next.run(Request::from_parts(head.clone(), body));
    let (response, claimed) = CLAIMED.scope(Cell::new(None), async { (serving.await, CLAIMED.with(Cell::take)) }).await;
    let Some(name) = claimed else { return Ok(response) };
    let region = gateway.find_region(&name).await?.ok_or_else(|| unknown(gateway, &name))?;
    let body = Body::from(pieces.lock().concat());
    send(gateway, &region, Request::from_parts(head, body)).await
}

fn unknown(gateway: &Gateway, name: &str) -> Error {
    Error::invalid(format!("can't forward to region {name:?}, which region {:?} has not joined", gateway.region))
}

async fn send(gateway: &Gateway, region: &Region, mut request: Request) -> Result<Response> {
    let silent = |why: String| Kind::Unavailable.because(format!("region {:?} does not answer: {why}", region.name));
    let text = |text: &str| HeaderValue::from_str(text).map_err(Error::internal);
    let way = gateway.ways.choose(region).await.map_err(silent)?;

    let is_upgrade = request.headers().contains_key(UPGRADE);
    let headers = request.headers_mut();
    headers.insert(REGION_HEADER, text(&region.name)?);
    headers.insert(FORWARDED_HEADER, text(if gateway.bearers.is_some() { WITH_ACLS } else { "open" })?);
    headers.insert(REQUEST_ID_HEADER, text(&current_request().to_string())?);
    // These were about this gateway, which has judged them.
    for name in [HOST, ORIGIN, EXPECT] {
        headers.remove(name);
    }
    let answer = async {
        if is_upgrade {
            request.headers_mut().insert(HOST, HeaderValue::from_static("gateway"));
            let passing = drover_serve::pass_upgrade(&way.address, Role::Gateway, &region.name, request);
            let passed = tokio::time::timeout(UPGRADE_TIMEOUT, passing).await;
            return passed.map_err(|_| "no answer in time".to_owned())?.map_err(|error| format!("{error:#}"));
        }
        request.headers_mut().remove(CONNECTION);
        *request.version_mut() = Version::HTTP_2;
        let answer = way.channel.clone().oneshot(request.map(tonic::body::Body::new)).await;
        answer.map(|it| it.map(Body::new)).map_err(|error| drover_link::cause(&Status::from_error(error.into())))
    };
    let answer = tokio::select! {
        answer = answer => answer,
        why = way.found_silent() => Err(why),
    };
    let mut response: Response = answer.inspect_err(|_| gateway.ways.doubt(region)).map_err(silent)?;
    *response.version_mut() = Version::HTTP_11;
    response.extensions_mut().insert(RouteLabel("forwarded"));
    Ok(response)
}
