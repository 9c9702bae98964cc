//! What a job says to no effect.

use crate::bind;
use crate::drivers::Driver;
use crate::place::Place;
use crate::problem::{Problem, quoted};
use crate::schema::Role;

pub(crate) fn find(place: &Place) {
    let Some(block) = place.block() else { return };
    for entry in &block.entries {
        let word = entry.field.word;
        if entry.field.role == Role::Obsolete && !entry.value.is_zero() {
            place.report(Problem::warning(entry.at, format!("{word} is obsolete, and has no effect")));
        }
        entry.blocks().iter().for_each(|block| find(&place.inside(block)));
    }
    match block.schema.word {
        "task" => unknown_driver(place),
        "update" if bind::get(place, "max_parallel") == Some(0u32) => idle_update(place),
        _ => {}
    }
}

fn unknown_driver(place: &Place) {
    if let Some(driver) = place.text("driver").filter(|driver| Driver::named(driver).is_none()) {
        let problem = Problem::warning(place.at("driver"), format!("no node has a driver {}", quoted(driver)));
        place.report(problem.suggest(driver, Driver::names()));
    }
}

fn idle_update(place: &Place) {
    for word in ["canary", "auto_revert", "auto_promote"] {
        if let Some(entry) = place.entry(word).filter(|entry| !entry.value.is_zero()) {
            place.report(Problem::warning(entry.at, format!("{word} has no effect where max_parallel is 0")));
        }
    }
}
