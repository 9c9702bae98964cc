//! The scale benchmark's command. `integration/bench` builds and runs it.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use drover_integration::harness::{Drover, end_processes_on_panic};
use drover_integration::scale::{Case, Size, table};

/// Runs each case at each size on a fresh cluster of three replicas, and prints a table
#[derive(Parser)]
struct Args {
    /// [default: all]
    cases: Vec<Case>,
    /// Shares of the full size
    #[arg(long, value_delimiter = ',', default_value = "0.1,1")]
    sizes: Vec<Size>,
    /// [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    drover: Option<PathBuf>,
}

fn main() -> anyhow::Result<()> {
    let Args { cases, sizes, drover } = Args::parse();
    end_processes_on_panic();
    let drover = Drover::new(drover.unwrap_or(std::env::current_exe()?.with_file_name("drover")));
    for case in if cases.is_empty() { Case::value_variants() } else { &cases } {
        let runs = Vec::from_iter(sizes.iter().map(|&size| (size, case.run(&drover, size))));
        println!("{}", table(&format!("{case:?}"), &runs));
    }
    Ok(())
}
