//! A client's journal, and the records of its supervisors.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use drover_integration::harness::{Journal, Process, Run, needs, text, until, until_equal, until_some};
use drover_model::{Failure, Outcome, Query};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::cuts::Recording;
use super::disk::{Disk, Image};
use super::rig::{Rig, SmallDisk, Tasks, data_dir, kill, refusal};

const DATA: &str = "var/client";

/// Every service but the client.
struct Servers {
    processes: [Process; 4],
    home: TempDir,
}

impl Servers {
    fn start(rig: &Rig) -> Self {
        let home = Image::default().write();
        let state = rig.start("state", &[&data_dir(&home.path().join("state"))]);
        let [broker, scheduler, gateway] = ["broker", "scheduler", "gateway"].map(|service| rig.start(service, &[]));
        Self { processes: [gateway, scheduler, broker, state], home }
    }
}

fn start_client(rig: &Rig, wrapper: &[String], root: &Path) -> Result<Process, String> {
    rig.try_start(wrapper, "client", &[&data_dir(&root.join(DATA)), "--memory=1024", "--disk=1000"])
}

fn submit(rig: &Rig, job: impl ToString) {
    rig.cli().input(job).ok(&["job", "run", "-detach", "-"]);
}

fn until_exit_code(rig: &Rig, run: &Run, code: u8) {
    let recorded = || {
        let alloc = rig.api.get(&format!("/v1/allocation/{}", run.alloc));
        let events = alloc["TaskStates"]["main"]["Events"].as_array().cloned().unwrap_or_default();
        events.iter().find(|event| event["Type"] == "Terminated").map(|event| event["ExitCode"].clone())
    };
    until_equal("the exit code", recorded, Some(Value::from(code)));
}

fn parent_of(run: &Run) -> String {
    let status = fs::read_to_string(format!("/proc/{}/status", run.pid)).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().to_owned()
}

/// Has the task exit, and waits until its supervisor has done all that it does.
fn exit_unseen(run: &Run, code: u8) {
    let supervisor = format!("/proc/{}/cmdline", parent_of(run));
    run.exit(code);
    until("the supervisor to end", || fs::read(&supervisor).unwrap_or_default().is_empty());
}

#[derive(Clone, Debug, Default)]
struct Promise {
    node: Option<String>,
    has_meta: bool,
    /// The allocations whose only attempt has begun, with the exit codes that are known.
    started: BTreeMap<String, Option<i32>>,
}

