//! gRPC reflection. Its tables take megabytes and most processes are never asked, so they are made on the first call.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::Request;
use tonic::service::Routes;
use tonic_reflection::pb::{v1, v1alpha};
use tonic_reflection::server::Builder;
use tower::{ServiceExt, service_fn};

/// `listed` are the full names of the services to show, beside health and reflection itself.
pub fn add(router: Router, listed: Vec<&'static str>) -> Router {
    let services = Arc::new(LazyLock::new(move || describe(&listed).expect("the build wrote valid descriptors")));
    let answer = service_fn(move |request: Request| Router::clone(&services).oneshot(request));
    let names = [v1::server_reflection_server::SERVICE_NAME, v1alpha::server_reflection_server::SERVICE_NAME];
    let route = |router: Router, name| router.route_service(&format!("/{name}/{{method}}"), answer.clone());
    Routes::from(names.into_iter().fold(router, route)).prepare().into_axum_router()
}

fn describe(listed: &[&str]) -> anyhow::Result<Router> {
    let everywhere = [tonic_health::pb::health_server::SERVICE_NAME, v1::server_reflection_server::SERVICE_NAME];
    let builder = || {
        (listed.iter().chain(&everywhere))
            .fold(Builder::configure(), |builder, &name| builder.with_service_name(name))
            .register_encoded_file_descriptor_set(drover_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(Routes::new(builder().build_v1()?).add_service(builder().build_v1alpha()?).into_axum_router())
}
