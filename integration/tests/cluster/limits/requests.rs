//! The size of a request and of its parts.

use drover_integration::harness::{Cluster, PATIENCE};
use serde_json::{Value, json};
use tonic::Code;

use super::{Trial, edge, edge_of, group_edge, letters};
use crate::hostile::job;

const CENTURY_NANOS: usize = 100 * 365 * 86_400 * 1_000_000_000;

pub const TRIALS: &[Trial] = &[
    ("A body or message that holds a job", |cluster| {
        let body = job("trial").to_string();
        let padded = format!("{body}{}", " ".repeat((8 << 20) - body.len()));
        assert_eq!(cluster.api.send("PUT", "/v1/validate/job", padded).status, 200);
        let head = format!("PUT /v1/jobs HTTP/1.1\r\ncontent-length: {}", (8 << 20) + 1);
        assert_eq!(cluster.api.send_bytes(&head, b"", PATIENCE).unwrap().0, 413);
        message_edge(cluster, "/drover.v1.JobService/ListJobs", 8 << 20);
    }),
    ("The counts of a job's groups together; the groups of a system or sysbatch job", |cluster| {
        edge(cluster, "/v1/job/crowd/plan", 25, |groups| with_groups("system", &vec![1; groups]));
        edge(cluster, "/v1/job/crowd/plan", 50_000, |last| with_groups("batch", &[100_000, 100_000, last]));
        cluster.api.put("/v1/jobs", &with_groups("service", &[100_000, 100_000, 0]));
        let scale = |count| json!({ "Target": { "Group": "g2" }, "Count": count });
        edge(cluster, "/v1/job/crowd/scale", 50_000, scale);
        cluster.api.send("DELETE", "/v1/job/crowd?purge=true", "").json();
    }),
    (
        "A job's constraints, affinities, spreads, their targets and its datacenters, each counted for every group that it applies to, as at least 64 bytes",
        |cluster| {
            let rule = |size: usize| json!([{ "LTarget": "a", "Operand": "set_contains", "RTarget": letters(size - 1), "Weight": 1 }]);
            // Each of the two groups also counts the job's one datacenter.
            edge(cluster, "/v1/job/crowd/plan", (1 << 20) - 64, |size| {
                with("Affinities", rule(size), with_groups("batch", &[0; 2]))
            });
            let names = |count| (0..count).map(|n| format!("dc{n}")).collect();
            edge(cluster, "/v1/job/crowd/plan", 2048, |count| {
                with("Datacenters", names(count), with_groups("batch", &[0; 16]))
            });
        },
    ),
    ("Its spreads and `distinct_*` constraints, counted so, times its allocations", |cluster| {
        let apart = |body| with("Constraints", json!([{ "Operand": "distinct_hosts" }]), body);
        edge(cluster, "/v1/job/crowd/plan", 40_000, |count| {
            apart(with_groups("batch", &[&[0; 499][..], &[count]].concat()))
        });
        cluster.api.put("/v1/jobs", &apart(with_groups("service", &[0; 500])));
        edge(cluster, "/v1/job/crowd/scale", 40_000, |count| json!({ "Target": { "Group": "g0" }, "Count": count }));
        let keeping_counts = json!({ "Job": apart(with_groups("service", &[0; 501]))["Job"], "PreserveCounts": true });
        assert_eq!(cluster.api.send("PUT", "/v1/jobs", keeping_counts).status, 400);
        cluster.api.send("DELETE", "/v1/job/crowd?purge=true", "").json();
        let five = (0..5).map(|n| json!({ "Operand": "distinct_property", "LTarget": format!("${{meta.k{n}}}") }));
        edge(cluster, "/v1/job/crowd/plan", 20, |groups| {
            with("Constraints", five.clone().collect(), with_groups("system", &vec![1; groups]))
        });
    }),
    ("Keys in a job's `meta`; in `meta_required` or `meta_optional`; the length of one of those", |cluster| {
        let meta = |count| (0..count).map(|n| (format!("k{n}"), "")).collect();
        edge(cluster, "/v1/job/crowd/plan", 10_000, |count| with("Meta", meta(count), with_groups("batch", &[1])));
        let taking =
            |keys: Vec<String>| with("ParameterizedJob", json!({ "MetaOptional": keys }), with_groups("batch", &[1]));
        edge(cluster, "/v1/job/crowd/plan", 1000, |count| taking((0..count).map(|n| format!("k{n}")).collect()));
        edge(cluster, "/v1/job/crowd/plan", 128, |size| taking(vec![letters(size)]));
    }),
    ("Any other HTTP body", |cluster| {
        edge_of(256 << 10, [200, 413], |size| cluster.api.send("PUT", "/v1/namespace/a", " ".repeat(size)));
    }),
    ("Objects and lists in an HTTP body", |cluster| {
        edge_of(250_000, [200, 400], |count| {
            let lists = vec!["[]"; count - 2].join(",");
            let file = json!(drover_jobspec::EXAMPLE);
            cluster.api.send("PUT", "/v1/jobs/parse", format!(r#"{{"JobHCL": {file}, "Headers": [{lists}]}}"#))
        });
    }),
    ("A request from the [web UI](ui.md#limits)", |cluster| {
        let status = |size: usize| {
            let head = format!(
                "POST /ui/api/NodeService/ListNodes HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: {size}"
            );
            // One that is too large is refused before it is read.
            let body = if size > 1 << 20 { String::new() } else { format!("{{}}{}", " ".repeat(size - 2)) };
            cluster.api.send_bytes(&head, body.as_bytes(), PATIENCE).unwrap().0
        };
        // The pages send their token in another header.
        assert!(matches!([status(1 << 20), status((1 << 20) + 1)], [200 | 403, 413]));
    }),
    ("The text of `SearchJobs` or `SearchNodes`", |cluster| {
        let mut overview = drover_proto::v1::overview_service_client::OverviewServiceClient::new(cluster.api.channel());
        let codes = [256, 257].map(|size| {
            let mut request =
                tonic::Request::new(drover_proto::v1::SearchNodesRequest { text: letters(size), ..Default::default() });
            request.metadata_mut().insert("x-nomad-token", cluster.api.token().unwrap().parse().unwrap());
            cluster.api.block_on(overview.search_nodes(request)).map_or_else(|status| status.code(), |_| Code::Ok)
        });
        assert_eq!(codes, [Code::Ok, Code::InvalidArgument]);
    }),
    ("Any other gRPC message", |cluster| message_edge(cluster, "/drover.v1.NodeService/ListNodes", 4 << 20)),
    ("A constraint's regular expression, compiled", |cluster| {
        group_edge(cluster, 1, |group, size| {
            let pattern = format!("(a{{1000}}){{{}}}", [10, 1000][size - 1]);
            group["Constraints"] = json!([{ "LTarget": "${meta.a}", "Operand": "regexp", "RTarget": pattern }]);
        });
    }),
    (
        "Those of a job, each counted for every group that it applies to, as 16 KiB, 256 KiB, 1 MiB or 4 MiB",
        |cluster| {
            edge(cluster, "/v1/jobs/parse", 64, |groups| {
                let file = format!(
                    r#"job "j" {{
                constraint {{
                    attribute = "${{meta.a}}"
                    regexp = "(a{{1000}}){{60}}"
                }}
                dynamic "group" {{
                    for_each = range({groups})
                    labels = ["g${{group.value}}"]
                    content {{
                        task "t" {{
                            driver = "raw_exec"
                            config {{ command = "a" }}
                        }}
                    }}
                }}
            }}"#
                );
                json!({ "JobHCL": file, "Canonicalize": true })
            });
        },
    ),
    ("The nesting of a regular expression in a constraint, a filter or a template", |cluster| {
        let nested = |depth| format!("a{}", "+".repeat(depth));
        let rule = |depth| json!([{ "LTarget": "${meta.a}", "Operand": "regexp", "RTarget": nested(depth) }]);
        group_edge(cluster, 64, |group, depth| group["Constraints"] = rule(depth));
        let list = |depth| format!("/v1/jobs?filter=ID+matches+%22{}%22", nested(depth).replace('+', "%2B"));
        edge_of(64, [200, 400], |depth| cluster.api.send("GET", &list(depth), ""));
    }),
    ("A dispatch's payload", |cluster| {
        let base64 = |bytes: usize| "A".repeat((bytes * 4).div_ceil(3)) + ["", "==", "="][bytes % 3];
        edge(cluster, "/v1/job/parent/dispatch", 16 << 10, |size| json!({ "Payload": base64(size) }));
    }),
    ("The meta of a dispatch, a drain, a namespace or a node pool", |cluster| {
        for path in ["/v1/job/parent/dispatch", "/v1/namespace/a", "/v1/node/pool/a"] {
            edge(cluster, path, 64 << 10, |size| json!({ "Meta": { "a": letters(size - 1) } }));
        }
        let drain = |size: usize| json!({ "DrainSpec": {}, "Meta": { "a": letters(size - 1) } });
        edge_of(64 << 10, [404, 400], |size| cluster.api.send("PUT", &absent_node("drain"), drain(size)));
    }),
    ("An idempotency token, or the description of a namespace or a node pool", |cluster| {
        edge(cluster, "/v1/job/parent/dispatch", 1024, |size| json!({ "idempotency_token": letters(size) }));
        for path in ["/v1/namespace/a", "/v1/node/pool/a"] {
            edge(cluster, path, 1024, |size| json!({ "Description": letters(size) }));
        }
    }),
    ("An ACL policy's rules", |cluster| {
        let rules = |size: usize| json!({ "Rules": format!("{RULE}#{}", letters(size - RULE.len() - 1)) });
        edge_of(128 << 10, [200, 413], |size| cluster.api.send("PUT", "/v1/acl/policy/a", rules(size)));
    }),
    ("A policy's name; its description, or a token's name", |cluster| {
        let put =
            |size| cluster.api.send("PUT", &format!("/v1/acl/policy/{}", letters(size)), json!({ "Rules": RULE }));
        edge_of(128, [200, 400], put);
        edge(cluster, "/v1/acl/policy/a", 1024, |size| json!({ "Rules": RULE, "Description": letters(size) }));
        edge(cluster, "/v1/acl/token", 1024, |size| json!({ "Type": "management", "Name": letters(size) }));
    }),
    ("Policies of one token", |cluster| {
        edge(
            cluster,
            "/v1/acl/token",
            256,
            |count| json!({ "Type": "client", "Policies": numbered(count, |n| format!("p{n}").into()) }),
        );
    }),
    ("A token's lifetime", |cluster| {
        edge(cluster, "/v1/acl/token", CENTURY_NANOS, |nanos| json!({ "Type": "management", "ExpirationTTL": nanos }));
    }),
    ("The name of a namespace or a node pool", |cluster| {
        for path in ["/v1/namespace", "/v1/node/pools"] {
            edge(cluster, path, 128, |size| json!({ "Name": letters(size) }));
        }
    }),
    ("A task's `device` blocks; the `count` of one", |cluster| {
        let devices = |group: &mut Value, devices| group["Tasks"][0]["Resources"] = json!({ "Devices": devices });
        group_edge(cluster, 16, |group, count| devices(group, numbered(count, |n| json!({ "Name": format!("d{n}") }))));
        group_edge(cluster, 1024, |group, count| devices(group, json!([{ "Name": "gpu", "Count": count }])));
    }),
    ("The IDs and prefixes in one read", |cluster| {
        // The query's own few bytes count too.
        let list = |size: usize| cluster.api.send("GET", &format!("/v1/jobs?prefix={}", letters(size * 100)), "");
        edge_of(163, [200, 400], list);
    }),
    ("Topics of one event stream", |cluster| {
        for (count, status) in [(256, 200), (257, 400)] {
            let topics = String::from_iter((0..count).map(|n| format!("&topic=Job:j{n}")));
            let head = format!("GET /v1/event/stream?index=0{topics} HTTP/1.1");
            assert_eq!(cluster.api.send_bytes(&head, b"", PATIENCE).unwrap().0, status);
        }
    }),
    ("A scale's message; its meta, as JSON", |cluster| {
        edge(cluster, "/v1/job/web/scale", 1024, |size| json!({ "Message": letters(size) }));
        edge(
            cluster,
            "/v1/job/web/scale",
            2048,
            |size| json!({ "Meta": { "a": letters(size - r#"{"a":""}"#.len()) } }),
        );
    }),
    ("Evaluations deleted at once", |cluster| {
        // An HTTP body has no room for so many.
        let delete = |count| drover_model::OperatorCommand::DeleteEvals(vec![Default::default(); count]).into();
        let replies =
            crate::hostile::propose(cluster, drover_model::Role::Gateway, vec![delete(10_000), delete(10_001)]);
        let [within, past] = [0, 1].map(|at| replies[at].result.clone().unwrap_err().to_string());
        assert!(within.ends_with("not found") && past.ends_with("limit of 10000"), "{within}; {past}");
    }),
    ("Allocations or nodes that a scale names for removal", |cluster| {
        let scale =
            |count| cluster.api.send("PUT", "/v1/job/web/scale", json!({ "Count": 0, "Remove": vec!["none"; count] }));
        edge_of(1000, [404, 400], scale);
    }),
    ("A drain's deadline", |cluster| {
        let drain =
            |nanos| cluster.api.send("PUT", &absent_node("drain"), json!({ "DrainSpec": { "Deadline": nanos } }));
        edge_of(CENTURY_NANOS, [404, 400], drain);
    }),
    ("An error's text", |cluster| {
        let answer = cluster.api.send("GET", &format!("/v1/job/{}", letters(5000)), "");
        assert_eq!((answer.status, answer.body.len()), (404, 2048 + "...".len()));
    }),
    ("A group's services; their checks", |cluster| {
        group_edge(cluster, 64, |group, count| {
            group["Services"] = numbered(count, |n| json!({ "Name": format!("s{n}") }))
        });
        group_edge(cluster, 64, |group, count| {
            group["Services"] =
                json!([{ "Name": "s", "PortLabel": "80", "Checks": numbered(count, |n| check(n, SECOND, SECOND)) }]);
        });
    }),
    ("Their names, tags and meta", |cluster| {
        group_edge(cluster, 23, |group, kib| {
            group["Services"] = json!([{ "Name": "s", "Tags": [letters(kib << 10)] }])
        });
    }),
    ("A check's `interval` and `timeout`", |cluster| {
        let with = |group: &mut Value, check| {
            group["Services"] = json!([{ "Name": "s", "PortLabel": "80", "Checks": [check] }])
        };
        group_edge(cluster, 0, |group, less| with(group, check(0, SECOND - less, SECOND)));
        group_edge(cluster, 0, |group, less| with(group, check(0, SECOND, SECOND - less)));
    }),
    ("An image's name", |cluster| {
        group_edge(cluster, 512, |group, size| {
            group["Tasks"] = json!([{ "Name": "main", "Driver": "docker", "Config": { "image": letters(size) } }]);
        });
    }),
    ("A variable's path", |cluster| {
        let put =
            |size| cluster.api.send("PUT", &format!("/v1/var/{}", letters(size)), json!({ "Items": { "a": "b" } }));
        edge_of(128, [200, 400], put);
    }),
    ("The names and values of one variable", |cluster| {
        edge(cluster, "/v1/var/a", 64 << 10, |size| json!({ "Items": { "a": letters(size - 1) } }));
    }),
    ("A template's text", |cluster| {
        let with = |group: &mut Value, text: String| {
            group["Tasks"][0]["Templates"] = json!([{ "DestPath": "local/a", "EmbeddedTmpl": text }])
        };
        group_edge(cluster, 1 << 20, |group, size| with(group, letters(size)));
        group_edge(cluster, 100, |group, count| {
            with(group, format!("{{{{ if 1 }}}}{}{{{{ end }}}}", "{{ else if 1 }}".repeat(count)))
        });
        group_edge(cluster, 1, |group, size| {
            let depth = [90, 10_000][size - 1];
            with(group, "{{ if 1 }}".repeat(depth) + &"{{ end }}".repeat(depth));
        });
    }),
];

const RULE: &str = "node { policy = \"read\" }\n";
const SECOND: usize = 1_000_000_000;

fn absent_node(action: &str) -> String {
    format!("/v1/node/{}/{action}", drover_model::NodeId::MAX)
}

fn numbered(count: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

fn check(number: usize, interval: usize, timeout: usize) -> Value {
    json!({ "Name": format!("c{number}"), "Type": "tcp", "Interval": interval, "Timeout": timeout })
}

/// The message is one field that the method does not know.
fn message_edge(cluster: &Cluster, method: &str, limit: usize) {
    for (size, code) in [(limit, Code::Ok), (limit + 1, Code::OutOfRange)] {
        let mut bytes = [&[0][..], &(size as u32).to_be_bytes(), &[0xfa, 0x7f]].concat();
        // Its length takes four bytes, however short it is.
        let length = size - 6;
        bytes.extend([0, 7, 14].map(|shift| (length >> shift) as u8 | 0x80).into_iter().chain([(length >> 21) as u8]));
        bytes.resize(size + 5, 0);
        let status = cluster.api.call_bytes(&cluster.api.channel(), method, "", bytes, PATIENCE / 2).unwrap();
        assert_eq!(status.code(), code, "{status:?}");
    }
}

/// The job `crowd`, with a group for each count.
fn with_groups(kind: &str, counts: &[usize]) -> Value {
    let tasks = job("crowd")["Job"]["TaskGroups"][0]["Tasks"].take();
    let numbered = |(n, count): (usize, &usize)| json!({ "Name": format!("g{n}"), "Count": count, "Tasks": tasks });
    json!({ "Job": { "ID": "crowd", "Type": kind, "TaskGroups": Vec::from_iter(counts.iter().enumerate().map(numbered)) } })
}

fn with(field: &str, value: Value, mut body: Value) -> Value {
    body["Job"][field] = value;
    body
}
