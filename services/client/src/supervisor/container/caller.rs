//! Whoever connected last to a container's supervisor, which carries on with nobody.

use std::io::{self, BufRead};
use std::os::unix::net;

use drover_model::Timestamp;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::lifecycle::Observation;
use crate::supervisor::protocol::{Order, line};

pub struct Caller {
    listener: UnixListener,
    connection: Option<BufReader<UnixStream>>,
    /// Read from the connection, and not yet acted on.
    unread: Vec<u8>,
    started_at: Option<Timestamp>,
}

impl Caller {
    /// Takes over from the code that read the first order, and perhaps more.
    pub fn new(listener: &net::UnixListener, connection: Option<io::BufReader<net::UnixStream>>) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let unread = connection.as_ref().map(|connection| connection.buffer().to_vec()).unwrap_or_default();
        let connection = connection.map(|connection| {
            connection.get_ref().set_nonblocking(true)?;
            UnixStream::from_std(connection.into_inner()).map(reader)
        });
        let (listener, connection) = (UnixListener::from_std(listener.try_clone()?)?, connection.transpose()?);
        Ok(Self { listener, connection, unread, started_at: None })
    }

    /// Gives the connection back.
    pub fn into_connection(self) -> Option<io::BufReader<net::UnixStream>> {
        self.connection?.into_inner().into_std().ok().map(io::BufReader::new)
    }

    pub async fn started(&mut self, at: Timestamp) {
        self.started_at = Some(at);
        if let Some(connection) = &mut self.connection {
            // A client that misses this connects again.
            let _ = connection.write_all(&line(&Observation::Started(at))).await;
        }
    }

    /// It may be dropped at any point, and no order is lost.
    pub(in crate::supervisor) async fn order(&mut self) -> Order {
        loop {
            if self.unread.contains(&b'\n') {
                let length = self.unread.as_slice().skip_until(b'\n').unwrap_or_default();
                match serde_json::from_slice(self.unread.drain(..length).as_slice()) {
                    Ok(order) => return order,
                    Err(_) => continue,
                }
            }
            let read = async { Some(self.connection.as_mut()?.read_until(b'\n', &mut self.unread).await) };
            tokio::select! {
                biased;
                Some(read) = read => {
                    if !matches!(read, Ok(1..)) {
                        self.connection = None;
                    }
                }
                accepted = self.listener.accept() => {
                    self.connection = accepted.ok().map(|(connection, _)| reader(connection));
                    self.unread.clear();
                    if let Some(at) = self.started_at {
                        self.started(at).await;
                    }
                }
            }
        }
    }
}

fn reader(connection: UnixStream) -> BufReader<UnixStream> {
    BufReader::with_capacity(512, connection)
}
