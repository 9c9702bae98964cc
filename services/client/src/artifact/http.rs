//! Downloads over HTTP and HTTPS.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Response, StatusCode, Url};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

use super::checksum::Checksum;
use super::limits::Limits;
use super::source::{Download, Proof};
use crate::web;

const MAX_REDIRECTS: usize = 10;
const MAX_CHECKSUM_LIST_BYTES: u64 = 1 << 20;
/// A server that says nothing for this long is given up on, so that it does not hold up other artifacts.
const MAX_SILENCE: Duration = Duration::from_secs(120);

/// Gives the checksum that the file should have.
pub async fn save(download: &Download, headers: &HeaderMap, to: &Path, limits: &Limits) -> Result<Option<Checksum>> {
    let checksum = match &download.proof {
        None => None,
        Some(Proof::Given(checksum)) => Some(checksum.clone()),
        Some(Proof::Listed(url, name)) => {
            let fits = |bytes| (bytes <= MAX_CHECKSUM_LIST_BYTES).then_some(()).context("it is over 1 MiB");
            let mut list = Vec::new();
            let response = get(url, &download.url, headers).await.context("the checksum file")?;
            copy(response, &mut list, fits).await.context("the checksum file")?;
            Some(Checksum::listed(&String::from_utf8_lossy(&list), name)?)
        }
    };
    let response = get(&download.url, &download.url, headers).await?;
    let mut file = BufWriter::with_capacity(256 << 10, tokio::fs::File::create(to).await?);
    copy(response, &mut file, |bytes| limits.allow_download(bytes)).await?;
    Ok(checksum)
}

/// The headers, and the password in `source`, go to the source's own server and to no other.
async fn get(url: &Url, source: &Url, headers: &HeaderMap) -> Result<Response> {
    let (client, mut url) = (web::client().map_err(anyhow::Error::msg)?, url.clone());
    for _ in 0..=MAX_REDIRECTS {
        let is_trusted = url.origin() == source.origin() || is_upgrade(source, &url);
        if is_trusted && !url.authority().contains('@') {
            // Only a URL without a host refuses these.
            let _ = (url.set_username(source.username()), url.set_password(source.password()));
        }
        let request = client.get(url.clone()).headers(if is_trusted { headers.clone() } else { HeaderMap::new() });
        let response = patiently(request.send()).await?;
        let status = response.status();
        match response.headers().get(LOCATION).filter(|_| status.is_redirection()) {
            Some(next) => url = url.join(&String::from_utf8_lossy(next.as_bytes())).context("a redirect")?,
            None if status == StatusCode::OK => return Ok(response),
            None => bail!("the server answered {status}"),
        }
        ensure!(matches!(url.scheme(), "http" | "https"), "it is redirected to something other than HTTP");
    }
    bail!("it is redirected more than {MAX_REDIRECTS} times")
}

fn is_upgrade(from: &Url, to: &Url) -> bool {
    to.scheme() == "https" && from.host() == to.host() && from.port().is_none() && to.port().is_none()
}

async fn copy(mut from: Response, to: &mut (impl AsyncWrite + Unpin), fits: impl Fn(u64) -> Result<()>) -> Result<()> {
    fits(from.content_length().unwrap_or(0))?;
    let mut bytes = 0;
    while let Some(chunk) = patiently(from.chunk()).await? {
        bytes += chunk.len() as u64;
        fits(bytes)?;
        to.write_all(&chunk).await?;
    }
    Ok(to.flush().await?)
}

async fn patiently<T>(step: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
    let done = tokio::time::timeout(MAX_SILENCE, step).await;
    done.map_err(|_| anyhow!("the server was silent for {MAX_SILENCE:?}"))?
        .map_err(|error| anyhow!(web::explain(error)))
}
