use std::fs;
use std::path::Path;

use crate::random::{Tally, replay};
use crate::script;

#[test]
fn a_batch_of_seeds_keeps_every_promise() {
    let tally = Tally::of(0..200).unwrap_or_else(|error| panic!("{error:#}"));
    // A generator that stopped reaching these would pass for ever.
    assert_eq!(tally.never_seen(), [""; 0], "{tally}");
}

#[test]
fn a_seed_replays_exactly() {
    let stories = [7, 7, 8].map(|seed| replay(seed).0);
    assert!(stories[0].lines().count() > 100);
    assert_eq!(stories[0], stories[1]);
    assert_ne!(stories[0], stories[2]);
}

/// `UPDATE_EXPECT=1` writes the outcomes into the scripts.
#[test]
fn scripts_turn_out_as_written() {
    let scripts: Vec<_> = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts")).unwrap().collect();
    assert!(!scripts.is_empty());
    for path in scripts.into_iter().map(|entry| entry.unwrap().path()) {
        let told = script::run(&fs::read_to_string(&path).unwrap());
        let told = told.unwrap_or_else(|error| panic!("{}: {error:#}", path.display()));
        expect_test::expect_file![path].assert_eq(&told);
    }
}

/// Nomad issue 4299, at the size that it was reported at.
#[test]
fn finished_children_do_not_run_again_when_they_are_collected() {
    let burst = |command: &str| format!("{}\n", [command; 10].join("\n"));
    let round = burst("dispatch mash") + "exit mash 0\ngc\n";
    let script = format!("node node-1\nrun mash batch parameterized\n{}wait 2m\nstatus mash\n", round.repeat(20));
    let told = script::run(&script).unwrap();
    assert_eq!(told.matches(" starts on ").count(), 200);
    assert!(told.ends_with("status mash\n  Running at version 0\n"), "{told}");
}
