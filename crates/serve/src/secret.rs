//! The secret of a token.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result};
use drover_model::access::Digest;
use ring::digest::{SHA256, digest};
use uuid::Uuid;

/// More than any way of writing a UUID, with a byte order mark and line ends.
const MAX_FILE_BYTES: u64 = 256;

/// A UUID, as Nomad's clients expect. It shows itself only when it is asked to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Secret(Uuid);

#[derive(Debug, thiserror::Error)]
#[error("a token's secret must be a UUID")]
pub struct NotASecret;

impl Secret {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }

    /// From a file that holds nothing else.
    pub fn read(path: &Path) -> Result<Self> {
        let secret = std::fs::File::open(path).map_err(Into::into).and_then(Self::read_from);
        secret.with_context(|| format!("can't read a token from {}", path.display()))
    }

    pub fn read_from(input: impl Read) -> Result<Self> {
        Ok(std::io::read_to_string(input.take(MAX_FILE_BYTES))?.parse()?)
    }

    pub fn reveal(self) -> String {
        self.0.to_string()
    }

    /// With 122 random bits, it needs neither salt nor stretching. Stored tokens depend on this never changing.
    pub fn digest(self) -> Digest {
        Digest(digest(&SHA256, self.0.as_bytes()).as_ref().try_into().expect("a SHA-256 has 32 bytes"))
    }
}

impl FromStr for Secret {
    type Err = NotASecret;

    fn from_str(text: &str) -> Result<Self, NotASecret> {
        text.trim_start_matches('\u{feff}').trim().parse().map(Self).map_err(|_| NotASecret)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
