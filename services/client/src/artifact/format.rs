//! The ways that a download may be packed.

use std::io::{self, BufRead, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// Four times what `xz -9` needs.
const MAX_XZ_MEMORY_KIB: u32 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    File(Compression),
    Tar(Compression),
    Zip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

/// An ending comes before any shorter one that it ends with.
const ENDINGS: [(&str, Format); 14] = [
    ("tar.gz", Format::Tar(Compression::Gzip)),
    ("tgz", Format::Tar(Compression::Gzip)),
    ("tar.bz2", Format::Tar(Compression::Bzip2)),
    ("tbz2", Format::Tar(Compression::Bzip2)),
    ("tar.xz", Format::Tar(Compression::Xz)),
    ("txz", Format::Tar(Compression::Xz)),
    ("tar.zst", Format::Tar(Compression::Zstd)),
    ("tzst", Format::Tar(Compression::Zstd)),
    ("tar", Format::Tar(Compression::None)),
    ("zip", Format::Zip),
    ("gz", Format::File(Compression::Gzip)),
    ("bz2", Format::File(Compression::Bzip2)),
    ("xz", Format::File(Compression::Xz)),
    ("zst", Format::File(Compression::Zstd)),
];

impl Format {
    pub const PLAIN: Self = Self::File(Compression::None);

    pub fn named(ending: &str) -> Option<Self> {
        ENDINGS.into_iter().find(|(known, _)| *known == ending).map(|(_, format)| format)
    }

    /// Also gives the name without its ending.
    pub fn of_file(name: &str) -> (Self, &str) {
        let fits = |(ending, format)| Some((format, name.strip_suffix(ending)?.strip_suffix('.')?));
        ENDINGS.into_iter().find_map(fits).unwrap_or((Self::PLAIN, name))
    }

    pub fn has_entries(self) -> bool {
        !matches!(self, Self::File(_))
    }
}

impl Compression {
    /// Parallel compressors write several streams in a row, so each of these reads on past the first.
    pub fn undo<'a>(self, packed: impl BufRead + 'a) -> Box<dyn Read + 'a> {
        match self {
            Self::None => Box::new(packed),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, MAX_XZ_MEMORY_KIB)),
            Self::Zstd => Box::new(ZstdFrames { packed, frame: FrameDecoder::new() }),
        }
    }
}

struct ZstdFrames<R> {
    packed: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { packed, frame } = self;
        while frame.can_collect() == 0 {
            let step = if !frame.is_finished() {
                frame.decode_blocks(&mut *packed, BlockDecodingStrategy::UptoBlocks(1)).map(drop)
            } else if packed.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                frame.reset(&mut *packed)
            };
            match step {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                    io::copy(&mut packed.by_ref().take(length.into()), &mut io::sink())?;
                }
                step => step.map_err(io::Error::other)?,
            }
        }
        frame.read(buffer)
    }
}
