//! How much one artifact may take.

use std::io::{self, Read, Write};
use std::sync::Weak;
use std::time::Duration;

use anyhow::{Result, ensure};

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(id = "artifacts")]
pub struct Limits {
    /// The largest download of an artifact, in MiB
    #[arg(long = "artifact-max-size", id = "artifact_max_size", value_name = "MB", default_value = "102400")]
    pub download_mb: u32,

    /// The most that an artifact may unpack to, in MiB
    #[arg(long = "artifact-max-unpacked", id = "artifact_max_unpacked", value_name = "MB", default_value = "102400")]
    pub unpacked_mb: u32,

    /// The most files, links and directories in an artifact
    #[arg(long = "artifact-max-files", id = "artifact_max_files", value_name = "N", default_value = "200000")]
    pub files: u32,

    /// How long an artifact may take to download and unpack
    #[arg(long = "artifact-timeout", id = "artifact_timeout", value_name = "DURATION", default_value = "30m")]
    #[arg(value_parser = humantime::parse_duration)]
    pub timeout: Duration,
}

impl Limits {
    pub(super) fn allow_download(&self, bytes: u64) -> Result<()> {
        let limit = self.download_mb;
        ensure!(bytes <= u64::from(limit) << 20, "it is over this node's --artifact-max-size of {limit} MiB");
        Ok(())
    }
}

/// What an artifact has used of the limits so far. It is also how blocking work learns that it is no longer awaited.
pub(super) struct Budget {
    limits: Limits,
    bytes: u64,
    files: u64,
    wanted: Weak<()>,
}

impl Budget {
    pub fn new(limits: Limits, wanted: Weak<()>) -> Self {
        Self { limits, bytes: 0, files: 0, wanted }
    }

    pub fn fresh(&self) -> Self {
        Self::new(self.limits, self.wanted.clone())
    }

    pub fn spend(&mut self, files: u64, bytes: u64) -> Result<()> {
        (self.files, self.bytes) = (self.files + files, self.bytes.saturating_add(bytes));
        let Limits { files, unpacked_mb, .. } = self.limits;
        ensure!(self.files <= files.into(), "it has more than this node's --artifact-max-files of {files}");
        let fits = self.bytes <= u64::from(unpacked_mb) << 20;
        ensure!(fits, "it unpacks to more than this node's --artifact-max-unpacked of {unpacked_mb} MiB");
        self.go_on()
    }

    pub fn go_on(&self) -> Result<()> {
        ensure!(self.wanted.strong_count() > 0, "it is no longer wanted");
        Ok(())
    }

    /// Counts what really comes out, whatever size an archive claims.
    pub fn copy(&mut self, from: &mut dyn Read, to: &mut impl Write) -> Result<()> {
        const STEP: u64 = 256 << 10;
        loop {
            let copied = io::copy(&mut from.take(STEP), to)?;
            self.spend(0, copied)?;
            if copied < STEP {
                return Ok(());
            }
        }
    }
}
