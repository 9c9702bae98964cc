//! The snapshot file. Everything here blocks.
//!
//! It is [`MAGIC`], then one checksummed LZ4 frame. Inside that, each part has a four-byte length: the `SnapshotMeta`
//! of `raft.proto`, the format, the ledger's header, any number of lists of records, and an empty part. Only what
//! follows the format may change with it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use drover_ledger::{CLUSTER_VERSION, Frozen, Header, Ledger};
use drover_model::Change;
use drover_model::codec::{self, Wire};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use parking_lot::Mutex;
use prost::Message;

use super::convert::Convert;
use super::log_records::{read_frame, write_frame};
use super::trouble::{unreadable, unwritable};
use super::{Snapshot, SnapshotMeta};
use crate::chunks::chunks;

const MAGIC: &[u8; 16] = b"drover snapshot\n";
const FORMAT: u32 = 1;
const CURRENT: &str = "snapshot";
const BEING_BUILT: &str = "snapshot.building";
const BEING_INSTALLED: &str = "snapshot.installing";
/// One large fsync at the end would hold up those of the log.
const SYNC_EVERY_BYTES: usize = 16 << 20;

pub struct Snapshots {
    directory: PathBuf,
    /// Describes [`CURRENT`], and is held while that is opened or replaced.
    current: Mutex<Option<SnapshotMeta>>,
}

impl Snapshots {
    /// With the ledger as of the snapshot, if there is one.
    pub fn open(directory: &Path) -> io::Result<(Self, Option<(SnapshotMeta, Ledger)>)> {
        for leftover in [BEING_BUILT, BEING_INSTALLED] {
            let path = directory.join(leftover);
            if_present(fs::remove_file(&path)).map_err(|error| unwritable(&path, error))?;
        }
        let path = directory.join(CURRENT);
        let restored = if_present(File::open(&path).and_then(|file| read(&file)));
        let restored = restored.map_err(|error| unreadable(&path, error))?;
        let current = Mutex::new(restored.as_ref().map(|(meta, _)| meta.clone()));
        Ok((Self { directory: directory.to_owned(), current }, restored))
    }

    pub fn path(&self) -> PathBuf {
        self.directory.join(CURRENT)
    }

    pub fn current(&self) -> io::Result<Option<Snapshot>> {
        let current = self.current.lock();
        let open = |meta| Ok(Snapshot { meta, snapshot: File::open(self.path())? });
        current.clone().map(open).transpose().map_err(|error| unreadable(&self.path(), error))
    }

