//! Whether a download is the file that the job means.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use sha2::digest::DynDigest;

use super::limits::Budget;

/// Each by its name and the number of its hexadecimal digits.
const KINDS: [(&str, usize); 4] = [("md5", 32), ("sha1", 40), ("sha256", 64), ("sha512", 128)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checksum {
    kind: &'static str,
    digits: String,
}

impl Checksum {
    /// `KIND:DIGITS`, or the digits alone, whose number then tells the kind.
    pub fn parse(text: &str) -> Result<Self> {
        let (named, digits) = text.trim().split_once(':').map_or((None, text.trim()), |(k, d)| (Some(k), d));
        let is_meant = |(kind, length): &(&str, usize)| {
            named.map_or(*length == digits.len(), |named| named.eq_ignore_ascii_case(kind))
        };
        let (kind, length) = KINDS.into_iter().find(is_meant).context("a checksum is md5, sha1, sha256 or sha512")?;
        let is_whole = digits.len() == length && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        ensure!(is_whole, "a {kind} checksum has {length} hexadecimal digits");
        Ok(Self { kind, digits: digits.to_ascii_lowercase() })
    }

    /// Finds a file's in what `sha256sum` and its like print.
    pub fn listed(list: &str, name: &str) -> Result<Self> {
        for line in list.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (digits, path) = line.split_once(char::is_whitespace).unwrap_or((line, name));
            if path.trim_start().trim_start_matches('*').rsplit('/').next() == Some(name) {
                return Self::parse(digits);
            }
        }
        bail!("the checksum file does not list {name:?}")
    }

    pub fn verify(&self, mut file: File, budget: &Budget) -> Result<()> {
        let mut hasher: Box<dyn DynDigest> = match self.kind {
            "md5" => Box::new(md5::Md5::default()),
            "sha1" => Box::new(sha1::Sha1::default()),
            "sha256" => Box::new(sha2::Sha256::default()),
            _ => Box::new(sha2::Sha512::default()),
        };
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
            budget.go_on()?;
        }
        let sum = &mut buffer[..hasher.output_size()];
        hasher.finalize_into_reset(sum).expect("the buffer has the hash's own size");
        let (found, Self { kind, digits }) = (String::from_iter(sum.iter().map(|byte| format!("{byte:02x}"))), self);
        ensure!(found == *digits, "its {kind} checksum is {found}, and the job expects {digits}");
        Ok(())
    }
}
