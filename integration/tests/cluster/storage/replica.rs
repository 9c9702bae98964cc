//! A lone replica, which has nobody to make good what its disk loses.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use drover_integration::harness::until;
use tempfile::TempDir;

use super::cuts::Recording;
use super::disk::{Disk, Image};
use super::rig::{Rig, SmallDisk, data_dir, kill};
use super::trace::Step;

/// Two levels, both of which the replica has to make.
const DATA: &str = "var/state";
const OFTEN: &str = "--snapshot-after=12";

/// Starts a replica on the directory, and counts the writes that it has. It must take another.
fn reopen(rig: &Rig, root: &Path) -> Result<usize, String> {
    let mut replica = rig.try_start(&[], "state", &[&data_dir(&root.join(DATA))])?;
    let written = rig.written(&mut replica)?;
    rig.write(&mut replica, written)?;
    kill(&mut replica);
    Ok(written)
}

#[test]
fn a_power_cut_at_any_step_loses_no_acknowledged_write() {
    let (rig, Some(mut recording)) = (Rig::new(), Recording::<usize>::new(Disk::default())) else { return };
    let data = recording.root().join(DATA);
    let mut replica = rig.try_start(&recording.wrapper(), "state", &[&data_dir(&data), OFTEN]).unwrap();
    for n in 0..12 {
        rig.write(&mut replica, n).unwrap();
        recording.promise(|acknowledged| *acknowledged += 1);
    }
    until("a snapshot", || data.join("snapshot").exists());
    let recorded = recording.finish();
    kill(&mut replica);
    assert!(recorded.has_step(|step| matches!(step, Step::Rename(_, to) if to.ends_with("snapshot"))));

    let survives = |root: &Path, acknowledged: &[&usize]| match reopen(&rig, root)? {
        written if acknowledged.iter().all(|&&count| count <= written) => Ok(()),
        written => Err(format!("it has only {written} writes")),
    };
    recorded.check(40, survives);
    for synced in [".wal", "log", "snapshot.building", DATA, "var"] {
        recorded.check_needs_syncs(|path| path.ends_with(synced), survives);
    }
}

#[test]
fn a_damaged_file_is_named_with_the_way_back_or_does_no_harm() {
    let (rig, root) = (Rig::new(), Image::default().write());
    let data = root.path().join(DATA);
    let mut written = 0;
    // A snapshot, and a log that goes on from it.
    for flags in [&[OFTEN][..], &[]] {
        let mut replica = rig.start("state", &[&[data_dir(&data).as_str()], flags].concat());
        for _ in 0..12 {
            rig.write(&mut replica, written).unwrap();
            written += 1;
        }
        until("a snapshot", || data.join("snapshot").exists());
    }

    let (whole, mut refused) = (Image::read(root.path()), 0);
    for (name, bytes) in whole.files().filter(|(_, bytes)| !bytes.is_empty()) {
        let flipped = |at: usize| [&bytes[..at], &[bytes[at] ^ 0x10], &bytes[at + 1..]].concat();
        let (middle, last) = (bytes.len() / 2, bytes.len() - 1);
        let zeroed = [&bytes[..middle], &vec![0; bytes.len() - middle]].concat();
        let changed = [flipped(0), flipped(middle), flipped(last), bytes[..middle].to_vec(), zeroed, Vec::new()];
        for (case, contents) in changed.into_iter().map(Some).chain([None]).enumerate() {
            let mut damaged = whole.clone();
            damaged.0.remove(name);
            damaged.0.extend(contents.clone().map(|contents| (name.clone(), Some(contents))));
            match reopen(&rig, damaged.write().path()) {
                Ok(found) => assert_eq!(found, written, "{name:?}, case {case}"),
                Err(said) => {
                    let named = if contents.is_some() { name } else { name.parent().unwrap() };
                    let has_way_back = said.contains("start this replica empty") || said.contains("delete it");
                    assert!(said.contains(named.to_str().unwrap()) && has_way_back, "{name:?}, case {case}: {said}");
                    refused += 1;
                }
            }
        }
    }
    assert!(refused >= 15, "{refused}");
}

#[test]
fn a_full_disk_stops_a_replica_and_loses_nothing() {
    // The log fills it, and then a snapshot does.
    for (snapshot_after, file) in [("--snapshot-after=1000000", "log"), ("--snapshot-after=1", "snapshot.building")] {
        let (rig, Some(disk)) = (Rig::new(), SmallDisk::mount()) else { return };
        let (data, elsewhere) = (data_dir(&disk.path().join(DATA)), TempDir::new().unwrap());
        if file != "log" {
            // A snapshot is written in the background, so on one disk the log could be the first to find it full.
            fs::create_dir_all(disk.path().join(DATA)).unwrap();
            symlink(elsewhere.path(), disk.path().join(DATA).join("log")).unwrap();
        }
        let mut replica = rig.start("state", &[&data]);
        (0..60).for_each(|n| rig.write(&mut replica, n).unwrap());
        kill(&mut replica);
        disk.leave_free(2);

        let mut acknowledged = 60;
        // The second start finds it full already.
        for _ in 0..2 {
            let mut fill = || -> Result<(), String> {
                let mut replica = rig.try_start(&[], "state", &[&data, snapshot_after])?;
                loop {
                    rig.write(&mut replica, acknowledged)?;
                    acknowledged += 1;
                }
            };
            let said = fill().unwrap_err();
            let expected = format!("{DATA}/{file}: No space left on device (os error 28). Nothing is lost: make room");
            assert!(said.contains(&expected), "{said}");
        }
        assert!(!disk.path().join(DATA).join("snapshot.building").exists());
        disk.make_room();
        assert!(reopen(&rig, disk.path()).unwrap() >= acknowledged);
    }
}
