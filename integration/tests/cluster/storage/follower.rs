//! Power cuts at a follower. The test plays its leaders, and so knows every vote and entry that it has acknowledged.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use drover_integration::harness::{Process, until};
use drover_model::Role;
use drover_proto::internal::entry::Payload;
use drover_proto::internal::raft_service_client::RaftServiceClient;
use drover_proto::internal::{AppendRequest, Entry, InstallSnapshotRequest, LogId, RequestVoteRequest, Vote};
use futures_util::stream;
use tonic::transport::Channel;

use super::cuts::Recording;
use super::disk::{Disk, Image};
use super::rig::{Rig, data_dir, kill};
use super::trace::Step;

/// More than one file of the log holds.
const MANY_ENTRIES: u64 = 17_000;
/// An entry's term and index.
type Id = (u64, u64);

/// It will never again know of only an earlier term, or have a log that ends earlier.
#[derive(Clone, Debug, Default)]
struct Promise {
    term: u64,
    last: Id,
}

struct Follower<'a> {
    rig: &'a Rig,
    process: Process,
    client: RaftServiceClient<Channel>,
}

fn id((term, index): Id) -> Option<LogId> {
    Some(LogId { term, index })
}

fn blanks(term: u64, indexes: RangeInclusive<u64>) -> Vec<Entry> {
    indexes.map(|index| Entry { id: id((term, index)), payload: None }).collect()
}

fn leader(term: u64) -> Option<Vote> {
    Some(Vote { term, replica: 1, committed: true })
}

fn request<T>(message: T) -> tonic::Request<T> {
    let mut request = drover_serve::call(Role::State, message);
    request.metadata_mut().insert("drover-addressee", "f, started with --join, in region global".parse().unwrap());
    request
}

impl<'a> Follower<'a> {
    fn start(rig: &'a Rig, wrapper: &[String], root: &Path) -> Result<Self, String> {
        let process =
            rig.try_start(wrapper, "state", &["--join", "--name=f", "--snapshot-after=2", &data_dir(root)])?;
        let channel = rig.api.at(&rig.address("state")).channel();
        Ok(Self { rig, process, client: RaftServiceClient::new(channel) })
    }

    fn append(&mut self, term: u64, previous: Option<Id>, entries: Vec<Entry>, committed: Id) -> Result<(), String> {
        let append =
            AppendRequest { vote: leader(term), previous: previous.and_then(id), entries, committed: id(committed) };
        let answer = async { self.client.append(request(stream::iter([append]))).await?.into_inner().message().await };
        match self.rig.api.block_on(answer) {
            Ok(Some(answer)) if answer.refusal.is_none() => Ok(()),
            answer => Err(format!("{}it answered an append with {answer:?}", self.process.output())),
        }
    }

    /// Asks for its vote, or with `pre_vote` only where it stands.
    fn canvass(&mut self, term: u64, pre_vote: bool) -> Result<Promise, String> {
        let vote = Some(Vote { term, replica: 1, committed: false });
        let ask = RequestVoteRequest { vote, last: id((term, 0)), pre_vote, transfer: true };
        let answer = self.rig.api.block_on(self.client.request_vote(request(ask)));
        let answer = answer.map_err(|status| format!("{}{}", self.process.output(), status.message()))?.into_inner();
        let last = answer.last.map_or((0, 0), |last| (last.term, last.index));
        Ok(Promise { term: answer.vote.unwrap().term, last })
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        kill(&mut self.process);
    }
}

fn survives(rig: &Rig, root: &Path, promises: &[&Promise]) -> Result<(), String> {
    let mut follower = Follower::start(rig, &[], root)?;
    if promises.iter().all(|promise| promise.term == 0) {
        return follower.append(99, None, blanks(1, 0..=0), (1, 0));
    }
    let found = follower.canvass(99, true)?;
    if promises.iter().any(|promise| found.term < promise.term || found.last < promise.last) {
        return Err(format!("it has only {found:?}"));
    }
    let next = found.last.1 + 1;
    follower.append(99, Some(found.last), blanks(99, next..=next), (99, next))
}

/// A real replica's, which ends in its second term or later.
fn a_snapshot(rig: &Rig) -> Vec<u8> {
    let root = Image::default().write();
    for snapshot_after in ["--snapshot-after=1000", "--snapshot-after=1000", "--snapshot-after=30"] {
        let mut replica = rig.start("state", &[&data_dir(root.path()), snapshot_after]);
        let mut n = rig.written(&mut replica).unwrap();
        while snapshot_after.ends_with("=30") && !root.path().join("snapshot").exists() {
            rig.write(&mut replica, n).unwrap();
            n += 1;
        }
        kill(&mut replica);
    }
    fs::read(root.path().join("snapshot")).unwrap()
}

