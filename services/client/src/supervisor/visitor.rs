//! The client's side of a visit: asks a supervisor to run a command, and carries its input and output.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::termios::{SpecialCodeIndex, Winsize};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};

use super::protocol::line;
use super::visits::{Answer, Call};
use crate::driver::{ExecInput, ExecOutput, ExecRequest, ExecSession};
use crate::sys;

const READ_BYTES: usize = 16 << 10;
const MAX_WAITING_CHUNKS: usize = 8;
/// The most that a pipe can hold. More than this after the command's end comes from a process that it left behind.
const MAX_PIPE_BYTES: usize = 1 << 20;
/// As for SIGKILL, which is what the command gets when its supervisor is lost.
const LOST: i32 = 137;

type Stream = AsyncFd<OwnedFd>;
type Label = fn(Vec<u8>) -> ExecOutput;

pub(super) async fn visit(socket: &Path, ExecRequest { command, terminal }: ExecRequest) -> Result<ExecSession> {
    let mut connection = connect(socket).context("the task is not running")?;
    // A supervisor that refuses may not read it all, and says why.
    let _ = connection.write_all(&line(&Call { command, terminal })).await;
    let (first, streams) = receive(&connection).await.context("the task has ended")?;
    let (stdin, outputs) = match <[_; 3]>::try_from(streams) {
        Ok([stdin, stdout, stderr]) => {
            (stdin, vec![(awaitable(stdout)?, ExecOutput::Stdout as Label), (awaitable(stderr)?, ExecOutput::Stderr)])
        }
        Err(mut streams) => match streams.pop() {
            Some(terminal) => (terminal.try_clone()?, vec![(awaitable(terminal)?, ExecOutput::Stdout as Label)]),
            None => match answer(&mut connection, vec![first]).await {
                Some(Answer::Refused(why)) => bail!(why),
                _ => bail!("the task has ended"),
            },
        },
    };
    let stdin = awaitable(stdin)?;
    let ((input, inputs), (sender, output)) = (mpsc::channel(MAX_WAITING_CHUNKS), mpsc::channel(MAX_WAITING_CHUNKS));
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            () = relay(connection, outputs, &sender) => {}
            () = async { feed(stdin, terminal, inputs).await; std::future::pending().await } => {}
        }
    });
    Ok(ExecSession { input, output })
}

/// A supervisor tells a visitor from the client that follows it by its socket's having a name.
fn connect(path: &Path) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    // The kernel picks the name.
    rustix::net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
    rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    UnixStream::from_std(socket.into())
}

/// The first byte of the answer, and the descriptors that came with it.
async fn receive(connection: &UnixStream) -> io::Result<(u8, Vec<OwnedFd>)> {
    let receive = || {
        let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        rustix::net::recvmsg(connection, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let streams = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(streams) => Some(streams.collect()),
            _ => None,
        });
        Ok((byte[0], streams.unwrap_or_default()))
    };
    connection.async_io(Interest::READABLE, receive).await
}

async fn answer(connection: &mut UnixStream, mut text: Vec<u8>) -> Option<Answer> {
    // A supervisor that hangs up on what it has not read resets the connection, after its answer.
    let _ = connection.read_to_end(&mut text).await;
    serde_json::from_slice(&text).ok()
}

fn awaitable(stream: OwnedFd) -> io::Result<Stream> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    sys::awaitable(stream)
}

/// Sends the command's output, and then its exit code.
async fn relay(mut connection: UnixStream, outputs: Vec<(Stream, Label)>, sender: &mpsc::Sender<ExecOutput>) {
    let (ending, ended) = watch::channel(false);
    let exit = async {
        let answer = answer(&mut connection, Vec::new()).await;
        ending.send_replace(true);
        if let Some(Answer::Exited(code)) = answer { code } else { LOST }
    };
    let pumps = outputs.into_iter().map(|(stream, label)| pump(stream, label, sender, ended.clone()));
    let (code, _) = tokio::join!(exit, join_all(pumps));
    let _ = sender.send(ExecOutput::Exited(code)).await;
}

/// Once the command has ended, only what is already there is sent: a process that it left may hold the stream open.
async fn pump(stream: Stream, label: Label, sender: &mpsc::Sender<ExecOutput>, mut ended: watch::Receiver<bool>) {
    let (mut buffer, mut left) = (vec![0; READ_BYTES], MAX_PIPE_BYTES);
    while left > 0 {
        let mut read = |stream: &OwnedFd| Ok(rustix::io::read(stream, &mut buffer[..])?);
        let length = if *ended.borrow_and_update() {
            read(stream.get_ref()).inspect(|&length| left = left.saturating_sub(length))
        } else {
            tokio::select! {
                length = stream.async_io(Interest::READABLE, read) => length,
                _ = ended.changed() => continue,
            }
        };
        let Ok(length @ 1..) = length else { return };
        let _ = sender.send(label(buffer[..length].to_vec())).await;
    }
}

async fn feed(stdin: Stream, terminal: bool, mut inputs: mpsc::Receiver<ExecInput>) {
    while let Some(input) = inputs.recv().await {
        match input {
            ExecInput::Stdin(bytes) => write(&stdin, &bytes).await,
            ExecInput::CloseStdin if terminal => {
                let settings = rustix::termios::tcgetattr(stdin.get_ref());
                write(&stdin, settings.ok().map(|it| it.special_codes[SpecialCodeIndex::VEOF]).as_slice()).await;
            }
            ExecInput::CloseStdin => break,
            ExecInput::Resize { rows, columns } => {
                let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
                // A pipe has no size.
                let _ = rustix::termios::tcsetwinsize(stdin.get_ref(), size);
            }
        }
    }
    drop(stdin);
    while inputs.recv().await.is_some() {}
}

/// What a command will never read is dropped.
async fn write(stream: &Stream, mut bytes: &[u8]) {
    while !bytes.is_empty()
        && let Ok(mut ready) = stream.writable().await
        // A terminal that nobody holds stays ready, and may take nothing.
        && !ready.ready().is_write_closed()
    {
        match ready.try_io(|stream| Ok(rustix::io::write(stream.get_ref(), bytes)?)) {
            Ok(Ok(written)) => bytes = &bytes[written..],
            Ok(Err(_)) => return,
            Err(_would_block) => {}
        }
    }
}
