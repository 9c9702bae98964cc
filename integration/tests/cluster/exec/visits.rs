//! Commands that are run inside a task, and what a task uses, under both drivers that run the host's programs.

use std::fs;

use drover_integration::harness::{Cluster, needs, until};
use drover_proto::v1::exec_request::Input;
use drover_proto::v1::exec_response::Output;
use drover_proto::v1::task_service_client::TaskServiceClient;
use drover_proto::v1::{ExecRequest, ExecStart, TerminalSize};
use tonic::codegen::tokio_stream;

use super::script::{Script, alloc_dir, log, script};
use crate::cluster;

/// All that sets a process's surroundings apart.
const WHERE: &str = "id; pwd; echo $NOMAD_ALLOC_ID; readlink /proc/self/ns/mnt /proc/self/ns/pid /proc/self/ns/ipc
                     cat /proc/self/cgroup; grep -E '^(Cap|NoNew|SigBlk)' /proc/self/status";

#[test]
fn a_command_joins_a_raw_exec_task() {
    visit("raw_exec");
}

#[test]
fn a_command_joins_an_exec_task() {
    if needs::root() {
        visit("exec");
    }
}

fn visit(driver: &str) {
    let cluster = cluster().start();
    let text = format!("{WHERE}; echo ready; exec sleep 600");
    let alloc = Script { driver, ..script("host", &text) }.start(&cluster);
    let shell = |text| ["alloc", "exec", &alloc, "sh", "-c", text];
    let cli = cluster.cli();
    assert_eq!(cli.ok(&shell(WHERE)) + "ready\n", log(&cluster, "host", "stdout"));

    let large = "line\n".repeat(100_000);
    let echoed = cli.clone().input(&large).run(&shell("cat; echo aside >/dev/stderr; exit 7")).exited(7);
    assert!(echoed.stdout == large && echoed.stderr == "aside\n", "{}", echoed.stderr);
    cli.run(&shell("kill -TERM $$")).exited(143);
    assert_eq!(cli.ok(&shell("sleep 600 & echo left")), "left\n");
    cli.run(&["alloc", "exec", &alloc, "absent"]).exited(1).said(r#"can't run "absent""#);
    assert_eq!(on_a_terminal(&cluster, &alloc), ("typed\r\ntyped 31 97 /dev/pts\r\n".into(), 3));

    // A lock is held for as long as any process that inherited it lives.
    let lock = fs::File::create(alloc_dir(&cluster, "host").join("main/local/lock")).unwrap();
    let hold = "exec 3<local/lock; flock 3; setsid sleep 600 & echo holding; while :; do :; done";
    let mut holder = cli.spawn(&shell(hold));
    holder.until_said("holding");
    until("its CPU and memory to count as the task's", || {
        let usage = &cluster.api.get(&format!("/v1/client/allocation/{alloc}/stats"))["ResourceUsage"];
        usage["CpuStats"]["Percent"].as_f64() > Some(1.0) && usage["MemoryStats"]["RSS"].as_u64() > Some(0)
    });
    assert!(lock.try_lock().is_err());
    drop(holder);
    until("all that the command started to die with its caller", || lock.try_lock().is_ok());

    let mut last = cli.spawn(&shell("echo waiting; sleep 600"));
    last.until_said("waiting");
    cli.ok(&["job", "stop", "host"]);
    last.finish().exited(137);
}

/// Resizes a terminal and types a line. Returns what it showed, and the exit code.
fn on_a_terminal(cluster: &Cluster, alloc: &str) -> (String, i32) {
    let command = ["sh", "-c", "read line </dev/tty; name=$(tty); echo $line $(stty size) ${name%/*}; exit 3"];
    let start = ExecStart {
        allocation_id: alloc.into(),
        command: command.map(String::from).into(),
        terminal: Some(TerminalSize { rows: 24, columns: 80 }),
        ..Default::default()
    };
    let inputs =
        [Input::Start(start), Input::Resize(TerminalSize { rows: 31, columns: 97 }), Input::Stdin("typed\n".into())];
    let requests = tokio_stream::iter(inputs.map(|input| ExecRequest { input: Some(input) }));
    let api = &cluster.api;
    let mut responses = api.block_on(TaskServiceClient::new(api.channel()).exec(requests)).unwrap().into_inner();
    let mut shown = Vec::new();
    loop {
        match api.block_on(responses.message()).unwrap().unwrap().output {
            Some(Output::Stdout(data)) => shown.extend(data),
            Some(Output::ExitCode(code)) => return (String::from_utf8(shown).unwrap(), code),
            other => panic!("{other:?}"),
        }
    }
}
