//! A periodic job as people wrote them for HCL1: an image from an artifact, a secret from Vault, and a static port.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::thread;

use drover_integration::harness::docker::Image;
use drover_integration::harness::{text, until_some};

use super::Placed;
use crate::cluster;
use crate::vault::Vault;

const JOB: &str = r#"
job "backup"
{
	type = "batch"
	periodic
	{
		cron = "0 0 29 2 *"
		prohibit_overlap = true
	}
	meta { BUILD = "7" }
	group copy
	{
		count = 2
		task main
		{
			driver = "docker"
			kill_timeout = "10ms"
			artifact
			{
				source = "http://SERVER/backup-${NOMAD_META_BUILD}.tgz"
				options { archive = false }
			}
			config
			{
				image = "IMAGE"
				load = "backup-${NOMAD_META_BUILD}.tgz"
				args = ["sh", "-c", "echo $PASSWORD at $NOMAD_ADDR_status; sleep 600"]
			}
			vault { policies = ["app"] }
			template
			{
				data = "PASSWORD={{with secret \"secret/data/app\"}}{{.Data.data.password}}{{end}}"
				destination = "secrets/env"
				env = true
			}
			resources
			{
				network
				{
					mbits = 10
					port "status" { static = PORT }
				}
			}
		}
	}
}"#;

/// Answers every request with `body`, and returns its address.
fn serve(body: Vec<u8>) -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    address
}

#[test]
fn it_waits_for_its_port_on_one_node_and_runs_twice_on_two() {
    let (Some(image), Some(vault)) = (Image::build(), Vault::start(&[])) else { return };
    let addresses = ["node-1:advertise-ip=127.0.0.2", "node-2:advertise-ip=127.0.0.3"].map(String::from);
    let flags = vault.client_flags().into_iter().chain(addresses);
    let cluster = flags.fold(cluster().nodes(2), |shape, flag| shape.client_flag(flag)).start();
    // One of the cluster's own block that it does not use.
    let (cli, port) = (cluster.cli(), cluster.ports().first() + 450);
    let job = JOB.replace("SERVER", &serve(image.take_archive())).replace("IMAGE", &image.name);

    cli.ok(&["node", "eligibility", "-disable", "node-2"]);
    cli.clone().input(job.replace("PORT", &port.to_string())).ok(&["job", "run", "-"]);
    cli.run(&["job", "periodic", "force", "backup"]).exited(2).said(&format!("port {port}"));
    let child = text(&cluster.api.list("/v1/jobs?prefix=backup/")[0]["ID"]);
    let placed = |position: usize| Placed {
        cluster: &cluster,
        id: until_some("an allocation", || Some(text(&cluster.allocs(&child).get(position)?["ID"]))),
    };
    placed(0).until_said(&format!("two at 127.0.0.2:{port}"));
    assert!(placed(0).events().contains("Loading image") && cluster.allocs(&child).len() == 1);

    cli.ok(&["node", "eligibility", "-enable", "node-2"]);
    placed(1).until_said(&format!("two at 127.0.0.3:{port}"));
    cluster.until_statuses(&child, &["running", "running"]);
}
