//! What earlier versions stored. Each directory of `integration/stored` was made by its `write`, and is never changed.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use drover_client::lifecycle::Entry;
use drover_integration::harness::{Postgres, Process, text, until, until_equal};
use drover_model::codec;
use rmpv::Value as Packed;
use serde_json::Value;

use super::disk::Image;
use super::rig::{Rig, Tasks, data_dir};

/// As in `write`.
const TOKEN: &str = "00000000-0000-4000-8000-000000000001";

fn versions() -> Vec<PathBuf> {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../integration/stored");
    let paths = fs::read_dir(stored).unwrap().map(|entry| entry.unwrap().path());
    let versions = Vec::from_iter(paths.filter(|path| path.join("state").exists()));
    assert!(!versions.is_empty());
    versions
}

/// Whether `now` has all that `then` had. It may have more fields, and more items.
fn covers(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(name, then)| now.get(name).is_some_and(|now| covers(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => then.iter().all(|then| now.iter().any(|now| covers(now, then))),
        _ => now == then,
    }
}

#[track_caller]
fn assert_covers(now: &Value, then: &Value, what: &str) {
    for then in then.as_array().map_or(std::slice::from_ref(then), Vec::as_slice) {
        let candidates = now.as_array().map_or(std::slice::from_ref(now), Vec::as_slice);
        assert!(candidates.iter().any(|now| covers(now, then)), "{what} had\n{then}\nand now has\n{now}");
    }
}

/// The file has an answer for each question: a path of the HTTP API, or a command.
fn check_answers(rig: &Rig, file: &Path) {
    let answers: serde_json::Map<String, Value> = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    assert!(!answers.is_empty());
    for (question, then) in answers {
        let now = match question.strip_prefix("drover ") {
            Some(command) => serde_json::from_str(&rig.cli().ok(&Vec::from_iter(command.split(' ')))).unwrap(),
            None => rig.api.get(&question),
        };
        assert_covers(&now, &then, &format!("{question}, in {},", file.display()));
    }
}

/// MessagePack, with no regard to what Drover makes of it.
fn unpack(mut bytes: &[u8]) -> Vec<Value> {
    fn plain(packed: &Packed) -> Value {
        match packed {
            Packed::Array(items) => items.iter().map(plain).collect(),
            Packed::Map(fields) => fields.iter().map(|(name, value)| (name.to_string(), plain(value))).collect(),
            leaf => leaf.to_string().into(),
        }
    }
    rmpv::decode::read_value(&mut bytes).unwrap().as_array().unwrap().iter().map(plain).collect()
}

/// All but the receipts, which last five minutes.
fn records(snapshot: &Path) -> Value {
    let (file, mut parts) = (fs::read(snapshot).unwrap(), Vec::new());
    lz4_flex::frame::FrameDecoder::new(&file[b"drover snapshot\n".len()..]).read_to_end(&mut parts).unwrap();
    let mut rest = &parts[..];
    let parts = std::iter::from_fn(|| {
        let length = u32::from_be_bytes(rest.split_off(..4)?.try_into().unwrap());
        rest.split_off(..length as usize).filter(|part| !part.is_empty())
    });
    parts.skip(3).flat_map(unpack).filter(|record| record[r#""Put""#].get(r#""Receipt""#).is_none()).collect()
}

#[test]
fn every_record_of_a_stored_cluster_is_read_whole_and_its_node_carries_on() {
    for version in versions() {
        let (mut rig, copy) = (Rig::new(), Image::read(&version).write());
        let (keyring, saved) = (copy.path().join("keyring"), copy.path().join("saved"));
        let state =
            [&data_dir(&copy.path().join("state")), "--retention-age=200y", "--keyring", keyring.to_str().unwrap()];
        let (_state, _gateway) = (rig.start("state", &state), rig.start("gateway", &["--acl"]));
        rig.api = rig.api.bearing(Some(TOKEN));
        check_answers(&rig, &version.join("answers.json"));

        // This also finds a field that was renamed and has a default, or that no answer shows.
        rig.cli().ok(&["operator", "snapshot", "save", saved.to_str().unwrap()]);
        let then = records(&version.join("backup.snap"));
        assert!(then.as_array().unwrap().len() > 50);
        assert_covers(&records(&saved), &then, "the ledger");

        let tasks = Tasks(copy.path().join("client"));
        let _client = rig.start("client", &[&data_dir(&tasks.0), "--name=node-1", "--memory=4096", "--cpu=4000"]);
        let only_alloc = |job| {
            let [alloc] = rig.api.list(&format!("/v1/job/{job}/allocations")).try_into().unwrap();
            alloc
        };
        // It ended while its client was down.
        let events = || only_alloc("unseen")["TaskStates"]["main"]["Events"].as_array().cloned().unwrap();
        until("the exit that only a record held", || events().iter().any(|event| event["ExitCode"] == 7));
        // The machine has restarted under this one.
        let clock = || ["Restarts", "State"].map(|field| only_alloc("clock")["TaskStates"]["main"][field].clone());
        until_equal("the service", clock, [Value::from(1), Value::from("running")]);
        assert_eq!(rig.cli().ok(&["alloc", "logs", &text(&only_alloc("done")["ID"])]), "all done\n");
        let [node] = rig.api.list("/v1/nodes").try_into().unwrap();
        assert_eq!(rig.api.get(&format!("/v1/node/{}", text(&node["ID"])))["Meta"]["rack"], "r7");

        rig.cli().ok(&["operator", "snapshot", "restore", version.join("backup.snap").to_str().unwrap()]);
    }
}

#[test]
fn every_entry_of_a_stored_journal_is_read_whole() {
    for version in versions() {
        let file = fs::read(version.join("client/journal")).unwrap();
        let mut rest = &file[b"drover client journal\n".len() + 4..];
        let frames = Vec::from_iter(std::iter::from_fn(|| {
            let length = u64::from_le_bytes(rest.split_off(..24)?[..8].try_into().unwrap());
            rest.split_off(..length as usize)
        }));
        assert!(frames.len() > 10);
        for frame in &frames[1..] {
            let again = codec::encode(&codec::decode::<Vec<Entry>>(frame).unwrap());
            assert_covers(&unpack(&again).into(), &unpack(frame).into(), "the journal");
        }
    }
}

/// With an empty ledger, so that every answer is the database's.
fn check_history(database: &str, answers: &Path) {
    let (rig, home) = (Rig::new(), Image::default().write());
    let _services: [Process; 3] = [
        rig.start("state", &[&data_dir(home.path())]),
        rig.start("history-service", &[database, "--retention=forever"]),
        rig.start("gateway", &[]),
    ];
    until("history", || rig.cli().run(&["history"]).code == Some(0));
    check_answers(&rig, answers);
}

#[test]
fn a_stored_sqlite_history_gives_the_same_answers() {
    for version in versions() {
        let copy = Image::read(&version.join("sqlite")).write();
        check_history(&data_dir(copy.path()), &version.join("sqlite/answers.json"));
    }
}

#[test]
fn a_stored_postgres_history_gives_the_same_answers() {
    for version in versions() {
        let Some(postgres) = Postgres::new() else { return };
        postgres.query(&format!("\\include '{}'", version.join("postgres/history.sql").display()));
        check_history(&format!("--database={}", postgres.url()), &version.join("postgres/answers.json"));
    }
}
