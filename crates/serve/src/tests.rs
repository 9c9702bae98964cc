//! The listener and its layers, over real connections.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::body::Body;
use axum::routing::{any, get};
use axum::{Extension, Router};
use clap::Parser;
use drover_model::Role;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;
use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_request::MessageRequest};

use crate::*;

#[derive(Parser)]
struct Program {
    #[command(flatten)]
    common: Common,
}

fn bind(flags: &[&str]) -> anyhow::Result<Service> {
    Service::bind(&Program::parse_from(["test"].iter().chain(flags)).common, 0)
}

struct Server {
    address: SocketAddr,
    shutdown: CancellationToken,
    served: JoinHandle<anyhow::Result<()>>,
}

impl Server {
    fn start(flags: &[&str]) -> Self {
        let passed_on = async || {
            let outgoing = call(Role::Gateway, ());
            let id = outgoing.metadata().get(REQUEST_ID_HEADER).unwrap().to_str().unwrap().to_owned();
            (Extension(RouteLabel("/id")), id)
        };
        let endless = async || Body::from_stream(futures_util::stream::pending::<Result<Vec<u8>, Infallible>>());
        let router = Router::new()
            .route("/id", get(passed_on))
            .route("/endless", get(endless))
            .route("/stuck", any(std::future::pending::<()>));
        let mut service = bind(flags).unwrap();
        service.listed = vec!["drover.internal.v1.StateService"];
        Self {
            address: service.address,
            shutdown: service.shutdown.clone(),
            served: tokio::spawn(service.serve(router)),
        }
    }

    async fn get(&self, path: &str, headers: &[(&str, &str)]) -> Response<Incoming> {
        let request = Request::get(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let client = Client::builder(TokioExecutor::new()).build_http();
        client.request(request.body(Body::empty()).unwrap()).await.unwrap()
    }
}

async fn text(response: Response<Incoming>) -> String {
    String::from_utf8(response.collect().await.unwrap().to_bytes().into()).unwrap()
}

const GRPC: (&str, &str) = ("content-type", "application/grpc");

#[tokio::test]
async fn a_request_id_is_made_or_kept_and_goes_on_to_the_next_service() {
    let server = Server::start(&[]);
    let made = server.get("/id", &[]).await;
    let id = made.headers()[REQUEST_ID_HEADER].to_str().unwrap().to_owned();
    assert_eq!(text(made).await, id);
    assert_eq!(text(server.get("/id", &[(REQUEST_ID_HEADER, &id)]).await).await, id);
    assert_eq!(server.get("/id", &[(REQUEST_ID_HEADER, "mine")]).await.status(), StatusCode::BAD_REQUEST);
}

#[tokio::test]
async fn a_callers_deadline_is_kept() {
    let server = Server::start(&[]);
    for (timeout, code) in [("1m", "4"), ("1000u", "4"), ("soon", "3"), ("", "3")] {
        let response = server.get("/stuck", &[GRPC, ("grpc-timeout", timeout)]).await;
        assert_eq!(response.headers()["grpc-status"], code, "{timeout}");
    }
}

#[tokio::test]
async fn an_open_stream_counts_toward_the_limit_and_does_not_hold_up_shutdown() {
    let server = Server::start(&["--max-requests=1"]);
    let stream = server.get("/endless", &[]).await;
    assert_eq!(server.get("/id", &[]).await.status(), StatusCode::TOO_MANY_REQUESTS);
    assert_eq!(server.get("/id", &[GRPC]).await.headers()["grpc-status"], "8");
    assert!(text(server.get("/metrics", &[]).await).await.contains("drover_requests_refused_total 2"));

    server.shutdown.cancel();
    server.served.await.unwrap().unwrap();
    assert!(stream.collect().await.is_err(), "a stream that was cut must not look whole");
}

#[tokio::test]
async fn no_metric_label_is_of_a_callers_choosing() {
    let server = Server::start(&[]);
    for (path, headers) in
        [("/id", &[][..]), ("/chosen", &[]), ("/grpc.reflection.v1.ServerReflection/chosen", &[GRPC])]
    {
        server.get(path, headers).await;
    }
    let metrics = text(server.get("/metrics", &[]).await).await;
    assert!(metrics.contains(r#"drover_requests_total{code="200",route="/id"} 1"#), "{metrics}");
    assert!(!metrics.contains("chosen"), "{metrics}");
}

#[tokio::test]
async fn the_same_port_answers_grpc_health_and_reflection() {
    let server = Server::start(&[]);
    let channel = dial(&server.address.to_string(), Role::State).unwrap();
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.get_ref().status(), ServingStatus::Serving);

    let state = "drover.internal.v1.StateService";
    let asks = [MessageRequest::FileContainingSymbol(state.into()), MessageRequest::ListServices(String::new())];
    let asks = futures_util::stream::iter(
        asks.map(|ask| ServerReflectionRequest { host: String::new(), message_request: Some(ask) }),
    );
    let mut answers = ServerReflectionClient::new(channel).server_reflection_info(asks).await.unwrap().into_inner();
    assert!(answers.message().await.unwrap().is_some());
    let answer = answers.message().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::ListServicesResponse(list)) = answer else { panic!("{answer:?}") };
    let names = Vec::from_iter(list.service.into_iter().map(|service| service.name));
    assert_eq!(names, [state, "grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection"]);
}

#[test]
fn a_port_that_is_taken_or_beyond_loopback_is_refused() {
    let holder = bind(&[]).unwrap();
    let error = bind(&["--listen", &holder.address.to_string()]).err().unwrap().to_string();
    assert!(error.starts_with(&format!("can't listen on {}: Address already in use", holder.address)), "{error}");
    assert!(bind(&["--listen", "0.0.0.0:0"]).err().unwrap().to_string().contains("--allow-insecure"));
}
