//! Variables: both APIs, the commands, and what is left on disk.

use std::fs;
use std::path::Path;

use drover_integration::harness::Cluster;
use drover_proto::v1::PutVariableRequest;
use drover_proto::v1::variable_service_client::VariableServiceClient;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{cluster, drover};

const SECRET: &str = "swordfish-7c1e";

/// The files below `directory` that hold `text`.
pub fn files_holding(directory: &Path, text: &str) -> Vec<String> {
    let search = |entry: fs::DirEntry| {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() {
            return files_holding(&path, text);
        }
        let holds = kind.is_file() && String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).contains(text);
        Vec::from_iter(holds.then(|| path.display().to_string()))
    };
    fs::read_dir(directory).into_iter().flatten().flatten().flat_map(search).collect()
}

#[test]
fn variables_are_checked_and_set_through_every_front() {
    let cluster = cluster().start();
    let (cli, api) = (cluster.cli(), &cluster.api);
    cli.clone().input("two\nlines").ok(&["var", "put", "team/db", "user=a=b", "key=-", "at=\\@home"]);
    let first = api.get("/v1/var/team/db");
    assert_eq!(first["Items"], json!({ "user": "a=b", "key": "two\nlines", "at": "@home" }));
    assert_eq!(cli.ok(&["var", "get", "-item", "key", "team/db"]), "two\nlines");

    cli.run(&["var", "put", "team/db", "user=blind"]).refused("Check-and-Set conflict");
    let conflict = api.send("PUT", "/v1/var/team/db?cas=1", json!({ "Items": { "user": "late" } }));
    assert_eq!((conflict.status, serde_json::from_str::<Value>(&conflict.body).unwrap()), (409, first.clone()));
    assert_eq!(api.send("DELETE", "/v1/var/team/db?cas=1", "").status, 409);

    let index = &first["ModifyIndex"];
    let second = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| api.get(&format!("/v1/var/team/db?index={index}")));
        cli.ok(&["var", "put", "team/other", "unrelated=yes"]);
        let second = api.put(&format!("/v1/var/team/db?cas={index}"), &json!({ "Items": { "password": SECRET } }));
        assert_eq!(waiting.join().unwrap(), second);
        second
    });
    assert_eq!(second["CreateIndex"], first["CreateIndex"]);

    let resend = || {
        let items = [("a".to_owned(), "b".to_owned())].into();
        let (path, request_id) = ("once".to_owned(), "the same".to_owned());
        let request = PutVariableRequest { path, items, check_index: Some(0), request_id, ..Default::default() };
        api.block_on(VariableServiceClient::new(api.channel()).put_variable(request)).unwrap().into_inner()
    };
    assert_eq!(resend(), resend());

    let listed = api.list("/v1/vars?prefix=team");
    assert_eq!(Vec::from_iter(listed.iter().map(|it| &it["Path"])), ["team/db", "team/other"]);
    assert!(!format!("{listed:?} {}", cli.ok(&["var", "list", "-json"])).contains(SECRET));

    for (path, items, said) in [
        ("a.b", json!({ "a": "b" }), "must be words"),
        ("a?lock-acquire", json!({ "a": "b" }), "no locks"),
        ("nomad/mine", json!({ "a": "b" }), "only nomad/jobs"),
        ("a", json!({}), "at least one item"),
        ("a", json!({ "pin": 1234 }), "values are strings"),
        ("a", json!({ "a": "b".repeat(64 << 10) }), "above the limit"),
    ] {
        let answer = api.send("PUT", &format!("/v1/var/{path}"), json!({ "Items": items }));
        assert!(answer.status == 400 && answer.body.contains(said), "{answer:?}");
    }

    cli.ok(&["namespace", "apply", "qa"]);
    cli.ok(&["var", "put", "-namespace", "qa", "team/db", "user=qa"]);
    assert_eq!(api.list("/v1/vars?namespace=*&prefix=team/db").len(), 2);
    cli.run(&["namespace", "delete", "qa"]).refused("purge it first");
    cli.ok(&["var", "purge", "-namespace", "qa", "team/db"]);
    cli.ok(&["namespace", "delete", "qa"]);
    assert_eq!(api.get("/v1/var/team/db"), second);
}

fn restart_with_keyring(cluster: &mut Cluster, keyring: &str) {
    cluster.end(Signal::TERM);
    fs::write(cluster.data().join("keyring"), keyring).unwrap();
    cluster.start_again();
}

#[test]
fn variables_are_on_disk_only_sealed_and_outlive_a_change_of_key() {
    let mut cluster = cluster().start();
    let (cli, keyring) = (cluster.cli(), cluster.data().join("keyring"));
    cli.ok(&["var", "put", "easily/found", &format!("password={SECRET}")]);
    assert_ne!(files_holding(cluster.data(), "easily/found"), [""; 0]);
    assert_eq!(files_holding(cluster.data(), SECRET), [""; 0]);

    drover().ok(&["keyring", "add", keyring.to_str().unwrap()]);
    let keys = fs::read_to_string(&keyring).unwrap();
    let (old, new) = keys.split_once('\n').unwrap();
    restart_with_keyring(&mut cluster, new);
    cli.run(&["var", "get", "easily/found"]).refused("give every replica the same --keyring");
    cli.run(&["var", "put", "another", "a=b"]).refused("give every replica the same --keyring");

    restart_with_keyring(&mut cluster, &format!("{new}{old}"));
    let stored = cli.ok(&["var", "get", "-json", "easily/found"]);
    cli.clone().input(stored).ok(&["var", "put", "-force", "easily/found", "-"]);
    restart_with_keyring(&mut cluster, new);
    assert_eq!(cli.ok(&["var", "get", "-item", "password", "easily/found"]), SECRET);
}
