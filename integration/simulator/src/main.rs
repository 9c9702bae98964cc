//! The real ledger, planner, broker core and task lifecycle, in one thread on a fake clock.
//!
//! A run is either made up from a seed or told by a script. Either way, after every step a checker that shares no
//! logic with the ledger tests every promise against what the fake processes really did.

mod check;
#[cfg(test)]
mod hostile;
mod narrate;
mod random;
mod recipe;
mod script;
#[cfg(test)]
mod tests;
mod world;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;

use random::Tally;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Run a batch of seeds, and name the first few that fail
    Seeds {
        count: u64,
        #[arg(long, default_value = "0")]
        from: u64,
    },
    /// Run one seed, and tell everything that happens
    Replay { seed: u64 },
    /// Run a scenario script, and print it with its outcomes
    Script { file: PathBuf },
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Seeds { count, from } => println!("{}", Tally::of(from..from.saturating_add(count))?),
        Command::Replay { seed } => {
            let (story, result) = random::replay(seed);
            print!("{story}");
            result?;
        }
        Command::Script { file } => {
            let text = std::fs::read_to_string(&file).with_context(|| format!("can't read {}", file.display()))?;
            print!("{}", script::run(&text).with_context(|| file.display().to_string())?);
        }
    }
    Ok(())
}
