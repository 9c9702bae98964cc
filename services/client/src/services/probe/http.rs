//! HTTP checks.

use anyhow::{Context, Result, bail};
use http_body_util::{BodyExt, Limited};
use hyper::header::{ACCEPT, CONNECTION, HOST, HeaderValue, LOCATION, USER_AGENT};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use reqwest::Url;

use super::{Http, transport};

const MAX_REDIRECTS: usize = 10;
const MAX_BODY_BYTES: usize = 64 << 10;

/// Redirects are followed only to the same server, since another's health says nothing of this one's.
pub async fn status(check: &Http) -> Result<u16> {
    let mut url = Url::parse(&(check.origin() + &check.path)).ok().context("its address and path make no URL")?;
    let (mut method, mut body) = (check.method.as_str(), check.body.as_str());
    for _ in 0..=MAX_REDIRECTS {
        let response = exchange(check, request(check, method, &url, body)?).await?;
        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let next = location.and_then(|location| url.join(location.to_str().ok()?).ok());
        let status = response.status().as_u16();
        let Some(next) = next.filter(|next| next.origin() == url.origin()) else { return Ok(status) };
        url = next;
        if !matches!(status, 307 | 308) && method != "HEAD" {
            (method, body) = ("GET", "");
        }
    }
    bail!("more than {MAX_REDIRECTS} redirects")
}

fn request(check: &Http, method: &str, url: &Url, body: &str) -> Result<Request<String>> {
    let path = url.query().map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path()));
    let mut request = Request::builder().method(method).uri(path);
    for (name, values) in &check.headers {
        request = values.iter().fold(request, |request, value| request.header(name, value));
    }
    let mut request = request.body(body.to_owned())?;
    let usual = [
        (HOST, check.target.to_string().try_into()?),
        (USER_AGENT, HeaderValue::from_static("Drover health check")),
        (ACCEPT, HeaderValue::from_static("*/*")),
        (CONNECTION, HeaderValue::from_static("close")),
    ];
    for (name, value) in usual {
        request.headers_mut().entry(name).or_insert(value);
    }
    Ok(request)
}

/// The body is read, so that the server does not see a broken connection, and thrown away, since it may hold anything.
async fn exchange(check: &Http, request: Request<String>) -> Result<Response<()>> {
    let stream = transport::connect(&check.target, check.tls.as_ref(), b"http/1.1").await?;
    let mut settings = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) = settings.title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    let answer = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let _ = Limited::new(body, MAX_BODY_BYTES).collect().await;
        Ok(Response::from_parts(head, ()))
    };
    // Whatever breaks the connection also reaches the answer.
    let carry = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        answer = answer => answer,
        never = carry => never,
    }
}
