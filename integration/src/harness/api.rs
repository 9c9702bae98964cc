//! Calls to one port of a cluster, over HTTP or gRPC.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use drover_serve::tls::{self, Trust};
use futures_util::future::join_all;
use http::{HeaderMap, Request, Response, request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};

use super::wait::{PATIENCE, until_ok};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

#[derive(Clone)]
pub struct Api {
    url: String,
    /// With TLS: whom to trust, and the name that the server must prove.
    tls: Option<(Trust, String)>,
    token: Option<String>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

/// The string in a JSON value.
#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

impl Answer {
    /// The body of a success. An empty one is `null`.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        if self.body.is_empty() { Value::Null } else { serde_json::from_str(&self.body).unwrap() }
    }
}

impl Api {
    /// `address` is `host:port`.
    pub fn new(address: &str) -> Self {
        Self { url: format!("http://{address}"), tls: None, token: None }
    }

    /// Another port, reached in the same way.
    pub fn at(&self, address: &str) -> Self {
        Self { url: self.url.replace(self.address(), address), ..self.clone() }
    }

    #[must_use]
    pub fn trusting(self, ca: PathBuf) -> Self {
        let tls = Some((Trust { authorities: vec![ca], ..Trust::default() }, "localhost".to_owned()));
        Self { url: format!("https://{}", self.address()), tls, ..self }
    }

    /// The name that the server must prove.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.tls.as_mut().expect("TLS is on").1 = name.to_owned();
        self
    }

    /// A certificate and its key, for a server that asks.
    #[must_use]
    pub fn showing(mut self, own: (PathBuf, PathBuf)) -> Self {
        self.tls.as_mut().expect("TLS is on").0.own = Some(own);
        self
    }

    /// The token of HTTP requests and of [`Api::call_blank`].
    pub fn bearing(&self, token: Option<&str>) -> Self {
        Self { token: token.map(str::to_owned), ..self.clone() }
    }

    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    pub(super) fn with_token_header(&self, request: request::Builder) -> request::Builder {
        self.token.iter().fold(request, |request, token| request.header("x-nomad-token", token))
    }

    fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    async fn exchange(&self, mut request: Request<String>) -> anyhow::Result<Response<Incoming>> {
        let Some((trust, name)) = &self.tls else {
            return Ok(Client::builder(TokioExecutor::new()).build_http().request(request).await?);
        };
        let mut config = Arc::unwrap_or_clone(trust.config()?);
        config.alpn_protocols = vec![b"http/1.1".into()];
        let socket = TcpStream::connect(self.address()).await?;
        let socket = TlsConnector::from(Arc::new(config)).connect(name.clone().try_into()?, socket).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        request.headers_mut().insert("host", self.address().try_into()?);
        Ok(sender.send_request(request).await?)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// One request, on a connection of its own.
    pub fn try_send(&self, method: &str, path: &str, body: impl ToString) -> anyhow::Result<Answer> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = self.with_token_header(request).body(body.to_string())?;
        self.block_on(async {
            let (head, body) = self.exchange(request).await?.into_parts();
            let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
            Ok(Answer { status: head.status.as_u16(), headers: head.headers, body })
        })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl ToString) -> Answer {
        self.try_send(method, path, body).unwrap()
    }

    /// The lines of an answer that never ends, as they come.
    #[track_caller]
    pub fn lines<'a>(&'a self, path: &str) -> impl Iterator<Item = String> + use<'a> {
        let request = self.with_token_header(Request::get(format!("{}{path}", self.url)));
        let (head, mut body) = self.block_on(self.exchange(request.body(String::new()).unwrap())).unwrap().into_parts();
        assert_eq!(head.status, 200, "{path}");
        let mut unread = Vec::new();
        std::iter::from_fn(move || {
            loop {
                if let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
                    return String::from_utf8(unread.drain(..=end).collect()).ok();
                }
                unread.extend(self.block_on(body.frame())?.ok()?.into_data().ok()?);
            }
        })
    }

    /// `None` if the service does not answer, or has no such series.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let body = self.try_send("GET", "/metrics", "").ok()?.body;
        body.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// Reads `path`, and waits out a cluster that is without a leader or a gateway.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let answered = || match self.try_send("GET", path, "") {
            Ok(answer) if answer.status < 500 => Ok(answer),
            failed => Err(format!("{failed:?}")),
        };
        until_ok(path, answered).json()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)).unwrap()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Value {
        self.send("PUT", path, body).json()
    }

    /// Puts every body to `path`, from this many callers that each keep a connection. All must succeed.
    pub fn flood(&self, path: &str, callers: usize, bodies: impl Iterator<Item = String>) {
        let bodies = RefCell::new(bodies);
        let caller = || async {
            let socket = TcpStream::connect(self.address()).await.unwrap();
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.unwrap();
            tokio::spawn(connection);
            for body in std::iter::from_fn(|| bodies.borrow_mut().next()) {
                let request = self.with_token_header(Request::put(path).header("host", self.address()));
                sender.ready().await.unwrap();
                let (head, body) = sender.send_request(request.body(body).unwrap()).await.unwrap().into_parts();
                let body = body.collect().await.unwrap().to_bytes();
                assert_eq!(head.status, 200, "{path}: {body:?}");
            }
        };
        // On this thread alone, which spares the cores that the cluster needs.
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(join_all(std::iter::repeat_with(caller).take(callers)));
    }

    /// For gRPC clients, whose calls go through [`Api::block_on`].
    pub fn channel(&self) -> Channel {
        let _context = RUNTIME.enter();
        let endpoint = Endpoint::from_shared(format!("http://{}", self.address())).unwrap();
        let Some((trust, name)) = &self.tls else { return endpoint.connect_lazy() };
        let config = trust.config().unwrap();
        tls::channel(endpoint, name, move || Ok(config.clone())).unwrap()
    }

    #[track_caller]
    pub fn block_on<T>(&self, call: impl Future<Output = T>) -> T {
        RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, call).await }).expect("an answer in time")
    }
}