#[test]
fn a_power_cut_while_leaders_replace_its_log_loses_no_vote_or_entry() {
    let (rig, Some(mut recording)) = (Rig::new(), Recording::<Promise>::new(Disk::default())) else { return };
    let (snapshot, committed) = (a_snapshot(&rig), (1, 1));
    let mut follower = Follower::start(&rig, &recording.wrapper(), recording.root()).unwrap();
    follower.append(1, None, blanks(1, 0..=1), committed).unwrap();
    recording.promise(|it| *it = Promise { term: 1, last: committed });
    follower.append(1, Some(committed), blanks(1, 2..=300), committed).unwrap();
    recording.promise(|it| it.last = (1, 300));
    assert_eq!(follower.canvass(2, false).unwrap().term, 2);
    recording.promise(|it| it.term = 2);

    // What a later leader contradicts, it is free to drop.
    recording.promise(|it| it.last = (1, 249));
    follower.append(2, Some((1, 249)), blanks(2, 250..=260), committed).unwrap();
    recording.promise(|it| it.last = (2, 260));
    recording.promise(|it| it.last = committed);
    let piece = InstallSnapshotRequest { vote: leader(50), piece: snapshot.into() };
    rig.api.block_on(follower.client.install_snapshot(request(stream::iter([piece])))).unwrap();
    let installed = follower.canvass(51, true).unwrap();
    assert!(installed.last.0 > 2 && installed.last.1 < 250, "{installed:?}");
    recording.promise(|it| *it = installed.clone());
    let next = installed.last.1 + 1;
    follower.append(50, Some(installed.last), blanks(50, next..=next), installed.last).unwrap();
    recording.promise(|it| it.last = (50, next));
    let recorded = recording.finish();
    drop(follower);

    let survives = |root: &Path, promises: &[&Promise]| survives(&rig, root, promises);
    recorded.check(30, survives);
    recorded.check_needs_syncs(|path| path == "snapshot.installing", survives);
}

#[test]
fn a_power_cut_while_it_starts_a_new_file_or_compacts_its_log_loses_no_entry() {
    let (rig, Some(mut recording)) = (Rig::new(), Recording::<Promise>::new(Disk::default())) else { return };
    let mut follower = Follower::start(&rig, &recording.wrapper(), recording.root()).unwrap();
    follower.append(1, None, blanks(1, 0..=MANY_ENTRIES), (1, 0)).unwrap();
    recording.promise(|it| *it = Promise { term: 1, last: (1, MANY_ENTRIES) });
    // No commands, but large enough to make a snapshot due: it is one field that no batch has.
    let batch = [&[0x7a, 0x80, 0x10][..], &[7; 2048]].concat();
    let last = (1, MANY_ENTRIES + 1);
    let large = Entry { id: id(last), payload: Some(Payload::Batch(batch.into())) };
    follower.append(1, Some((1, MANY_ENTRIES)), vec![large], last).unwrap();
    recording.promise(|it| it.last = last);
    let log_files = || fs::read_dir(recording.root().join("log")).unwrap().count();
    until("only the lock and one file to be left of the log", || log_files() == 2);
    let recorded = recording.finish();
    drop(follower);
    assert!(recorded.has_step(|step| matches!(step, Step::Remove(path) if path.starts_with("log"))));

    recorded.check(6, |root, promises| survives(&rig, root, promises));
}

#[test]
fn an_entry_that_a_killed_replica_had_not_synced_is_synced_before_it_is_acknowledged() {
    let (rig, Some(mut first)) = (Rig::new(), Recording::<Promise>::new(Disk::default())) else { return };
    let mut follower = Follower::start(&rig, &first.wrapper(), first.root()).unwrap();
    follower.append(1, None, blanks(1, 0..=1), (1, 1)).unwrap();
    follower.append(1, Some((1, 1)), blanks(1, 2..=2), (1, 1)).unwrap();
    let disk = first.finish().killed_after_last_write("wal");
    drop(follower);

    let mut second = Recording::<Promise>::new(disk).unwrap();
    second.promise(|it| *it = Promise { term: 1, last: (1, 1) });
    let mut follower = Follower::start(&rig, &second.wrapper(), second.root()).unwrap();
    follower.append(1, Some((1, 1)), blanks(1, 2..=2), (1, 1)).unwrap();
    second.promise(|it| it.last = (1, 2));
    let recorded = second.finish();
    drop(follower);
    recorded.check(10, |root, promises| survives(&rig, root, promises));
}
