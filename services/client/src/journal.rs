//! The node's identity and records, in one file: a header and then batches of entries, each in a checked frame.
//!
//! A batch costs one write and one fdatasync, however many allocations it covers. The file is written anew at each
//! start, and whenever most of it is out of date.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use drover_model::{NodeId, codec};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::lifecycle::Entry;

const FILE: &str = "journal";
const MAGIC: &[u8] = b"drover client journal\n";
const FORMAT: u32 = 1;
/// A smaller file is not worth writing anew.
const MIN_COMPACTION_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// It lives and dies with the records: a node that has forgotten what it ran must be a new node.
    pub node: NodeId,
    /// The boot of the machine in which the entries were written.
    pub boot: String,
}

pub struct Journal {
    data_dir: PathBuf,
    header: Header,
    file: File,
    length: usize,
    compact_at: usize,
}

impl Journal {
    /// `None` if the directory has no journal.
    pub fn read(data_dir: &Path) -> Result<Option<(Header, Vec<Entry>)>> {
        let path = data_dir.join(FILE);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => bytes.map_err(Into::into).and_then(|bytes| parse(&bytes)).map(Some),
        }
        .with_context(|| format!("can't read {}", path.display()))
    }

    /// Replaces any journal, all at once.
    pub fn create(data_dir: &Path, header: Header, entries: &[Entry]) -> io::Result<Self> {
        let bytes = [MAGIC, &FORMAT.to_le_bytes(), &frame(&header), &frame(entries)].concat();
        let draft = data_dir.join(FILE).with_extension("new");
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(&bytes)?;
        file.sync_all()?;
        fs::rename(draft, data_dir.join(FILE))?;
        File::open(data_dir)?.sync_all()?;
        let compact_at = MIN_COMPACTION_BYTES.max(4 * bytes.len());
        Ok(Self { data_dir: data_dir.into(), header, file, length: bytes.len(), compact_at })
    }

    /// Durable on return. After an error, the journal must not be used again.
    pub fn append(&mut self, entries: &[Entry]) -> io::Result<()> {
        let bytes = frame(entries);
        self.file.write_all(&bytes)?;
        self.length += bytes.len();
        self.file.sync_data()
    }

    pub fn wants_compaction(&self) -> bool {
        self.length >= self.compact_at
    }

    pub fn replace(&mut self, entries: &[Entry]) -> io::Result<()> {
        *self = Self::create(&self.data_dir, self.header.clone(), entries)?;
        Ok(())
    }
}

/// The length, its complement, a checksum, and the value.
fn frame<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let body = codec::encode(value);
    let length = body.len() as u64;
    [&length.to_le_bytes()[..], &(!length).to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat()
}

/// The value's bytes, and what follows the frame.
fn unframe(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (head, rest) = bytes.split_at_checked(24)?;
    let [length, complement, checksum] = std::array::from_fn(|word| u64::from_le_bytes(head.as_chunks().0[word]));
    let (body, rest) = rest.split_at_checked(usize::try_from(length).ok().filter(|_| length == !complement)?)?;
    (xxh3_64(body) == checksum).then_some((body, rest))
}

fn parse(bytes: &[u8]) -> Result<(Header, Vec<Entry>)> {
    let opening = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
    let Some((format, rest)) = opening else { bail!("it is not a client's journal") };
    let format = u32::from_le_bytes(*format);
    ensure!(format == FORMAT, "it has format {format}, and this version of Drover reads format {FORMAT}");
    let (header, rest) = unframe(rest).context("its header is damaged")?;
    // These were written with the header, so a crash can't have torn them.
    let (first, mut rest) = unframe(rest).context("its first entries are damaged")?;
    let mut entries: Vec<Entry> = codec::decode(first)?;
    while let Some((batch, after)) = unframe(rest) {
        entries.extend(codec::decode::<Vec<Entry>>(batch)?);
        rest = after;
    }
    // A crash can tear only the last frame, and nothing was done on the strength of that one.
    let sound_beyond = (1..rest.len()).any(|skip| unframe(&rest[skip..]).is_some());
    ensure!(!sound_beyond, "it is damaged at byte {}", bytes.len() - rest.len());
    Ok((codec::decode(header)?, entries))
}

#[cfg(test)]
mod tests {
    use drover_model::AllocId;
    use uuid::Uuid;

    use super::*;

    fn entries(numbers: std::ops::Range<u128>) -> Vec<Entry> {
        numbers.map(|number| Entry::Forgotten(AllocId(Uuid::from_u128(number)))).collect()
    }

    /// Three batches of two, and where the last one starts.
    fn written() -> (Vec<u8>, usize) {
        let dir = tempfile::tempdir().unwrap();
        assert!(Journal::read(dir.path()).unwrap().is_none());
        let header = Header { node: NodeId::MAX, boot: "boot".into() };
        let mut journal = Journal::create(dir.path(), header.clone(), &entries(7..9)).unwrap();
        journal.replace(&entries(0..2)).unwrap();
        journal.append(&entries(2..4)).unwrap();
        let last = journal.length;
        journal.append(&entries(4..6)).unwrap();
        assert_eq!(Journal::read(dir.path()).unwrap(), Some((header, entries(0..6))));
        (fs::read(dir.path().join(FILE)).unwrap(), last)
    }

    #[test]
    fn a_torn_last_batch_is_dropped_whole() {
        let (bytes, last) = written();
        for cut in last..bytes.len() {
            assert_eq!(parse(&bytes[..cut]).unwrap().1, entries(0..4));
            assert_eq!(parse(&[&bytes[..cut], &[0; 512]].concat()).unwrap().1, entries(0..4));
        }
    }

    #[test]
    fn damage_before_the_last_batch_or_another_format_is_refused() {
        let (bytes, last) = written();
        for position in 0..last {
            let mut damaged = bytes.clone();
            damaged[position] ^= 2;
            assert!(parse(&damaged).is_err(), "{position}");
        }
    }
}
