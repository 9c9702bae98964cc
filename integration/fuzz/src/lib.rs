//! A seeded mutation fuzzer: it mangles samples, and hands each result to a check that must not panic.
//!
//! `DROVER_FUZZ=N` makes every fuzzer run N times as long, and `DROVER_FUZZ_SEED=N` runs that seed alone.

mod text;
mod tree;

use std::fmt::Debug;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use fastrand::Rng;
pub use text::{NUMBERS, mangle, mangle_text};
pub use tree::Mangler;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// The seeds of a fuzzer that usually runs this many.
pub fn seeds(usual: u64) -> Range<u64> {
    setting("DROVER_FUZZ_SEED").map_or(0..usual * setting("DROVER_FUZZ").unwrap_or(1), |seed| seed..seed + 1)
}

/// `check` says whether the input was accepted. Some must be and some not, or the fuzzer is not reaching the parser.
#[track_caller]
pub fn run<T: Debug>(usual: u64, mut make: impl FnMut(&mut Rng) -> T, mut check: impl FnMut(&T) -> bool) {
    let (seeds, mut accepted) = (seeds(usual), 0);
    let count = seeds.end - seeds.start;
    for seed in seeds {
        let input = make(&mut Rng::with_seed(seed));
        let Ok(is_accepted) = catch_unwind(AssertUnwindSafe(|| check(&input))) else {
            panic!("DROVER_FUZZ_SEED={seed} made {input:?}");
        };
        accepted += u64::from(is_accepted);
    }
    eprintln!("{accepted} of {count} inputs were accepted");
    assert!(count == 1 || (count / 200 < accepted && accepted < count), "{accepted} of {count} were accepted");
}

/// Fuzzes a parser of text.
#[track_caller]
pub fn texts(samples: &[impl AsRef<str>], usual: u64, mut check: impl FnMut(&str) -> bool) {
    run(usual, |rng| mangle_text(rng, samples), |text| check(text));
}