    /// A file with no name, on the same disk.
    pub fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.directory)
    }

    pub fn build(&self, meta: SnapshotMeta, ledger: &Frozen) -> io::Result<Snapshot> {
        let mut file = self.replace(BEING_BUILT, &meta, |file| write(file, FORMAT, &meta, ledger))?;
        file.rewind()?;
        Ok(Snapshot { meta, snapshot: file })
    }

    /// Makes another replica's snapshot this one's.
    pub fn install(&self, mut received: &File) -> io::Result<Ledger> {
        let (meta, ledger) = read(received)?;
        received.rewind()?;
        self.replace(BEING_INSTALLED, &meta, |mut file| io::copy(&mut received, &mut file).map(drop))?;
        Ok(ledger)
    }

    fn replace(
        &self,
        draft: &str,
        meta: &SnapshotMeta,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<File> {
        let path = self.directory.join(draft);
        let file = File::options().read(true).write(true).create(true).truncate(true).mode(0o600).open(&path);
        let written = file.and_then(|file| fill(&file).and_then(|()| self.adopt(draft, &file, meta)).map(|()| file));
        written.map_err(|error| {
            // It may be what fills the disk.
            let _ = fs::remove_file(&path);
            unwritable(&path, error)
        })
    }

    fn adopt(&self, name: &str, file: &File, meta: &SnapshotMeta) -> io::Result<()> {
        file.sync_all()?;
        let mut current = self.current.lock();
        // A newer one may have been installed while this one was built.
        if current.as_ref().is_some_and(|current| current.last_log_id > meta.last_log_id) {
            return fs::remove_file(self.directory.join(name));
        }
        fs::rename(self.directory.join(name), self.path())?;
        crate::sync_directory(&self.directory)?;
        *current = Some(meta.clone());
        Ok(())
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn write(mut file: &File, format: u32, meta: &SnapshotMeta, ledger: &Frozen) -> io::Result<()> {
    file.write_all(MAGIC)?;
    let framing = FrameInfo::new().block_size(BlockSize::Max256KB).block_checksums(true).content_checksum(true);
    let mut parts = FrameEncoder::with_frame_info(framing, file);
    write_frame(&mut parts, &meta.clone().into_proto().encode_to_vec())?;
    write_frame(&mut parts, &format.to_be_bytes())?;
    write_frame(&mut parts, &codec::encode(&ledger.header()))?;
    let mut unsynced = 0;
    for records in chunks(ledger.records()) {
        unsynced += write_frame(&mut parts, &records.encode())?;
        if unsynced >= SYNC_EVERY_BYTES {
            file.sync_data()?;
            unsynced = 0;
        }
    }
    write_frame(&mut parts, &[])?;
    parts.finish()?;
    Ok(())
}

/// Writes a file for an operator to keep. It says nothing of the replicas, so any cluster can take it.
pub fn export(file: &File, ledger: &Frozen) -> io::Result<()> {
    write(file, FORMAT, &SnapshotMeta::default(), ledger)
}

/// Reads an operator's file. The ledger starts from what `adjust` makes of its header.
pub fn import(file: impl Read, adjust: impl FnOnce(Header) -> Header) -> io::Result<Ledger> {
    read_from(file, adjust).map(|(_, ledger)| ledger)
}

fn begin<R: Read>(mut file: R) -> io::Result<(SnapshotMeta, FrameDecoder<R>)> {
    let mut magic = [0; MAGIC.len()];
    file.read_exact(&mut magic)?;
    if magic != *MAGIC {
        return Err(io::Error::other("it is not a snapshot"));
    }
    let mut parts = FrameDecoder::new(file);
    Ok((SnapshotMeta::from_proto(Message::decode(read_frame(&mut parts)?)?)?, parts))
}

/// Checks that a file is whole, whatever its format.
pub fn verify(mut file: File) -> io::Result<Snapshot> {
    file.rewind()?;
    let (meta, mut parts) = begin(&file)?;
    while !read_frame(&mut parts)?.is_empty() {}
    io::copy(&mut parts, &mut io::sink())?;
    Ok(Snapshot { meta, snapshot: file })
}

fn read(mut file: &File) -> io::Result<(SnapshotMeta, Ledger)> {
    file.rewind()?;
    read_from(file, |header| header)
}

fn read_from(file: impl Read, adjust: impl FnOnce(Header) -> Header) -> io::Result<(SnapshotMeta, Ledger)> {
    let (meta, mut parts) = begin(file)?;
    let format = u32::from_be_bytes(read_frame(&mut parts)?[..].try_into().map_err(io::Error::other)?);
    if format > FORMAT {
        return Err(crate::too_new("the snapshot", format, FORMAT));
    }
    let header: Header = codec::decode(&read_frame(&mut parts)?).map_err(io::Error::other)?;
    if header.cluster_version > CLUSTER_VERSION {
        return Err(crate::too_new("the snapshot's ledger", header.cluster_version, CLUSTER_VERSION));
    }
    let mut ledger = Ledger::restoring(adjust(header));
    loop {
        let part = read_frame(&mut parts)?;
        if part.is_empty() {
            // The checksum of the whole is checked on reaching the end.
            io::copy(&mut parts, &mut io::sink())?;
            return Ok((meta, ledger));
        }
        Vec::<Change>::decode(&part).map_err(io::Error::other)?.iter().for_each(|record| ledger.restore(record));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_with(bytes: &[u8]) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        file
    }

    fn written(format: u32) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        write(file.as_file(), format, &SnapshotMeta::default(), &Ledger::default().freeze()).unwrap();
        fs::read(file.path()).unwrap()
    }

    #[test]
    fn a_newer_format_is_whole_but_is_refused_by_name() {
        let snapshot = verify(file_with(&written(FORMAT + 1))).unwrap();
        let error = read(&snapshot.snapshot).err().unwrap().to_string();
        assert!(error.starts_with("the snapshot has format 2, and this Drover reads up to 1"), "{error}");
    }

    #[test]
    fn any_flipped_bit_or_missing_data_is_noticed() {
        let bytes = written(FORMAT);
        read(&file_with(&bytes)).unwrap();
        // The end mark and the last checksum hold no data, and each block has a checksum of its own.
        for position in 0..bytes.len() - 8 {
            let mut damaged = bytes.clone();
            damaged[position] ^= 1;
            for bad in [&damaged[..], &bytes[..position]] {
                assert!(read(&file_with(bad)).is_err() && verify(file_with(bad)).is_err(), "at byte {position}");
            }
        }
    }
}
