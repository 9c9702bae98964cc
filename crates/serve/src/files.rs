//! Small files of text: settings, certificates and keys.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Several times a whole system's bundle of authorities.
const MAX_FILE_BYTES: u64 = 1 << 20;

pub(crate) fn read_small(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .with_context(|| format!("can't read {}", path.display()))?;
    ensure!(text.len() as u64 <= MAX_FILE_BYTES, "{} is larger than {MAX_FILE_BYTES} bytes", path.display());
    Ok(text)
}

/// Durably, and so that a reader sees the old contents or the new.
pub fn write_file(path: &Path, text: &str, mode: u32) -> Result<()> {
    let write = || -> io::Result<()> {
        let draft = path.with_added_extension("new");
        // A draft that was left behind may have another mode.
        let _ = fs::remove_file(&draft);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        File::open(std::path::absolute(path)?.with_file_name("."))?.sync_all()
    };
    write().with_context(|| format!("can't write {}", path.display()))
}
