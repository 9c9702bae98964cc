//! The standard streams of a container or a command, for which the engine takes over a connection.
//!
//! Only output that is not a terminal's comes in frames. bollard guesses which it is from the first byte of each read,
//! so a terminal that shows a byte below 3 has what follows held back, without bound, as the payload of a frame.

use std::io;

use bollard::errors::Error;
use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::header::{CONNECTION, CONTENT_TYPE, HOST, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader, WriteHalf};
use tokio::net::UnixStream;

use super::api::TIMEOUT;

const STDOUT: u8 = 1;
const MAX_CHUNK_BYTES: u64 = 32 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Chunk {
    /// All of a terminal's.
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

/// It ends as the connection does, in whatever way. Dropping a call of `next` loses nothing.
pub type Output = BoxStream<'static, Chunk>;
pub type Input = WriteHalf<TokioIo<Upgraded>>;

pub async fn attach(socket: &str, container: &str, terminal: bool) -> Result<Output, Error> {
    let path = format!("/containers/{container}/attach?stream=1&stdout=1&stderr=1");
    Ok(chunks(take_over(socket, &path, String::new()).await?, terminal))
}

pub async fn start_exec(socket: &str, exec: &str, terminal: bool) -> Result<(Output, Input), Error> {
    let connection = take_over(socket, &format!("/exec/{exec}/start"), json!({ "Tty": terminal }).to_string()).await?;
    let (output, input) = tokio::io::split(connection);
    Ok((chunks(output, terminal), input))
}

async fn take_over(socket: &str, path: &str, body: String) -> Result<TokioIo<Upgraded>, Error> {
    let request = Request::post(path).header(HOST, "docker").header(CONTENT_TYPE, "application/json");
    let request = request.header(CONNECTION, "Upgrade").header(UPGRADE, "tcp").body(Full::new(Bytes::from(body)))?;
    let asking = async {
        let stream = TokioIo::new(UnixStream::connect(socket).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection.with_upgrades());
        let response = sender.send_request(request).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(TokioIo::new(hyper::upgrade::on(response).await?));
        }
        let (status_code, body) = (response.status().as_u16(), response.into_body().collect().await?.to_bytes());
        let refusal = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let message = refusal["message"].as_str().map_or_else(|| String::from_utf8_lossy(&body).into(), String::from);
        Err(Error::DockerResponseServerError { status_code, message })
    };
    tokio::time::timeout(TIMEOUT, asking).await.map_err(|_| Error::RequestTimeoutError)?
}

fn chunks(connection: impl AsyncRead + Send + Unpin + 'static, terminal: bool) -> Output {
    // A terminal's output is one frame without an end.
    let reader =
        Reader { connection: BufReader::new(connection), kind: STDOUT, left: if terminal { u64::MAX } else { 0 } };
    stream::unfold(reader, |mut reader| async move { Some((reader.next().await.ok()?, reader)) }).boxed()
}

struct Reader<R> {
    connection: BufReader<R>,
    /// The frame that is being read.
    kind: u8,
    left: u64,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    async fn next(&mut self) -> io::Result<Chunk> {
        while self.left == 0 {
            self.kind = self.connection.read_u32().await?.to_be_bytes()[0];
            self.left = self.connection.read_u32().await?.into();
        }
        let most = self.left.min(MAX_CHUNK_BYTES);
        let mut bytes = Vec::with_capacity(most as usize);
        if (&mut self.connection).take(most).read_buf(&mut bytes).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.left -= bytes.len() as u64;
        Ok(if self.kind == STDOUT { Chunk::Stdout(bytes) } else { Chunk::Stderr(bytes) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_same_bytes_are_frames_or_a_terminals_own() {
        const BYTES: &[u8] =
            b"\x01\0\0\0\0\0\0\x02ab\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\x01\0\x01\0\0\0\xff\xff\xff\xffcut";
        let framed = [Chunk::Stdout(b"ab".into()), Chunk::Stderr(vec![0]), Chunk::Stdout(b"cut".into())];
        assert_eq!(chunks(BYTES, false).collect::<Vec<_>>().await, framed);
        assert_eq!(chunks(BYTES, true).collect::<Vec<_>>().await, [Chunk::Stdout(BYTES.into())]);
    }
}
