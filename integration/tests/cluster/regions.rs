//! Federated regions: what is forwarded, who judges it, and what a dead region costs.

use std::net::TcpStream;
use std::thread;

use drover_integration::harness::{Cluster, PATIENCE, Shape, text, until, until_equal};
use drover_proto::v1::job_service_client::JobServiceClient;
use drover_proto::v1::{JobSource, RunJobRequest, SourceFile};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster;

fn region(name: &str) -> Shape {
    cluster().flag("region", name)
}

fn until_federated(regions: [&Cluster; 2]) {
    for region in regions {
        until_equal("the regions", || region.api.get("/v1/regions"), json!(["east", "west"]));
    }
}

fn job_ids(cluster: &Cluster, query: &str) -> Vec<String> {
    cluster.api.list(&format!("/v1/jobs{query}")).iter().map(|job| text(&job["ID"])).collect()
}

#[test]
fn reads_writes_and_streams_reach_their_region_and_a_dead_one_harms_no_other() {
    let mut west = region("west").start();
    let mut east = region("east").flag("join-region", west.api.url()).start();
    until_federated([&west, &east]);
    let (cli, in_east) = (west.cli(), "region = \"east\"");
    cli.run(&["region", "list"]).exited(0).said(&format!("east  127.0.0.1:{}", east.ports().first()));

    // The job's own region, by the CLI, by Nomad's API and by gRPC.
    west.run(&east.journal.service("web", "echo $NOMAD_REGION; stay").in_job(in_east)).exited(0);
    let [web] = east.journal.until_live("web");
    let idle = |id| east.journal.service(id, "stay").count(0).in_job(in_east);
    let as_json = |id| cli.clone().input(idle(id)).ok(&["job", "run", "-output", "-"]);
    west.api.send("PUT", "/v1/jobs", as_json("by-http")).json();
    let file = Some(SourceFile { name: "job.hcl".into(), text: idle("by-grpc").to_string().into() });
    let request = RunJobRequest { source: Some(JobSource { file, ..JobSource::default() }), ..Default::default() };
    west.api.block_on(JobServiceClient::new(west.api.channel()).run_job(request)).unwrap();
    let torn = west.api.send("PUT", "/v1/jobs?region=west", as_json("torn"));
    assert_eq!((torn.status, torn.body.contains("its body is for region \"east\"")), (400, true), "{torn:?}");
    assert_eq!(job_ids(&west, "?region=east"), ["by-grpc", "by-http", "web"]);
    assert!(job_ids(&west, "").is_empty() && job_ids(&east, "?region=west").is_empty());

    until_equal("the log", || cli.run(&["alloc", "logs", "-region=east", &web.alloc]).stdout, "east\n");
    assert_eq!(
        cli.clone().input("quiet").ok(&["exec", "-region=east", &web.alloc, "/usr/bin/tr", "a-z", "A-Z"]),
        "QUIET"
    );
    let address = west.api.url().strip_prefix("http://").unwrap();
    let query = "region=east&task=main&command=[%22/bin/echo%22,%22hi%22]";
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let url = format!("ws://{address}/v1/client/allocation/{}/exec?{query}", web.alloc);
    let (mut socket, _) = tungstenite::client(url, stream).unwrap();
    until("the command's output", || {
        let message = serde_json::from_slice::<Value>(&socket.read().unwrap().into_data());
        message.is_ok_and(|message| message["stdout"]["data"] == "aGkK")
    });
    let before = west.api.send("GET", "/v1/namespaces?region=east", "");
    let waiting = format!("/v1/namespaces?region=east&index={}", before.headers["x-nomad-index"].to_str().unwrap());
    thread::scope(|scope| {
        let woken = scope.spawn(|| west.api.list(&waiting));
        cli.ok(&["namespace", "apply", "-region=east", "new"]);
        assert_eq!(woken.join().unwrap().len(), 2);
    });

    // An address that has come to be another region's must not send a request round in circles.
    cli.ok(&["region", "join", "north", address]);
    assert!(west.api.send("GET", "/v1/jobs?region=north", "").body.contains("by mistake"));
    cli.ok(&["region", "forget", "north"]);
    cli.run(&["job", "status", "-region=north"]).refused("can't forward to region \"north\"");

    let is_unanswered = |west: &Cluster| {
        let answer = west.api.send("GET", "/v1/jobs?region=east", "");
        assert_eq!(
            (answer.status, answer.body.starts_with("region \"east\" does not answer")),
            (503, true),
            "{answer:?}"
        );
    };
    east.freeze("gateway-1");
    is_unanswered(&west);
    west.run(&west.journal.service("local", "stay")).exited(0);
    east.thaw("gateway-1");
    east.end(Signal::TERM).exited(0);
    is_unanswered(&west);
    cli.run(&["job", "status", "-region=east"]).refused("region \"east\" does not answer");

    // West was never told of east by a flag, and east is not there to tell it again.
    west.end(Signal::TERM).exited(0);
    west.start_again();
    assert_eq!(west.api.get("/v1/regions"), json!(["east", "west"]));
    east.start_again();
    assert_eq!((job_ids(&west, "?region=east").len(), job_ids(&east, "?region=west")), (3, vec!["local".to_owned()]));
}

#[test]
fn with_tls_and_acls_joining_takes_authority_and_each_region_judges_its_own_tokens() {
    let west = region("west").nodes(0).tls().acl().start();
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "6f1c0e0e-3d0a-4b53-9d4c-0d6a3e0f7a11").unwrap();
    let east = region("east").nodes(0).tls().acl().flag("tls-authority", west.data().join("tls/authority").display());
    let east = east.flag("join-region", west.api.url()).flag("join-region-token-file", token.path().display()).start();
    let log = || std::fs::read_to_string(east.data().join("logs/gateway-1.log")).unwrap();
    until("the join to be refused", || log().contains("Permission denied"));
    assert_eq!(west.api.get("/v1/regions"), json!(["west"]));
    std::fs::write(&token, west.api.token().unwrap()).unwrap();
    until_federated([&west, &east]);

    let status = |token, path| west.api.bearing(token).send("GET", path, "").status;
    for (token, here, there) in [(west.api.token(), 200, 403), (east.api.token(), 403, 200), (None, 403, 403)] {
        assert_eq!((status(token, "/v1/jobs"), status(token, "/v1/jobs?region=east")), (here, there));
    }
    let job = east.journal.service("web", "stay").count(0).in_job("region = \"east\"");
    west.run(&job).refused("Permission denied");
    west.cli().env("DROVER_TOKEN", east.api.token().unwrap()).input(&job).ok(&["job", "run", "-detach", "-"]);
    assert_eq!(job_ids(&east, ""), ["web"]);

    // The token must not go to a gateway that can't prove that it is of the region that was asked for.
    west.cli().ok(&["region", "join", "north", east.api.url().strip_prefix("https://").unwrap()]);
    let answer = west.api.send("GET", "/v1/jobs?region=north", "");
    assert_eq!((answer.status, answer.body.contains("not valid for name")), (503, true), "{answer:?}");
}
