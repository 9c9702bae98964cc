//! Probes against servers on loopback.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use axum::routing::{any, post};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tonic_health::ServingStatus;

use super::*;

/// Speaks HTTP and gRPC. With `secure`, it does so under a certificate that nobody trusts.
async fn serve(secure: bool) -> Target {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_service_status("tired", ServingStatus::NotServing).await;
    let strict = async |headers: HeaderMap, body: String| {
        let is_right = headers["host"] == "web.example" && headers.get_all("x-key").iter().count() == 2 && body == "hi";
        if is_right { StatusCode::OK } else { StatusCode::BAD_REQUEST }
    };
    let router = Router::new()
        .route("/code/{code}", any(async |Path(code): Path<u16>| StatusCode::from_u16(code).unwrap()))
        .route("/moved", any(async || Redirect::to("code/503")))
        .route("/away", any(async || Redirect::to("https://elsewhere.invalid/")))
        .route("/loop", any(async || Redirect::to("/loop")))
        .route("/hang", any(std::future::pending::<()>))
        .route("/strict", post(strict))
        .route_service("/grpc.health.v1.Health/Check", health);
    let made = rcgen::generate_simple_self_signed(["web.example".to_owned()]).unwrap();
    let config =
        rustls::ServerConfig::builder_with_provider(crate::web::crypto()).with_safe_default_protocol_versions();
    let config =
        config.unwrap().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], made.signing_key.into());
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (service, acceptor) = (TowerToHyperService::new(router.clone()), acceptor.clone());
            tokio::spawn(async move {
                let stream =
                    if secure { Either::Left(acceptor.accept(stream).await.ok()?) } else { Either::Right(stream) };
                auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await.ok()
            });
        }
    });
    Target { host: "127.0.0.1".into(), port }
}

fn get(target: &Target, path: &str) -> Http {
    let (target, method, path, shown_path) = (target.clone(), "GET".into(), path.into(), path.into());
    Http { target, tls: None, method, path, shown_path, headers: BTreeMap::new(), body: String::new() }
}

async fn look(probe: Probe) -> String {
    let Reading { status, finding, .. } = probe.run(None, Span::seconds(60)).await;
    format!("{status}: {finding}")
}

async fn fetch(http: Http) -> String {
    look(Probe::Http(Box::new(http))).await
}

#[tokio::test]
async fn an_http_check_judges_the_last_answer_of_its_own_server() {
    let server = serve(false).await;
    for (path, wanted) in [
        ("/code/204?a b", "passing: GET /code/204?a b answered 204"),
        ("/code/429", "warning: GET /code/429 answered 429"),
        ("/code/404", "critical: GET /code/404 answered 404"),
        ("/moved", "critical: GET /moved answered 503"),
        ("/away", "passing: GET /away answered 303"),
        ("/loop", "critical: GET /loop failed: more than 10 redirects"),
    ] {
        assert_eq!(fetch(get(&server, path)).await, wanted);
    }
    let hung = Probe::Http(Box::new(get(&server, "/hang"))).run(None, Span::millis(10)).await;
    assert_eq!((hung.status, &*hung.finding), (CheckStatus::Critical, "GET /hang took more than 10ms"));
}

#[tokio::test]
async fn an_http_check_sends_its_method_headers_and_body_and_shows_no_filled_in_text() {
    let headers = [("Host".into(), vec!["web.example".into()]), ("X-Key".into(), vec!["a".into(), "b".into()])].into();
    let (method, body, shown_path) = ("POST".into(), "hi".into(), "/strict?key=${KEY}".into());
    let mut check = Http { method, headers, body, shown_path, ..get(&serve(false).await, "/strict?key=secret") };
    assert_eq!(fetch(check.clone()).await, "passing: POST /strict?key=${KEY} answered 200");
    check.headers.insert("X-Key".into(), vec!["a\r\nX-Key: b".into()]);
    assert_eq!(fetch(check).await, "critical: POST /strict?key=${KEY} failed: failed to parse header value");
}

#[tokio::test]
async fn a_certificate_is_verified_unless_the_check_says_not_to() {
    let server = serve(true).await;
    let tls = |verify| Some(Tls { server_name: Some("web.example".into()), verify });
    assert_eq!(
        fetch(Http { tls: tls(false), ..get(&server, "/code/200") }).await,
        "passing: GET /code/200 answered 200"
    );
    let refused = fetch(Http { tls: tls(true), ..get(&server, "/code/200") }).await;
    assert!(refused.starts_with("critical") && refused.contains("certificate"), "{refused}");
    let grpc = Probe::Grpc { target: server.clone(), tls: tls(false), service: String::new() };
    assert_eq!(look(grpc).await, format!("passing: gRPC health at {server} answered SERVING"));
}

#[tokio::test]
async fn a_grpc_check_asks_about_its_service() {
    let server = serve(false).await;
    for (service, status, answer) in [
        ("", "passing", "SERVING"),
        ("tired", "critical", "NOT_SERVING"),
        ("other", "critical", "with the error NotFound"),
    ] {
        let probe = Probe::Grpc { target: server.clone(), tls: None, service: service.into() };
        assert_eq!(look(probe).await, format!("{status}: gRPC health at {server} answered {answer}"));
    }
}

#[tokio::test]
async fn a_tcp_check_needs_a_listener() {
    let server = serve(false).await;
    assert_eq!(look(Probe::Tcp(server.clone())).await, format!("passing: connecting to {server} succeeded"));
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let deaf = Target { port: deaf.local_addr().unwrap().port(), ..server };
    assert_eq!(
        look(Probe::Tcp(deaf.clone())).await,
        format!("critical: connecting to {deaf} failed: Connection refused")
    );
}
