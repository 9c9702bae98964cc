//! Limits that take a great many records, requests or bytes to reach.

use std::fs;

use drover_integration::harness::{PATIENCE, text, until, until_equal};
use drover_model::access::{AccessCommand, Digest, TokenKind};
use drover_model::{Contents, Items, OperatorCommand, VariableKey};
use serde_json::{Value, json};

use super::nodes::start;
use super::records::{policy, taken, unlike_groups};
use super::{Trial, edge, edge_of, letters};
use crate::hostile::{job, padded_job};

pub const TRIALS: &[Trial] = &[
    (
        "Its constraints, affinities and datacenters, each counted for every allocation of its groups, up to 10,000 a group",
        |cluster| {
            // The plan of the one that is taken is long enough to be made on a copy of the ledger. So this comes before
            // the trials that fill the ledger: a busy machine can't copy a full one within a call's patience.
            edge(cluster, "/v1/job/trial/plan", 1000, |rules| {
                let mut wide = job("trial");
                wide["Job"]["Datacenters"] = (0..rules).map(|number| format!("dc{number}")).collect();
                let group = &mut wide["Job"]["TaskGroups"][0];
                (group["Count"], group["Scaling"]) = (100_000.into(), Value::Null);
                wide
            });
        },
    ),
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
    ("An answer of the HTTP API", |cluster| {
        let mut parent = padded_job("padded", 1 << 20);
        (parent["Job"]["Type"], parent["Job"]["ParameterizedJob"]) = ("batch".into(), json!({}));
        cluster.api.put("/v1/jobs", &parent);
        cluster.api.flood("/v1/job/padded/dispatch", 4, (0..512).map(|_| "{}".to_owned()));
        // Half a gibibyte of JSON takes a debug build a quarter of a minute, when it has a core to itself.
        let whole = cluster.api.send_bytes("GET /v1/jobs?prefix=padded&meta=true HTTP/1.1", b"", PATIENCE * 5);
        let (status, answer) = whole.unwrap();
        assert!(status == 400 && answer.contains("512 MiB"), "{answer}");
        assert_eq!(cluster.api.list("/v1/jobs?prefix=padded&meta=true&per_page=3").len(), 3);
    }),
    ("Distinct asks in `demand`", |cluster| {
        cluster.api.put("/v1/jobs", &unlike_groups("some", 0..600));
        cluster.api.put("/v1/jobs", &unlike_groups("more", 600..1007));
        until_equal("what is left out", || cluster.api.get("/v1/demand")["OmittedAllocations"].as_u64(), Some(7));
    }),
    ("Its payload and meta, times the job's allocations, with 10,000 for a group that runs on each node", |cluster| {
        let mut parent = job("parent");
        (parent["Job"]["ID"], parent["Job"]["Datacenters"]) = ("wide".into(), json!(["nowhere"]));
        let group = &mut parent["Job"]["TaskGroups"][0];
        (group["Count"], group["Scaling"]) = (8192.into(), Value::Null);
        cluster.api.put("/v1/jobs", &parent);
        edge(cluster, "/v1/job/wide/dispatch", 32 << 10, |size| json!({ "Meta": { "a": letters(size - 1) } }));
    }),
    ("HCL jobs, and JSON ones above 32 KiB, that one gateway is reading", |cluster| {
        let body =
            json!({ "JobHCL": "locals { a = [for a in range(9999) : [for b in range(9999) : 1]] }" }).to_string();
        let head = format!("PUT /v1/jobs/parse HTTP/1.1\r\ncontent-length: {}", body.len());
        let mut waiting = Vec::new();
        until("one to be refused", || {
            waiting.extend((0..100).map(|_| cluster.api.abandon(&head, body.as_bytes())));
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
];
