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

/// The jobs in the order of their starts.
fn starts(script: &str) -> Vec<String> {
    let told = script::run(script).unwrap_or_else(|error| panic!("{error:#}"));
    let names = told.lines().filter(|line| line.contains(" starts on ")).filter_map(|line| line.split_once(".a[0]"));
    names.filter_map(|(before, _)| before.rsplit(' ').next().map(String::from)).collect()
}

#[test]
fn blocked_work_starts_by_priority_then_in_turn_then_by_age() {
    for seed in 0..10 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut waiting: Vec<_> = (0..12).map(|age| (50 + rng.u8(..2), ["x", "y", "z"][rng.usize(..3)], age)).collect();
        let mut script = "node node-1\nnamespace x\nnamespace y\nnamespace z\nrun first batch cpu=1000\n".to_owned();
        for (priority, namespace, age) in &waiting {
            script +=
                &format!("run {namespace}/j{age} batch cpu=1000 priority={priority} max_run_duration=1s linger=0s\n");
        }
        let (mut expected, mut served) = (vec!["first".to_owned()], Vec::new());
        while !waiting.is_empty() {
            waiting.sort_by_key(|&(priority, namespace, age)| {
                (std::cmp::Reverse(priority), served.iter().rposition(|&it| it == namespace), age)
            });
            let (_, namespace, age) = waiting.remove(0);
            served.push(namespace);
            expected.push(format!("j{age}"));
        }
        assert_eq!(starts(&(script + "exit first 0\nwait 50s\n")), expected, "seed {seed}");
    }
}

#[test]
fn a_large_job_starts_although_small_ones_keep_the_nodes_busy() {
    for seed in 0..10 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut script = "node node-1\nnode node-2\nnamespace other\n".to_owned();
        for number in 0..60 {
            if number == 12 {
                script += &format!("run {}large batch cpu=1000 max_run_duration=1s\n", ["", "other/"][rng.usize(..2)]);
            }
            let (cpu, seconds) = (rng.u32(2..=4) * 100, rng.u32(2..=6));
            script += &format!("run s{number} batch cpu={cpu} max_run_duration={seconds}s linger=0s\nwait 400ms\n");
        }
        let starts = starts(&(script + "wait 2m\n"));
        assert_eq!(starts.len(), 61, "seed {seed}");
        // While one node empties, the other goes on with small work.
        assert!(starts[..35].iter().any(|name| name == "large"), "seed {seed}: {starts:?}");
    }
}
