//! Calls to the gateways, by a caller who gives up, tries another, and may never learn what came of it.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use drover_serve::{REQUEST_ID_HEADER, new_request_id};
use http::Request;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

use super::evidence::Diary;
use super::judge::Rule;
use super::patiently;
use super::site::GATEWAYS;

/// Longer than a gateway goes on trying.
pub const LONG_WAIT: Duration = Duration::from_secs(40);

/// A request that keeps its ID however often it is sent.
#[derive(Debug)]
pub struct Ask {
    method: &'static str,
    path: String,
    body: String,
    id: String,
}

#[derive(Debug)]
pub enum Reply {
    Answered {
        status: u16,
        body: String,
    },
    /// It can have had no effect.
    NeverSent,
    Unknown,
}

/// Its sockets are made on the calling thread, and so in that thread's namespace.
pub fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

impl Ask {
    fn new(method: &'static str, path: impl Into<String>, body: String) -> Self {
        Self { method, path: path.into(), body, id: new_request_id().to_string() }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new("GET", path, String::new())
    }

    pub fn put(path: impl Into<String>, body: &Value) -> Self {
        Self::new("PUT", path, body.to_string())
    }

    pub fn delete(path: impl Into<String>) -> Self {
        Self::new("DELETE", path, String::new())
    }

    pub fn send_to(&self, address: SocketAddr, wait: Duration) -> Reply {
        let mut silence = Reply::NeverSent;
        let exchange = async {
            let socket = TcpStream::connect(address).await?;
            silence = Reply::Unknown;
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
            tokio::spawn(connection);
            let request = Request::builder().method(self.method).uri(&self.path).header("host", address.to_string());
            let request = request.header(REQUEST_ID_HEADER, &self.id).body(self.body.clone())?;
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
            anyhow::Ok((head.status.as_u16(), body))
        };
        let outcome = runtime().block_on(async { tokio::time::timeout(wait, exchange).await });
        match outcome {
            Ok(Ok((429 | 503 | 504, _))) => Reply::Unknown,
            Ok(Ok((status, body))) => Reply::Answered { status, body },
            _ => silence,
        }
    }
}

pub fn any_gateway() -> SocketAddr {
    GATEWAYS[fastrand::usize(..GATEWAYS.len())].address()
}

#[derive(Clone, Copy)]
pub struct Gateways<'a> {
    pub diary: &'a Mutex<Diary>,
}

impl Gateways<'_> {
    fn try_once(self, ask: &Ask, wait: Duration) -> Reply {
        let reply = ask.send_to(any_gateway(), wait);
        if ask.method != "GET" && matches!(reply, Reply::Answered { status: 200, .. }) {
            self.diary.lock().acknowledged.push(ask.id.clone());
        }
        reply
    }

    /// Tries a few times, with little patience, so that a request is often sent again while it is still on its way.
    pub fn send(self, ask: &Ask) -> Reply {
        let mut silence = Reply::NeverSent;
        for _ in 0..fastrand::u8(1..=4) {
            match self.try_once(ask, Duration::from_millis(fastrand::u64(300..5000))) {
                Reply::NeverSent => {}
                Reply::Unknown => silence = Reply::Unknown,
                answered => return answered,
            }
            sleep(Duration::from_millis(100));
        }
        silence
    }

    /// As [`Gateways::send`], for a request that nothing should refuse.
    pub fn attempt<T: DeserializeOwned>(self, ask: &Ask) -> Option<T> {
        match self.send(ask) {
            Reply::Answered { status: 200, body } => Some(serde_json::from_str(&body).unwrap()),
            reply => {
                self.expected_silence(ask, &reply);
                None
            }
        }
    }

    pub fn expected_silence(self, ask: &Ask, reply: &Reply) {
        if let Reply::Answered { status, body } = reply {
            self.diary.lock().note(Rule::Answers, format!("{} {} got {status}: {body}", ask.method, ask.path));
        }
    }

    /// Sends it until it is answered, which must be with success.
    pub fn insist<T: DeserializeOwned>(self, ask: &Ask) -> Result<T> {
        // A change is sent again sooner, to another gateway perhaps. A long listing needs its time.
        let wait = if ask.method == "GET" { LONG_WAIT } else { Duration::from_secs(5) };
        let (status, body) = patiently(|| match self.try_once(ask, wait) {
            Reply::Answered { status, body } => Ok((status, body)),
            _ => bail!("{} {} gets no answer", ask.method, ask.path),
        })?;
        ensure!(status == 200, "{} {} got {status}: {body}", ask.method, ask.path);
        serde_json::from_str(&body).with_context(|| format!("the answer to {} {}", ask.method, ask.path))
    }
}
