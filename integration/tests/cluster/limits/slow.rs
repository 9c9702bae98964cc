//! Limits that take a long wait, or a great many records, to reach.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use drover_integration::harness::{Cluster, PATIENCE, text, until, until_equal};
use drover_model::access::{AccessCommand, Digest, TokenKind};
use drover_model::{Contents, Items, OperatorCommand, Role, VariableKey};
use drover_proto::internal::state_service_client::StateServiceClient;
use drover_proto::internal::{Feed, SubscribeRequest};
use serde_json::json;

use super::nodes::start;
use super::records::{policy, taken, unlike_groups};
use super::{Trial, edge_of};

pub const TRIALS: &[Trial] = &[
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
    ("Time for HTTP/1 headers to arrive", |cluster| {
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
    }),
    ("A snapshot to restore", |cluster| {
        let head = format!("PUT /v1/operator/snapshot HTTP/1.1\r\ncontent-length: {}", (256 << 20) + 1);
        assert_eq!(cluster.api.send_bytes(&head, b"", PATIENCE).unwrap().0, 413);
        let answer = cluster.api.send("PUT", "/v1/operator/snapshot", " ".repeat(256 << 20));
        assert!(answer.body.contains("the snapshot can't be used"), "{answer:?}");
    }),
    ("Tokens, join tokens included; policies", |cluster| {
        assert_eq!(taken(cluster, 10_001, policy), 10_000);
        let token = |number: usize| {
            let digest = Digest([number.to_le_bytes(); 4].concat().try_into().unwrap());
            OperatorCommand::Access(AccessCommand::CreateToken {
                digest,
                name: String::new(),
                kind: TokenKind::Management,
                lifetime: None,
            })
        };
        let known = cluster.api.list("/v1/acl/tokens");
        assert_eq!(taken(cluster, 100_000, token), 100_000 - known.len(), "beside {}", text(&known[0]["Name"]));
    }),
    ("Variables in the cluster", |cluster| {
        let put = |number| {
            let contents = Contents::Open(Items([("a".into(), "b".into())].into()));
            OperatorCommand::PutVariable {
                key: VariableKey::new("default", format!("v{number}")),
                contents,
                expect: None,
            }
        };
        assert_eq!(taken(cluster, 99_999, put), 99_999);
        edge_of(100_000, [200, 409], |n| {
            cluster.api.send("PUT", &format!("/v1/var/v{n}"), json!({ "Items": { "a": "b" } }))
        });
    }),
    ("Distinct asks in `demand`", |cluster| {
        cluster.api.put("/v1/jobs", &unlike_groups("some", 0..600));
        cluster.api.put("/v1/jobs", &unlike_groups("more", 600..1007));
        until_equal("what is left out", || cluster.api.get("/v1/demand")["OmittedAllocations"].as_u64(), Some(7));
    }),
    ("HCL jobs, and JSON ones above 32 KiB, that one gateway is reading", |cluster| {
        let body =
            json!({ "JobHCL": "locals { a = [for a in range(9999) : [for b in range(9999) : 1]] }" }).to_string();
        let head = format!("PUT /v1/jobs/parse HTTP/1.1\r\ncontent-length: {}", body.len());
        let request =
            format!("{head}\r\nhost: localhost\r\nx-nomad-token: {}\r\n\r\n{body}", cluster.api.token().unwrap());
        let mut waiting = Vec::new();
        until("one to be refused", || {
            waiting.extend(
                (0..100).map(|_| cluster.api.open_socket()).inspect(|mut it| it.write_all(request.as_bytes()).unwrap()),
            );
            cluster.api.send_bytes(&head, body.as_bytes(), PATIENCE / 100).is_some_and(|(status, _)| status == 429)
        });
        assert!(waiting.len() > 1000);
    }),
    ("Entries of a directory that is listed", |cluster| {
        let alloc = start(cluster, "full", |_| {});
        cluster.until_statuses("full", &["running"]);
        let directory = cluster.data().join("node-1/alloc").join(&alloc).join("alloc/data");
        (1..100_000).for_each(|name| fs::write(directory.join(name.to_string()), "").unwrap());
        edge_of(100_000, [200, 400], |last| {
            fs::write(directory.join(last.to_string()), "").unwrap();
            cluster.api.send("GET", &format!("/v1/client/fs/ls/{alloc}?path=alloc/data"), "")
        });
    }),
    ("Commands that run inside one exec or raw_exec task at once; the length of one", |cluster| {
        let (alloc, cli) = (text(&cluster.allocs("full")[0]["ID"]), cluster.cli());
        let mut running =
            Vec::from_iter((0..64).map(|_| cli.spawn(&["alloc", "exec", &alloc, "sh", "-c", "echo in; sleep 120"])));
        running.iter_mut().for_each(|command| command.until_said("in"));
        cli.run(&["alloc", "exec", &alloc, "true"]).said("64 commands are running");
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
    ("Change streams on the leader: of brokers and schedulers; of event streams", |cluster| {
        let state = StateServiceClient::new(cluster.api_of("state-1").channel());
        let open = async |feed: Feed| {
            let request = drover_serve::call(Role::Gateway, SubscribeRequest { feed: feed.into(), after: None });
            state.clone().subscribe(request).await.map_err(|status| status.code())
        };
        // So that each has little to replay.
        taken(cluster, 100, |_| OperatorCommand::Note(drover_model::Upkeep::Restored(Default::default())));
        let streams = Vec::from_iter((0..4096).map(|_| cluster.api.block_on(open(Feed::Recent)).unwrap()));
        assert_eq!(cluster.api.block_on(open(Feed::Recent)).unwrap_err(), tonic::Code::ResourceExhausted);
        cluster.api.block_on(open(Feed::Planning)).unwrap();
        drop(streams);
    }),
];

fn while_frozen<T>(cluster: &Cluster, process: &str, work: impl FnOnce() -> T) -> T {
    cluster.freeze(process);
    let outcome = work();
    cluster.thaw(process);
    outcome
}
