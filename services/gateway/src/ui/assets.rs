//! The files of `ui/static`.

use axum::Extension;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use drover_serve::RouteLabel;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, StatusCode};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Error;

/// Nothing is loaded from elsewhere, no other page may frame these, and the browser itself refuses to make HTML of a string.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

struct Asset {
    name: &'static str,
    kind: &'static str,
    text: &'static str,
}

static ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// Every page is the same file, whose script goes by the address.
pub async fn page(headers: HeaderMap) -> Response {
    serve("index.html", &headers)
}

pub async fn file(Path(name): Path<String>, headers: HeaderMap) -> Response {
    serve(&name, &headers)
}

fn serve(name: &str, request: &HeaderMap) -> Response {
    let Some(asset) = ASSETS.iter().find(|asset| asset.name == name) else {
        return Error::not_found(format_args!("file {name:?}")).into_response();
    };
    let tag = format!("\"{:x}\"", xxh3_64(asset.text.as_bytes()));
    let is_known = request.get(IF_NONE_MATCH).is_some_and(|known| known == tag.as_str());
    let (status, text) = if is_known { (StatusCode::NOT_MODIFIED, "") } else { (StatusCode::OK, asset.text) };
    let headers = [
        (CONTENT_TYPE, asset.kind),
        (ETAG, tag.as_str()),
        // So that a gateway that was upgraded never shows a mix of old and new files.
        (CACHE_CONTROL, "no-cache"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (status, headers, Extension(RouteLabel("/ui")), text).into_response()
}
