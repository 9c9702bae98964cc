//! The node's identity and records, in one file: a header and then batches of entries, each in a checked frame.
//!
//! A batch costs one write and one fdatasync, however many allocations it covers. The file is written anew at each
//! start, and whenever most of it is out of date.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use drover_model::{NodeId, codec};
use drover_serve::looks_torn;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::lifecycle::Entry;

const FILE: &str = "journal";
const MAGIC: &[u8] = b"drover client journal\n";
const FORMAT: u32 = 1;
const FRAME_HEAD_BYTES: usize = 24;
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
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.with_context(|| format!("can't read {}", path.display()))?,
        };
        let way_back =
            "To start afresh as a new node, end its tasks with `drover client --halt`, and empty the data directory";
        parse(&bytes).map(Some).map_err(|error| anyhow!("can't read {}: {error:#}. {way_back}", path.display()))
    }

    /// Replaces any journal, all at once.
    pub fn create(data_dir: &Path, header: Header, entries: &[Entry]) -> Result<Self> {
        let bytes = [MAGIC, &FORMAT.to_le_bytes(), &frame(&header), &frame(entries)].concat();
        let draft = data_dir.join(FILE).with_extension("new");
        let write = || {
            let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(&draft, data_dir.join(FILE))?;
            File::open(data_dir)?.sync_all().map(|()| file)
        };
        let file =
            write().inspect_err(|_| _ = fs::remove_file(&draft)).map_err(|error| unwritable(data_dir, &error))?;
        let compact_at = MIN_COMPACTION_BYTES.max(4 * bytes.len());
        Ok(Self { data_dir: data_dir.into(), header, file, length: bytes.len(), compact_at })
    }

    /// Durable on return. After an error, the journal must not be used again.
    pub fn append(&mut self, entries: &[Entry]) -> Result<()> {
        let bytes = frame(entries);
        self.length += bytes.len();
        self.file
            .write_all(&bytes)
            .and_then(|()| self.file.sync_data())
            .map_err(|error| unwritable(&self.data_dir, &error))
    }

    pub fn wants_compaction(&self) -> bool {
        self.length >= self.compact_at
    }

    pub fn replace(&mut self, entries: &[Entry]) -> Result<()> {
        *self = Self::create(&self.data_dir, self.header.clone(), entries)?;
        Ok(())
    }
}

fn unwritable(data_dir: &Path, error: &io::Error) -> anyhow::Error {
    let way_back = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => ". Tasks run on: make room, and start the client again",
        _ => "",
    };
    anyhow!("can't write to {}: {error}{way_back}", data_dir.join(FILE).display())
}

/// The length, its complement, a checksum, and the value.
fn frame<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let body = codec::encode(value);
    let length = body.len() as u64;
    [&length.to_le_bytes()[..], &(!length).to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat()
}

/// The length and the checksum of the frame's value.
fn head(bytes: &[u8]) -> Option<(usize, u64)> {
    let words = bytes.get(..FRAME_HEAD_BYTES)?.as_chunks().0;
    let [length, complement, checksum] = std::array::from_fn(|word| u64::from_le_bytes(words[word]));
    Some((usize::try_from(length).ok().filter(|_| length == !complement)?, checksum))
}

/// The value's bytes, and what follows the frame.
fn unframe(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, checksum) = head(bytes)?;
    let (body, rest) = bytes[FRAME_HEAD_BYTES..].split_at_checked(length)?;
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
    // A crash can tear only the last frame, and nothing was done on the strength of that one. One that is whole and
    // fails its check may have started a task, which would be started again if it were dropped.
    let start = bytes.len() - rest.len();
    let end = (start + FRAME_HEAD_BYTES).saturating_add(head(rest).map_or(0, |(length, _)| length));
    let sound_beyond = (end..bytes.len()).any(|from| unframe(&bytes[from..]).is_some());
    ensure!(looks_torn(bytes, start..end) && !sound_beyond, "it is damaged at byte {start}");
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
    fn any_flipped_bit_is_refused() {
        let (bytes, _) = written();
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(parse(&damaged).is_err(), "{bit}");
        }
    }
}
