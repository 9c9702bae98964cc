//! Calls to one port of a cluster, over HTTP or gRPC.

use std::sync::LazyLock;

use http::{HeaderMap, Request};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tonic::transport::{Channel, Endpoint};

use super::wait::{PATIENCE, until_ok};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

pub struct Api {
    url: String,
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
        Self { url: format!("http://{address}") }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// One request, on a connection of its own.
    pub fn try_send(&self, method: &str, path: &str, body: impl ToString) -> anyhow::Result<Answer> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url)).body(body.to_string())?;
        self.block_on(async {
            let (head, body) = Client::builder(TokioExecutor::new()).build_http().request(request).await?.into_parts();
            let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
            Ok(Answer { status: head.status.as_u16(), headers: head.headers, body })
        })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl ToString) -> Answer {
        self.try_send(method, path, body).unwrap()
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

    /// For gRPC clients, whose calls go through [`Api::block_on`].
    pub fn channel(&self) -> Channel {
        let _context = RUNTIME.enter();
        Endpoint::from_shared(self.url.clone()).unwrap().connect_lazy()
    }

    #[track_caller]
    pub fn block_on<T>(&self, call: impl Future<Output = T>) -> T {
        RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, call).await }).expect("an answer in time")
    }
}
