//! Limits on time. They only wait, so two lanes of about two minutes run side by side.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use drover_integration::harness::{Cluster, PATIENCE};

use super::Trial;

pub const LANES: [&[Trial]; 2] = [LONGEST, OTHERS];

const LONGEST: &[Trial] = &[("Time for HTTP/1 headers to arrive", |cluster| {
    // One that has said nothing at all, and one that has begun.
    let sockets = [&b""[..], b"GET /v1/jobs HTTP/1.1\r\n"].map(|sent| {
        let mut socket = cluster.api.open_socket();
        socket.write_all(sent).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(180))).unwrap();
        socket
    });
    for mut socket in sockets {
        socket.read_to_end(&mut Vec::new()).unwrap();
    }
})];

const OTHERS: &[Trial] = &[
    ("The wait for a leader", |cluster| {
        let answer = while_frozen(cluster, "state-1", || cluster.api.send("GET", "/v1/jobs", ""));
        assert_eq!(answer.status, 503);
    }),
    ("Time for history to answer; to catch up before it does", |cluster| {
        let outcome = while_frozen(cluster, "history-1", || cluster.cli().run(&["history", "jobs"]));
        outcome.exited(1).said("history");
    }),
    ("The wait for a gateway's first answer", |cluster| {
        let outcome = while_frozen(cluster, "gateway-1", || cluster.cli().run(&["job", "status"]));
        outcome.exited(1);
    }),
    ("Time for a body to arrive", |cluster| {
        let answer = cluster.api.send_bytes("PUT /v1/jobs HTTP/1.1\r\ncontent-length: 9", b"{", PATIENCE * 2);
        assert_eq!(answer.unwrap().0, 400);
    }),
    ("The wait for usage in `alloc status` and `node status`", |cluster| {
        let outcome = while_frozen(cluster, "node-1", || cluster.cli().run(&["node", "status", "node-1"]));
        outcome.exited(0).said("unknown");
    }),
    ("Time for the node to dial", |cluster| {
        let answer = while_frozen(cluster, "node-1", || cluster.api.send("GET", "/v1/client/stats?node_id=node-1", ""));
        assert_eq!(answer.status, 503, "{answer:?}");
    }),
    ("Time for a TLS handshake", |_| {
        let secure = crate::cluster().nodes(0).tls().start();
        let mut socket = TcpStream::connect(("127.0.0.1", secure.ports().first())).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.read_to_end(&mut Vec::new()).unwrap();
    }),
];

fn while_frozen<T>(cluster: &Cluster, process: &str, work: impl FnOnce() -> T) -> T {
    cluster.freeze(process);
    let outcome = work();
    cluster.thaw(process);
    outcome
}
