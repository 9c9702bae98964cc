//! A file that a command is given, or with `-`, its standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const STDIN: &str = "-";

pub fn read_input(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let (mut bytes, most) = (Vec::new(), limit as u64 + 1);
    let read = if path == Path::new(STDIN) {
        io::stdin().take(most).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes))
    };
    read.with_context(|| format!("can't read {}", name_of(path)))?;
    let (amount, unit) = if limit >= 1 << 20 { (limit >> 20, "MiB") } else { (limit >> 10, "KiB") };
    ensure!(bytes.len() <= limit, "{} is larger than the limit of {amount} {unit}", name_of(path));
    Ok(bytes)
}

pub fn name_of(path: &Path) -> String {
    if path == Path::new(STDIN) { "<stdin>".to_owned() } else { path.display().to_string() }
}
