use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::SystemTime;

use drover_proto::internal::disk_step::Step;
use drover_proto::internal::{DiskEntry, DiskPiece, DiskStep, TunnelDone};
use tempfile::TempDir;

use super::*;

const LARGE: usize = 200_000;

fn tops() -> Vec<Name> {
    ["web", "linked", SHARED].map(Name::from).into()
}

/// Every path below `root` that is not a directory.
fn leaves(root: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        match entry.file_type().unwrap().is_dir() {
            true => found.extend(leaves(&entry.path()).iter().map(|leaf| format!("{name}/{leaf}"))),
            false => found.push(name),
        }
    }
    found.sort();
    found
}

fn predecessor() -> TempDir {
    let old = tempfile::tempdir().unwrap();
    let at = |path: &str| old.path().join(path);
    for path in
        ["alloc/data/deep/db", "alloc/logs/log", "web/local/tool", "web/secrets/key", "gone/local/file", "linked/x"]
    {
        fs::create_dir_all(at(path).parent().unwrap()).unwrap();
        fs::write(at(path), "").unwrap();
    }
    fs::write(at("alloc/data/deep/db"), [7; LARGE]).unwrap();
    fs::set_permissions(at("web/local/tool"), Permissions::from_mode(0o4750)).unwrap();
    File::open(at("web/local/tool")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    symlink("../secrets", at("web/local/link")).unwrap();
    symlink("../web/secrets", at("linked/local")).unwrap();
    old
}

fn copy(old: &Path, new: &Path, max_bytes: u64) -> io::Result<u64> {
    let (mut packer, mut unpacker) =
        (Packer::new(&Dir::open(old)?)?, Unpacker::new(Dir::open(new)?, tops(), max_bytes));
    while let Some(piece) = packer.next_piece()? {
        unpacker.take(piece)?;
    }
    unpacker.finish()
}

#[test]
fn a_copy_has_the_data_and_nothing_else() {
    let (old, new) = (predecessor(), tempfile::tempdir().unwrap());
    assert_eq!(copy(old.path(), new.path(), LARGE as u64).unwrap(), LARGE as u64);
    assert_eq!(leaves(new.path()), ["alloc/data/deep/db", "web/local/link", "web/local/tool"]);
    assert_eq!(fs::read(new.path().join("alloc/data/deep/db")).unwrap(), [7; LARGE]);
    assert_eq!(fs::read_link(new.path().join("web/local/link")).unwrap(), Path::new("../secrets"));
    let tool = fs::metadata(new.path().join("web/local/tool")).unwrap();
    assert_eq!((tool.permissions().mode() & 0o7777, tool.modified().unwrap()), (0o750, SystemTime::UNIX_EPOCH));

    let refusal = copy(old.path(), tempfile::tempdir().unwrap().path(), LARGE as u64 - 1).unwrap_err();
    assert!(refusal.to_string().contains("over the limit"), "{refusal}");
}

#[test]
fn a_move_that_was_cut_short_is_finished() {
    let (old, new) = (predecessor(), tempfile::tempdir().unwrap());
    for tops in [&tops()[..1], &tops()] {
        move_parts(&Dir::open(old.path()).unwrap(), &Dir::open(new.path()).unwrap(), tops).unwrap();
    }
    assert_eq!(leaves(new.path()), ["alloc/data/deep/db", "web/local/link", "web/local/tool"]);
}

#[test]
fn a_walk_that_strays_is_refused() {
    let entry = |name: &'static str| DiskEntry { name: name.into(), mode: 0o777, ..DiskEntry::default() };
    let (enter, file) = (|name| Step::Enter(entry(name)), |name| Step::File(entry(name)));
    let link = |target: &'static str| Step::Link(DiskEntry { target: target.into(), ..entry("link") });
    let inside = |steps: &[Step]| [&[enter("web"), enter("local")], steps].concat();
    for steps in [
        vec![file("web")],
        vec![Step::Leave(TunnelDone {})],
        vec![enter("web"), enter("secrets")],
        vec![enter("web"), file("local")],
        inside(&[Step::Data("x".into())]),
        inside(&[enter("..")]),
        inside(&[file("../../../out")]),
        inside(&[link("../../.."), enter("link"), file("out")]),
        inside(&[link("../../../out"), file("link")]),
        inside(&vec![enter("deeper"); MAX_DEPTH]),
    ] {
        let top = tempfile::tempdir().unwrap();
        let mut unpacker = Unpacker::new(make_root(&top.path().join("new")).unwrap(), tops(), 9);
        let piece = DiskPiece { steps: steps.iter().map(|step| DiskStep { step: Some(step.clone()) }).collect() };
        assert!(unpacker.take(piece).is_err(), "{steps:?}");
        assert!(!top.path().join("out").exists());
    }
}

#[test]
fn a_copy_may_have_its_size_or_ten_gibibytes_within_what_is_free() {
    let allowed = [(300, 100), (20 << 10, 100), (20 << 10, 10)].map(|(mb, gib)| receive::allowed_bytes(mb, gib << 30));
    assert_eq!(allowed, [10 << 30, 20 << 30, 9 << 30]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_copy_is_begun_three_times_and_one_that_trickles_gets_an_hour() {
    for (pause, seconds, why) in [(61, 3 * 60 + 2 * 2, "the copy stalled"), (59, 3600, "the copy took over 3600s")] {
        let (top, start) = (tempfile::tempdir().unwrap(), Instant::now());
        let copy = |deadline| {
            let (sender, inputs) = mpsc::channel(1);
            tokio::spawn(async move {
                while sender.send(Input::Disk(DiskPiece::default())).await.is_ok() {
                    tokio::time::sleep(Duration::from_secs(pause)).await;
                }
            });
            receive::receive(inputs, Unpacker::new(Dir::open(top.path()).unwrap(), tops(), 0), deadline)
        };
        let failure = receive::persist(copy).await.unwrap_err();
        assert_eq!((start.elapsed().as_secs(), failure.message()), (seconds, why));
    }
}

#[tokio::test(start_paused = true)]
async fn a_predecessor_that_still_runs_has_thirty_seconds_to_end() {
    let start = Instant::now();
    assert_eq!(give_time_to_end(std::future::pending()).await.unwrap_err().message(), "it is still running");
    give_time_to_end(std::future::ready(())).await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 30);
}
