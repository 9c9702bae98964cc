//! The web UI. Its pages are files in the binary, and they do everything through the public gRPC API.

mod assets;
mod bridge;

use axum::Router;
use axum::response::Redirect;
use axum::routing::{get, post};

/// `api` must have its guards on: the UI's calls pass through it as anyone's do, and its files need no token.
pub fn add(api: Router) -> Router {
    let bridge = post(bridge::call).with_state(api.clone());
    api.route("/", get(async || Redirect::temporary("/ui")))
        .route("/ui", get(assets::page))
        .route("/ui/", get(assets::page))
        .route("/ui/{*page}", get(assets::page))
        .route("/ui/static/{*name}", get(assets::file))
        .route("/ui/api/{service}/{method}", bridge)
}
