//! Limits on time. They only wait, so lanes of about two minutes run side by side.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use drover_integration::harness::{Cluster, PATIENCE, Ports, until, until_after, until_equal};
use drover_model::Role;
use drover_proto::internal::state_service_client::StateServiceClient;
use drover_proto::internal::{Feed, SubscribeRequest};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::Trial;
use crate::hostile::padded_job;

const MINUTE: Duration = Duration::from_secs(60);

pub const LANES: [&[Trial]; 5] = [LONGEST, OTHERS, DEV, STREAM, PLUGINS];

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
        let answer = cluster.while_frozen("state-1", || cluster.api.send("GET", "/v1/jobs", ""));
        assert_eq!(answer.status, 503);
    }),
    ("Time for history to answer; to catch up before it does", |cluster| {
        let outcome = cluster.while_frozen("history-1", || cluster.cli().run(&["history", "jobs"]));
        outcome.exited(1).said("history");
    }),
    ("The wait for a gateway's first answer", |cluster| {
        let outcome = cluster.while_frozen("gateway-1", || cluster.cli().run(&["job", "status"]));
        outcome.exited(1);
    }),
    ("Time for a body to arrive", |cluster| {
        let answer = cluster.api.send_bytes("PUT /v1/jobs HTTP/1.1\r\ncontent-length: 9", b"{", PATIENCE * 2);
        assert_eq!(answer.unwrap().0, 400);
    }),
    ("The wait for usage in `alloc status` and `node status`", |cluster| {
        let outcome = cluster.while_frozen("node-1", || cluster.cli().run(&["node", "status", "node-1"]));
        outcome.exited(0).said("unknown");
    }),
    ("Time for the node to dial", |cluster| {
        let answer = cluster.while_frozen("node-1", || cluster.api.send("GET", "/v1/client/stats?node_id=node-1", ""));
        assert_eq!(answer.status, 503, "{answer:?}");
    }),
    ("Time for a TLS handshake", |_| {
        let secure = crate::cluster().nodes(0).tls().start();
        let mut socket = TcpStream::connect(("127.0.0.1", secure.ports().first())).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.read_to_end(&mut Vec::new()).unwrap();
    }),
];

const DEV: &[Trial] = &[("The wait for `drover dev`'s cluster to come up", |_| {
    let (ports, data) = (Ports::claim(), TempDir::new().unwrap());
    let flags = [format!("--port={}", ports.first()), format!("--data-dir={}", data.path().display())];
    // Its gateway then wants a token, which it does not know of.
    let mut dev = crate::drover().env("DROVER_ACL", true).spawn(&["dev", "--nodes=0", &flags[0], &flags[1]]);
    until_after(2 * MINUTE, "it to give up", || !dev.is_running());
    dev.finish().exited(1).said("not up after 120s").said("Permission denied");
})];

const STREAM: &[Trial] = &[
    ("Time for which a change stream may go unread", |cluster| {
        let (replica, start) = (cluster.api_of("state-1"), Instant::now());
        let request =
            drover_serve::call(Role::Scheduler, SubscribeRequest { feed: Feed::Planning.into(), after: None });
        let _unread = replica.block_on(StateServiceClient::new(replica.channel()).subscribe(request)).unwrap();
        // Several times what the connection buffers.
        for n in 0..40 {
            cluster.api.put("/v1/jobs", &padded_job(&format!("large-{n}"), 200 << 10));
        }
        until_after(MINUTE, "it to be dropped", || {
            replica.metric("drover_state_subscribers_dropped_total") == Some(1.0)
        });
        assert!(start.elapsed() >= MINUTE);
    }),
    ("Resending a call while there is no leader or the gateway is away", |_| {
        let (cluster, start) = (crate::cluster().nodes(0).replicas(3).start(), Instant::now());
        let write = || cluster.cli().run(&["namespace", "apply", "late"]);
        cluster.while_frozen("state-2", || cluster.while_frozen("state-3", write)).exited(1).said("can't reach");
        assert!(start.elapsed() >= MINUTE / 2);
    }),
];

const PLUGINS: &[Trial] = &[
    ("Networks that one node builds or takes down at once", |_| {
        let plugins = Plugins::new();
        let cluster = plugins.cluster(9);
        until_equal("the plugins", || plugins.stuck().len(), 8);
        // A task's directory is the last thing before its network.
        let allocs = || fs::read_dir(cluster.data().join("node-1/alloc")).unwrap().flatten();
        until_equal("the directories", || allocs().filter(|it| it.path().join("main/tmp").exists()).count(), 9);
        assert_eq!(plugins.stuck().len(), 8);
        plugins.mend();
        plugins.stuck().iter().for_each(|&pid| kill_process(pid, Signal::KILL).unwrap());
        cluster.until_statuses("networked", &["complete"; 9]);
    }),
    ("One run of a CNI plugin", |_| {
        let (plugins, start) = (Plugins::new(), Instant::now());
        let cluster = plugins.cluster(1);
        until_equal("the plugin", || plugins.stuck().len(), 1);
        plugins.mend();
        until_after(MINUTE, "the second try", || !cluster.journal.runs("networked").is_empty());
        assert!(start.elapsed() >= MINUTE);
        until("the first to be gone", || !Path::new(&format!("/proc/{}", plugins.stuck()[0])).exists());
    }),
];

/// A `loopback` plugin, which is all that the mode `none` runs. It hangs until it is mended.
struct Plugins(TempDir);

impl Plugins {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let script = r#"#!/bin/sh
            cd "$CNI_PATH"
            [ "$CNI_COMMAND" = DEL ] || [ -e mended ] || { echo $$ >>stuck; exec sleep 180; }
            echo {}"#;
        let path = directory.path().join("loopback");
        fs::write(&path, script).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755))).unwrap();
        Self(directory)
    }

    /// With a job of this many allocations, which need the plugin.
    fn cluster(&self, count: u32) -> Cluster {
        let cluster = crate::cluster().client_flag(format!("cni-path={}", self.0.path().display())).start();
        cluster.submit(&cluster.journal.batch("networked", "").count(count).in_group("network { mode = \"none\" }"));
        cluster
    }

    fn stuck(&self) -> Vec<Pid> {
        let noted = fs::read_to_string(self.0.path().join("stuck")).unwrap_or_default();
        noted.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }

    fn mend(&self) {
        fs::write(self.0.path().join("mended"), "").unwrap();
    }
}
