//! The scale benchmark's cases at a size that a debug build can take. They check their own outcome.

use drover_integration::harness::Drover;
use drover_integration::scale::{Case, Size};

/// A case fails on an election, which the other tests could bring on by starving it.
fn patient() -> Drover {
    crate::drover().env("DROVER_ELECTION_TIMEOUT", "30s")
}

#[test]
fn one_place_that_is_freed_costs_one_plan_however_many_children_wait() {
    let plans = Case::Deep.run(&patient(), Size(0.001)).get("Plans for each place that is freed").unwrap();
    // Blocked work is also tried once a minute.
    assert!((1.0..1.5).contains(&plans), "{plans}");
}

#[test]
fn history_counts_every_child_of_a_stream() {
    assert_eq!(Case::Long.run(&patient(), Size(0.001)).get("Children"), Some(1000.0));
}

#[test]
fn the_costliest_jobs_leave_a_sound_cluster() {
    let figures = Case::Heavy.run(&patient(), Size(0.003));
    assert_eq!(figures.get("A preview of many rules: another caller's writes that failed"), Some(0.0));
}