#[test]
fn a_power_cut_at_any_step_runs_no_attempt_twice_and_loses_no_exit() {
    let (true, Some(mut recording)) = (needs::root(), Recording::<Promise>::new(Disk::default())) else { return };
    let (rig, journal) = (Rig::new(), Journal::default());
    let mut servers = Servers::start(&rig);
    // The recorded client lives in another boot of the machine than those that come after the cut.
    let (boot, later) = (servers.home.path().join("boot"), servers.home.path().join("later"));
    fs::write(&boot, "an earlier boot").unwrap();
    let mount = r#"mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@""#;
    let wrapper = ["unshare", "--mount", "sh", "-c", mount, boot.to_str().unwrap()].map(str::to_owned);
    let mut client = start_client(&rig, &[&wrapper[..], &recording.wrapper()].concat(), recording.root()).unwrap();
    let node = until_some("the node", || rig.api.list("/v1/nodes").pop().map(|node| text(&node["ID"])));
    recording.promise(|it| it.node = Some(node.clone()));

    // After each cut the cluster is as it is now: it has placed the work, and has heard nothing of it.
    client.signal(Signal::STOP);
    let stay = format!("[ -e {} ] && exit 0; stay", later.display());
    ["seen", "unseen"].into_iter().for_each(|name| submit(&rig, journal.batch(name, &stay)));
    let fed = journal.batch("fed", &format!(r#"[ "$(cat "$NOMAD_TASK_DIR/in/put")" = hi ] || exit 9; {stay}"#));
    let fed = fed.in_job("parameterized {}").in_task(r#"dispatch_payload { file = "in/put" }"#);
    submit(&rig, fed.restart(&["attempts = 1", r#"delay = "1ms""#, r#"mode = "fail""#]));
    rig.api.put("/v1/job/fed/dispatch", &json!({"Payload": "aGk="}));
    until("the work to be placed", || rig.api.list("/v1/allocations").len() == 3);
    let mut state = Image::read(&servers.home.path().join("state"));
    state.0.remove(Path::new("log.synced"));
    client.signal(Signal::CONT);

    let [[seen], [unseen], [fed]] = ["seen", "unseen", "fed"].map(|job| journal.until_started(job));
    recording.promise(|it| it.started = [&seen, &unseen].map(|run| (run.alloc.clone(), None)).into());
    until("the tasks to run", || rig.api.list("/v1/allocations").iter().all(|it| it["ClientStatus"] == "running"));
    rig.cli().ok(&["node", "meta", "apply", "-node-id", &node, "rack=r7"]);
    recording.promise(|it| it.has_meta = true);
    // A client does not repeat an end that the cluster has acknowledged, and the cluster is going to be put back.
    servers.processes.iter_mut().for_each(kill);
    let attempts = recording.root().join(DATA).join("attempts");
    let until_journalled = |run: &Run| {
        let is_its = |file: fs::DirEntry| file.file_name().to_string_lossy().starts_with(&run.alloc);
        until("the record to be released", || !fs::read_dir(&attempts).unwrap().flatten().any(is_its));
    };
    seen.exit(3);
    until_journalled(&seen);
    recording.promise(|it| _ = it.started.insert(seen.alloc.clone(), Some(3)));
    client.signal(Signal::STOP);
    exit_unseen(&unseen, 4);
    recording.promise(|it| _ = it.started.insert(unseen.alloc.clone(), Some(4)));
    client.signal(Signal::CONT);
    until_journalled(&unseen);
    let recorded = recording.finish();
    kill(&mut client);
    exit_unseen(&fed, 0);
    fs::write(later, "").unwrap();

    let survives = |root: &Path, promises: &[&Promise]| {
        let (promise, runs_before, state) = (promises.last().unwrap(), journal.all().len(), state.write());
        let mut client = start_client(&rig, &[], root)?;
        let Some(node) = &promise.node else { return Ok(()) };
        if !client.output().contains(node) {
            return Err(format!("it is another node: {}", client.output()));
        }
        let mut replica = rig.start("state", &[&data_dir(state.path())]);
        let allocs = until_some("the work to end", || {
            let allocs = rig.read(&mut replica, &Query::Allocs { namespace: None, prefix: "".into() }).unwrap().allocs;
            allocs.iter().all(|alloc| alloc.outcome.is_some()).then_some(allocs)
        });
        let nodes = rig.read(&mut replica, &Query::Nodes { prefix: "".into() })?.nodes;
        [&mut client, &mut replica].into_iter().for_each(kill);

        let run_again = journal.all().split_off(runs_before);
        for alloc in allocs {
            let id = alloc.id.to_string();
            let is_right = match promise.started.get(&id) {
                Some(_) if run_again.iter().any(|run| run.alloc == id) => return Err(format!("{id} ran twice")),
                Some(&Some(code)) => alloc.outcome == Some(Outcome::Failed(Failure::Exit(code))),
                _ => id != fed.alloc || alloc.outcome == Some(Outcome::Succeeded),
            };
            is_right.then_some(()).ok_or_else(|| format!("{id} ended as {:?}", alloc.outcome))?;
        }
        let has_meta = nodes[0].info.meta.contains_key("rack");
        (has_meta || !promise.has_meta).then_some(()).ok_or_else(|| "its meta is lost".to_owned())
    };
    recorded.check(10, survives);
    for synced in ["journal", "attempts", "in/put"] {
        recorded.check_needs_syncs(|path| path.ends_with(synced), survives);
    }
}

#[test]
fn a_full_disk_stops_the_client_and_neither_ends_a_task_nor_loses_its_exit() {
    let (rig, journal, Some(disk)) = (Rig::new(), Journal::default(), SmallDisk::mount()) else { return };
    let (_servers, _tasks) = (Servers::start(&rig), Tasks(disk.path().join(DATA)));
    let mut client = start_client(&rig, &[], disk.path()).unwrap();
    submit(&rig, journal.batch("work", "stay").count(2));
    let [staying, ending] = journal.until_live("work");
    disk.leave_free(0);

    // Its specification is more than the rest of the journal's last page.
    submit(&rig, journal.batch("late", "exit 0").in_job(&format!("meta {{ padding = {:?} }}", "x".repeat(8192))));
    let said = refusal(&mut client);
    assert!(said.contains("client/journal: No space left on device (os error 28). Tasks run on: make room"), "{said}");
    ending.exit(7);
    assert!(start_client(&rig, &[], disk.path()).err().unwrap().contains("make room"));
    assert_eq!(journal.runs("late"), []);

    disk.make_room();
    let _client = start_client(&rig, &[], disk.path()).unwrap();
    until_exit_code(&rig, &ending, 7);
    until_exit_code(&rig, &journal.until_started::<1>("late")[0], 0);
    assert_eq!((journal.live("work"), journal.all().len()), (vec![staying], 3));
}

#[test]
fn a_damaged_journal_stops_the_client_and_the_way_back_that_it_names_works() {
    let (rig, journal, root) = (Rig::new(), Journal::default(), Image::default().write());
    let (_servers, data) = (Servers::start(&rig), root.path().join(DATA));
    let mut client = start_client(&rig, &[], root.path()).unwrap();
    submit(&rig, journal.service("web", "stay"));
    let [web] = journal.until_live("web");
    client.signal(Signal::TERM);
    client.finish();

    let mut bytes = fs::read(data.join("journal")).unwrap();
    *bytes.iter_mut().nth_back(9).unwrap() ^= 1;
    fs::write(data.join("journal"), bytes).unwrap();
    let said = start_client(&rig, &[], root.path()).err().unwrap();
    assert!(said.contains("client/journal: it is damaged at byte") && said.contains("drover client --halt"), "{said}");
    assert!(web.is_alive());

    rig.cli().ok(&["client", "--halt", &data_dir(&data)]);
    assert!(!web.is_alive());
    fs::remove_dir_all(&data).unwrap();
    let _client = start_client(&rig, &[], root.path()).unwrap();
    until("the new node", || rig.api.list("/v1/nodes").len() == 2);
}
