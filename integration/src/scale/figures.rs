//! What a case measured.

use std::time::{Duration, Instant};

use super::Size;

/// In the order in which they were taken. A name ends with its unit.
#[derive(Debug, Default)]
pub struct Figures(Vec<(String, f64)>);

impl Figures {
    /// A run takes minutes, so each is also shown as it comes.
    pub(super) fn add(&mut self, name: impl Into<String>, value: f64) {
        let name = name.into();
        eprintln!("  {name}: {}", number(value));
        self.0.push((name, value));
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.iter().find(|(known, _)| known == name).map(|&(_, value)| value)
    }
}

/// Markdown, with a column for each size.
pub fn table(title: &str, runs: &[(Size, Figures)]) -> String {
    let row = |first: &str, cells: Vec<String>| format!("| {first} | {} |\n", cells.join(" | "));
    let mut text = row(title, runs.iter().map(|(size, _)| format!("Size {}", size.0)).collect());
    text += &row("---", vec!["---".to_owned(); runs.len()]);
    for (name, _) in runs.iter().take(1).flat_map(|(_, first)| &first.0) {
        text += &row(name, runs.iter().map(|(_, run)| run.get(name).map(number).unwrap_or_default()).collect());
    }
    text
}

fn number(value: f64) -> String {
    let decimals = if value.fract() == 0.0 { 0 } else { [100.0, 10.0].iter().filter(|&&step| value < step).count() };
    format!("{value:.decimals$}")
}

pub(super) fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// In milliseconds, by nearest rank.
pub(super) fn percentile(samples: &mut [Duration], percent: usize) -> f64 {
    samples.sort();
    samples[(samples.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
}
