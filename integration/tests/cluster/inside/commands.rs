//! Commands that run beside a task, from the CLI and over Nomad's WebSocket, and what tasks use.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Stdio;

use drover_integration::harness::{Cluster, PATIENCE, Run, text, until};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};
use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::{HandshakeError, Message, WebSocket};

use crate::cluster;

const TASK: &str = r#"
    env { COLOUR = "teal" }
    action "greet" {
      command = "/bin/sh"
      args    = ["-c", "printf $COLOUR"]
    }"#;

fn running() -> (Cluster, Run) {
    let cluster = cluster().start();
    cluster.run(&cluster.journal.service("work", "stay").in_task(TASK)).exited(0);
    let [run] = cluster.journal.until_started("work");
    (cluster, run)
}

/// `Err` is the status of a refusal.
fn socket(cluster: &Cluster, path: &str, origin: Option<&str>) -> Result<WebSocket<TcpStream>, u16> {
    let address = cluster.api.url().strip_prefix("http://").unwrap();
    let mut request = format!("ws://{address}{}", path.replace('"', "%22")).into_client_request().unwrap();
    if let Some(origin) = origin {
        request.headers_mut().insert("origin", origin.parse().unwrap());
    }
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    match tungstenite::client(request, stream) {
        Ok((socket, _)) => Ok(socket),
        Err(HandshakeError::Failure(tungstenite::Error::Http(answer))) => Err(answer.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}

fn rest(mut socket: WebSocket<TcpStream>) -> Vec<Value> {
    let messages = std::iter::repeat_with(|| socket.read().unwrap()).take_while(|message| !message.is_close());
    messages.filter(Message::is_text).map(|message| serde_json::from_slice(&message.into_data()).unwrap()).collect()
}

#[test]
fn a_command_has_the_tasks_environment_its_input_and_its_own_exit_code() {
    let (cluster, run) = running();
    let cli = cluster.cli();
    let shell = |script| ["alloc", "exec", &run.alloc[..8], "/bin/sh", "-ec", script];
    let failed = cli.run(&shell("echo $COLOUR $NOMAD_ALLOC_ID; echo aside >&2; exit 42")).exited(42);
    assert_eq!((failed.stdout, failed.stderr.as_str()), (format!("teal {}\n", run.alloc), "aside\n"));
    // More than any window on the way holds, whether or not it is read.
    let flooding = cli.clone().input("quiet\n".repeat(1_000_000));
    assert!(flooding.ok(&shell("tr a-z A-Z")) == "QUIET\n".repeat(1_000_000));
    assert_eq!(flooding.ok(&shell("head -n 1")), "quiet\n");
    assert_eq!(flooding.ok(&["exec", "-i=false", "-job", "work", "/bin/cat"]), "");
    cli.run(&["exec", &run.alloc, "/no/such/program"]).refused("/no/such/program");

    let mut deaf = flooding.spawn(&shell("echo $$; exec sleep 600"));
    deaf.until_said("\n");
    let process = format!("/proc/{}/cwd", deaf.output().trim());
    assert!(Path::new(&process).exists());
    deaf.signal(Signal::KILL);
    until("the command to be killed when its caller is", || !Path::new(&process).exists());

    cli.run(&["action", "-job", "work"]).exited(0).said("greet  work   main  /bin/sh -c printf $COLOUR");
    assert_eq!(cli.ok(&["action", "-job", "work", "greet"]), "teal");
    assert_eq!(cli.ok(&["action", "-job", "work", "-alloc", "work.work[0]", "greet"]), "teal");
    cli.run(&["action", "-job", "work", "wave"]).refused("no such action");
    assert_eq!(cluster.api.get("/v1/job/work/actions")[0]["TaskGroupName"], "work");

    let exec = format!(r#"/v1/client/allocation/{}/exec?task=main&command=["/bin/cat"]"#, run.alloc);
    let mut cat = socket(&cluster, &exec, Some(cluster.api.url())).unwrap();
    for message in [json!({}), json!({ "stdin": { "data": "aGk=" } }), json!({ "stdin": { "close": true } })] {
        cat.send(Message::text(message.to_string())).unwrap();
    }
    let exited = json!({ "exited": true, "result": { "exit_code": 0 } });
    assert_eq!(rest(cat), [json!({ "stdout": { "data": "aGk=" } }), exited.clone()]);
    let action =
        |job: &str| socket(&cluster, &format!("/v1/job/{job}/action?action=greet&allocID={}", run.alloc), None);
    assert_eq!(rest(action("work").unwrap()), [json!({ "stdout": { "data": "dGVhbA==" } }), exited]);
    assert_eq!(action("other").err(), Some(400));
    assert_eq!(socket(&cluster, &exec, Some("http://elsewhere.example")).err(), Some(403));

    let usage = cluster.api.get(&format!("/v1/client/allocation/{}/stats", run.alloc));
    let memory = &usage["Tasks"]["main"]["ResourceUsage"]["MemoryStats"];
    assert!(memory["RSS"].as_u64() > Some(0) && text(&memory["Measured"][0]) == "RSS", "{usage}");
    cli.run(&["alloc", "status", &run.alloc]).exited(0).said("/10 MHz").said("iB/16 MiB");
}

#[test]
fn a_websocket_message_past_the_limit_ends_its_command() {
    let (cluster, run) = running();
    let exec = format!(r#"/v1/client/allocation/{}/exec?task=main&command=["/bin/cat"]"#, run.alloc);
    let mut cat = socket(&cluster, &exec, None).unwrap();
    let mut is_echoed = |size: usize| {
        let message = json!({ "stdin": { "data": "aGk=" } }).to_string();
        let _ = cat.send(Message::text(format!("{message}{}", " ".repeat(size - message.len()))));
        let answers = std::iter::repeat_with(|| cat.read()).map_while(|it| it.ok().filter(|it| !it.is_close()));
        answers.into_iter().any(|it| it.to_string().contains("aGk="))
    };
    assert_eq!([is_echoed(1 << 20), is_echoed((1 << 20) + 1)], [true, false]);
}

#[test]
fn a_terminal_is_raw_while_a_command_has_it_and_passes_on_its_size() {
    let (cluster, run) = running();
    let mut ours = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
    pty::unlockpt(&ours).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
    rustix::io::ioctl_fionbio(&ours, true).unwrap();
    let resize =
        |ws_row, ws_col| termios::tcsetwinsize(&theirs, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 });
    let is_raw = || !termios::tcgetattr(&theirs).unwrap().local_modes.contains(LocalModes::ICANON);
    resize(31, 97).unwrap();

    let script = "read line; trap 'stty size' WINCH; trap 'exit 7' INT; stty size; while :; do sleep 0.05; done";
    let mut command = cluster.cli().command(&["alloc", "exec", &run.alloc, "/bin/sh", "-c", script]);
    let end = || Stdio::from(theirs.try_clone().unwrap());
    let mut child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
    let (mut keyboard, mut shown) = (ours.try_clone().unwrap(), Vec::new());
    let mut until_shown = |wanted: &str| {
        until(wanted, || {
            // It ends with an error once it has read all that there is for now.
            let _ = ours.read_to_end(&mut shown);
            String::from_utf8_lossy(&shown).contains(wanted)
        });
    };
    until("raw mode", is_raw);
    keyboard.write_all(b"\r").unwrap();
    until_shown("31 97\r\n");
    resize(40, 120).unwrap();
    // The kernel would send it, if this were the CLI's controlling terminal.
    kill_process(Pid::from_child(&child), Signal::WINCH).unwrap();
    until_shown("40 120\r\n");
    keyboard.write_all(b"\x03").unwrap();
    until("the CLI to end", || child.try_wait().unwrap().is_some());
    assert_eq!((child.wait().unwrap().code(), is_raw()), (Some(7), false));
}
