//! The web UI in Chromium. The tests themselves are in integration/ui, since their driver is Python's.

use std::io::{Read, Write};
use std::path::Path;

use drover_integration::harness::{needs, until_equal};

use crate::drover;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../integration/ui");

#[test]
fn the_pages_work_in_chromium() {
    let python = Path::new(TESTS).join(".venv/bin/python");
    if needs::program("chromium").is_none() || !needs::met(python.exists(), "Playwright, which .ci/install installs") {
        return;
    }
    let binary = drover().command(&[]).get_program().to_owned();
    let mut pytest = std::process::Command::new(python);
    let output = pytest.args(["-m", "pytest"]).current_dir(TESTS).env("DROVER_TEST_BINARY", binary).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}{stderr}");
}

/// The head of a call as a page makes it, on a connection that ends with its answer.
fn head(call: &str, host: &str, length: usize) -> String {
    let usual = "content-type: application/json\r\nauthorization: Bearer made-up\r\nconnection: close";
    format!("POST /ui/api/{call} HTTP/1.1\r\nhost: {host}\r\n{usual}\r\ncontent-length: {length}\r\n\r\n")
}

#[test]
fn the_bridge_gives_a_stranger_neither_the_bootstrap_nor_much_memory() {
    let cluster = crate::cluster().nodes(0).acl().start();
    let answer = |request: String| {
        let (mut socket, mut answer) = (cluster.api.open_socket(), Vec::new());
        socket.write_all(request.as_bytes()).unwrap();
        // A refusal may close the connection with some of the request unread.
        let _ = socket.read_to_end(&mut answer);
        String::from_utf8(answer).unwrap()
    };
    for call in ["AclService/BootstrapAcl", "AclService/%42ootstrapAcl"] {
        let is_refused_by_name = |host| answer(head(call, host, 2) + "{}").contains("--allow-host");
        assert_eq!(["stranger.example", "localhost"].map(is_refused_by_name), [true, false]);
    }

    let call = |length| head("ClusterService/GetCluster", "localhost", length);
    let status = |length: usize| answer(format!("{}{{}}{}", call(length), " ".repeat(length - 2)))[9..12].to_owned();
    let mut stalled = Vec::new();
    let with_another = || {
        stalled.push(cluster.api.open_socket());
        stalled.last().unwrap().write_all(call(1 << 20).as_bytes()).unwrap();
        status(20_000)
    };
    until_equal("a large body to be refused", with_another, "429");
    assert!(stalled.len() >= 8 && status(2) == "200");
    drop(stalled);
    until_equal("room again", || status(20_000), "200");
}
