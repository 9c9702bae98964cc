//! Commands and actions over Nomad's WebSocket, whose messages are JSON.

use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_model::JobKey;
use drover_proto::v1::exec_request::Input;
use drover_proto::v1::exec_response::Output;
use drover_proto::v1::{ExecStart, TerminalSize};
use futures_util::{SinkExt, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::call::Call;
use crate::error::{Error, Result};
use crate::ops::Session;

const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// A ping keeps proxies from closing a quiet session, and finds out a caller that has gone while its input waits.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// How long a caller has to answer the closing frame.
const LINGER: Duration = Duration::from_secs(5);
/// What the protocol allows for the reason in a closing frame.
const MAX_REASON_BYTES: usize = 123;
/// Until the caller says, which it does only once the command has started.
const FIRST_SIZE: TerminalSize = TerminalSize { rows: 24, columns: 80 };

/// With no field, it is a heartbeat.
#[derive(Deserialize)]
struct Frame {
    stdin: Option<Stdin>,
    tty_size: Option<Size>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stdin {
    data: Option<String>,
    close: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Size {
    height: u32,
    width: u32,
}

pub async fn in_alloc(call: Call) -> Result<Response> {
    let alloc = call.id.clone();
    start(call, alloc, None).await
}

/// The allocation implies the `group` that callers also send.
pub async fn in_job(call: Call) -> Result<Response> {
    call.params.optional("action").ok_or_else(|| Error::invalid("an action must be named"))?;
    let (alloc, job) = (call.params.text("allocID").to_owned(), call.job_key());
    start(call, alloc, Some(job)).await
}

pub async fn actions(call: Call) -> Result<Response> {
    let actions = call.gateway.actions(&call.job_key()).await?.into_iter().map(|it| {
        json!({ "Name": it.name, "Command": it.command, "Args": it.args, "TaskName": it.task, "TaskGroupName": it.group })
    });
    call.json(&Vec::from_iter(actions))
}

async fn start(mut call: Call, allocation_id: String, job: Option<JobKey>) -> Result<Response> {
    let upgrade = call.websocket.take().ok_or_else(|| Error::invalid("this route needs a WebSocket"))?;
    let params = &call.params;
    let (task, action) = (params.text("task").to_owned(), params.text("action").to_owned());
    // With an action, Nomad's clients send a placeholder for the command.
    let command = params.optional("command").filter(|_| action.is_empty()).unwrap_or("[]");
    let command =
        serde_json::from_str(command).map_err(|_| Error::invalid("command must be a JSON array of strings"))?;
    let terminal = params.is_set("tty")?.then_some(FIRST_SIZE);
    let session = call.gateway.exec(ExecStart { allocation_id, task, command, action, terminal }, job.as_ref()).await?;
    let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(move |socket| converse(socket, session)))
}

async fn converse(socket: WebSocket, session: Session) {
    let (mut sink, mut messages) = socket.split();
    let heard = messages.by_ref().map(|message| message.map_err(|error| Error::invalid(error.to_string())));
    let inputs = heard.chain(stream::iter([Ok(Message::Close(None))])).map(|message| read(message?));
    let mut outputs = session.converse(inputs.map_ok(|inputs| stream::iter(inputs).map(Ok)).try_flatten().boxed());
    let (code, mut reason) = loop {
        let message = match timeout(PING_INTERVAL, outputs.try_next()).await {
            Ok(Ok(Some(output))) => write(&output),
            Ok(Ok(None)) => break (close_code::NORMAL, String::new()),
            Ok(Err(error)) => break (close_code::ERROR, error.message),
            Err(_) => Message::Ping(Default::default()),
        };
        if sink.send(message).await.is_err() {
            return;
        }
    };
    drop(outputs);
    reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
    // Closing a socket that has unread input resets it, and the caller could lose the last of the output.
    let _ = sink.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await;
    let _ = timeout(LINGER, async { while let Some(Ok(_)) = messages.next().await {} }).await;
}

fn read(message: Message) -> Result<Vec<Input>> {
    let json = match message {
        Message::Close(_) => return Err(Error::invalid("the caller hung up")),
        Message::Ping(_) | Message::Pong(_) => return Ok(Vec::new()),
        message => message.into_data(),
    };
    let unreadable = |error: &dyn std::fmt::Display| Error::invalid(format!("can't read a message: {error}"));
    let Frame { stdin, tty_size } = serde_json::from_slice(&json).map_err(|error| unreadable(&error))?;
    let Stdin { data, close } = stdin.unwrap_or_default();
    let data = data.map(|data| BASE64_STANDARD.decode(data)).transpose().map_err(|error| unreadable(&error))?;
    let resize = tty_size.map(|Size { height, width }| Input::Resize(TerminalSize { rows: height, columns: width }));
    let inputs = [resize, data.map(|data| Input::Stdin(data.into())), close.then_some(Input::CloseStdin(true))];
    Ok(inputs.into_iter().flatten().collect())
}

fn write(output: &Output) -> Message {
    let json = match output {
        Output::Stdout(data) => json!({ "stdout": { "data": BASE64_STANDARD.encode(data) } }),
        Output::Stderr(data) => json!({ "stderr": { "data": BASE64_STANDARD.encode(data) } }),
        Output::ExitCode(code) => json!({ "exited": true, "result": { "exit_code": code } }),
    };
    Message::text(json.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_read_as_nomads_clients_write_them() {
        let read = |json: &str| read(Message::text(json)).ok();
        assert_eq!(read("{}"), Some(Vec::new()));
        assert_eq!(
            read(r#"{"stdin":{"data":"aGk=","close":true}}"#).unwrap(),
            [Input::Stdin("hi".into()), Input::CloseStdin(true)]
        );
        assert_eq!(
            read(r#"{"stdin":null,"tty_size":{"height":5,"width":9}}"#).unwrap(),
            [Input::Resize(TerminalSize { rows: 5, columns: 9 })]
        );
        assert_eq!((read("hi"), read(r#"{"stdin":{"data":"?"}}"#)), (None, None));
    }
}
