//! The command for fault runs. It needs root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};
use clap::Parser;
use drover_integration::faults::{self, Evidence, Settings, judge};
use drover_integration::harness::Drover;
use tokio::signal::unix::{SignalKind, signal};

const EVIDENCE: &str = "evidence.json";
const VIOLATIONS_SHOWN: usize = 50;

/// Deals faults to a cluster in network namespaces of its own, and checks that it keeps every promise
#[derive(Parser)]
enum Command {
    /// Make one run. SIGTERM ends its faults early
    Run(Args),
    /// Judge finished runs again, and add up their figures
    Judge {
        #[arg(required = true, value_name = "DIR")]
        directories: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Args {
    /// A new directory, for the services' data and logs and for evidence.json
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How long to deal faults for. Every kind is dealt at least once
    #[arg(long, value_name = "DURATION", default_value = "20m")]
    length: humantime::Duration,
    /// The longest that all the faults of a round are held together
    #[arg(long, value_name = "DURATION", default_value = "20s")]
    longest_fault: humantime::Duration,
    #[arg(long, default_value = "3", value_parser = ["3", "5"])]
    replicas: String,
    /// In place of faults, put every replica's disk back to an earlier copy. The run must fail
    #[arg(long)]
    roll_back: bool,
    /// [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    drover: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let directories = match Command::parse() {
        Command::Run(args) => vec![run(args)?],
        Command::Judge { directories } => directories,
    };
    let (mut totals, mut is_clean) = (Evidence::default().figures(), true);
    for directory in &directories {
        let evidence = read(directory).with_context(|| format!("can't read {}/{EVIDENCE}", directory.display()))?;
        let violations = judge(&evidence);
        println!("{}: {} violations", directory.display(), violations.len());
        violations.iter().take(VIOLATIONS_SHOWN).for_each(|violation| println!("  {violation}"));
        is_clean &= violations.is_empty();
        totals.iter_mut().zip(evidence.figures()).for_each(|((_, total), (_, figure))| *total += figure);
    }
    totals.iter().for_each(|(name, total)| println!("{total:>9}  {name}"));
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read(directory: &Path) -> Result<Evidence> {
    Ok(serde_json::from_slice(&fs::read(directory.join(EVIDENCE))?)?)
}

fn run(Args { directory, seed, length, longest_fault, replicas, roll_back, drover }: Args) -> Result<PathBuf> {
    let binary = drover.unwrap_or(std::env::current_exe()?.with_file_name("drover"));
    let binary = binary.canonicalize().with_context(|| format!("can't find {}", binary.display()))?;
    fs::create_dir(&directory).with_context(|| format!("can't make {}", directory.display()))?;
    let settings = Settings {
        drover: Drover::new(binary),
        directory: directory.canonicalize()?,
        seed,
        replicas: replicas.parse()?,
        length: length.into(),
        longest_fault: longest_fault.into(),
        rolls_back: roll_back,
        interrupted: set_by_sigterm()?,
    };
    let evidence = faults::run(&settings).context("this host can't make a fault run")?;
    fs::write(directory.join(EVIDENCE), serde_json::to_vec(&evidence)?)?;
    Ok(directory)
}

fn set_by_sigterm() -> Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut signals = runtime.block_on(async { signal(SignalKind::terminate()) })?;
    let flag = Arc::new(AtomicBool::new(false));
    let shared = flag.clone();
    thread::spawn(move || runtime.block_on(signals.recv()).inspect(|()| shared.store(true, Ordering::Relaxed)));
    Ok(flag)
}
