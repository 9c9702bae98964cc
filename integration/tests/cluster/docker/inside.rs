//! Reaching into a container that runs.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use drover_integration::harness::docker::{Image, docker};
use drover_integration::harness::until;

use super::Work;
use crate::cluster;

#[test]
fn a_container_takes_commands_and_signals_and_tells_what_it_uses() {
    let Some(image) = Image::build() else { return };
    let cluster = cluster().start();
    let work = Work::new(&image, "trap 'echo caught' HUP; echo ready; sleep 600 & while :; do wait; done");
    let placed = work.task("user = \"1234\"\nkill_timeout = \"10ms\"").submit(&cluster, "work");
    placed.until_said("ready");
    cluster.until_statuses("work", &["running"]);
    let (cli, id) = (cluster.cli(), placed.id.as_str());

    let script = "cat; id -u; echo $NOMAD_TASK_NAME >&2; exit 9";
    let plain = cli.clone().input("given\n").run(&["alloc", "exec", id, "sh", "-c", script]).exited(9);
    assert_eq!((plain.stdout.as_str(), plain.stderr.as_str()), ("given\n1234\n", "main\n"));
    let in_terminal = format!("'{}' alloc exec {id} tty", env!("CARGO_BIN_EXE_drover"));
    let mut terminal = Command::new("script");
    let shown =
        terminal.args(["-qec", &in_terminal, "/dev/null"]).env("DROVER_ADDR", cluster.api.url()).output().unwrap();
    assert!(shown.status.success() && String::from_utf8_lossy(&shown.stdout).contains("/dev/pts/"), "{shown:?}");
    assert_ne!(cli.run(&["alloc", "exec", id, "/absent"]).said("/absent").code, Some(0));

    let mut abandoned = cli.spawn(&["alloc", "exec", id, "sh", "-c", "sleep 777 & echo begun; wait"]);
    abandoned.until_said("begun");
    let is_there = || docker(&["top", &placed.container()]).contains("sleep 777");
    assert!(is_there());
    drop(abandoned);
    until("the command to go with its caller", || !is_there());

    cli.ok(&["alloc", "signal", "-s", "SIGHUP", id]);
    placed.until_said("caught");
    let usage = cluster.api.get(&format!("/v1/client/allocation/{id}/stats"));
    let resident = usage["Tasks"]["main"]["ResourceUsage"]["MemoryStats"]["RSS"].as_u64().unwrap();
    assert!((1..32 << 20).contains(&resident), "{usage}");
}

#[test]
fn a_terminal_carries_any_byte_in_both_directions() {
    let Some(image) = Image::build() else { return };
    let cluster = cluster().start();
    // These eight bytes could be the header of a long frame.
    let work = Work::new(&image, r"printf '\001\000\000\000\177\000\000\000ready'; sleep 600");
    let placed = work.config("tty = true").task("kill_timeout = \"10ms\"").submit(&cluster, "work");
    placed.until_said("\x01\0\0\0\x7f\0\0\0ready");
    cluster.until_statuses("work", &["running"]);

    let script = "stty raw -ixon; touch /local/keys; head -c 2 >/local/keys";
    let in_terminal = format!("'{}' alloc exec {} sh -c '{script}'", env!("CARGO_BIN_EXE_drover"), placed.id);
    let mut terminal = Command::new("script");
    terminal.args(["-qec", &in_terminal, "/dev/null"]).env("DROVER_ADDR", cluster.api.url());
    let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let (keys, mut keyboard) = (placed.dir().join("main/local/keys"), terminal.stdin.take().unwrap());
    until("the command to read", || keys.exists());
    // Ctrl-P and Ctrl-Q, which detach from Docker's own.
    keyboard.write_all(b"\x10\x11").unwrap();
    until("the keys to arrive", || fs::read(&keys).unwrap() == b"\x10\x11");
    assert!(terminal.wait().unwrap().success());
}
