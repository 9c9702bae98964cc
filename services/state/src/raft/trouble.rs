//! Errors of the disk, as an operator needs them: with the file, and the way back.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;

pub fn damaged(file: &Path, how: impl Display) -> io::Error {
    let way_back = "Move the data directory aside and start this replica empty, so that it catches up from the others. \
        If it has none, see \"A damaged file\" in docs/operations.md";
    io::Error::new(ErrorKind::InvalidData, format!("{} is damaged: {how}. {way_back}", file.display()))
}

/// Whatever is not a matter of rights or of a newer format is taken for damage.
pub fn unreadable(file: &Path, error: io::Error) -> io::Error {
    match error.kind() {
        kind @ (ErrorKind::PermissionDenied | ErrorKind::Unsupported) => {
            io::Error::new(kind, format!("can't read {}: {error}", file.display()))
        }
        ErrorKind::UnexpectedEof => damaged(file, "it is cut short"),
        _ => damaged(file, error),
    }
}

pub fn unwritable(file: &Path, error: io::Error) -> io::Error {
    let way_back = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            ". Nothing is lost: make room, and start this replica again"
        }
        _ => "",
    };
    io::Error::new(error.kind(), format!("can't write to {}: {error}{way_back}", file.display()))
}
