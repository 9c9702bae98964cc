//! The calls with which a real process changed a directory, as strace saw them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Paths are relative to the directory.
#[derive(Clone, Debug)]
pub enum Step {
    /// Unless it exists.
    MakeFile(PathBuf),
    MakeDirectory(PathBuf),
    /// With no offset, at the end.
    Write(PathBuf, Option<usize>, Vec<u8>),
    Resize(PathBuf, usize),
    Rename(PathBuf, PathBuf),
    Remove(PathBuf),
    /// A sync covers what was written before it began, and counts once it has ended. The number is the thread's.
    SyncBegan(PathBuf, u32),
    SyncEnded(PathBuf, u32),
}

/// Comes before a command, which keeps its process ID, and has its calls written to `file`.
pub fn strace(file: &Path) -> Vec<String> {
    let options = [
        "strace -D -f -qq -y -xx -s 100000000 --seccomp-bpf -e signal=none",
        "-e trace=/^(open(at)?|mkdir(at)?|unlink(at)?|rmdir|rename(at2?)?|writev?|pwrite64|ftruncate|f(data)?sync|copy_file_range|sendfile)$",
        // An answer that does not wait for its sync then comes first.
        "-e inject=fsync,fdatasync:delay_enter=2000",
        // These two show no data. Without them, the standard library reads and writes.
        "-e inject=copy_file_range,sendfile:error=ENOSYS -o",
    ];
    options.iter().flat_map(|words| words.split(' ')).chain(file.to_str()).map(str::to_owned).collect()
}

/// Each step, with the length that the trace had once it was done.
pub fn parse(trace: &str, root: &Path) -> Vec<(usize, Step)> {
    let (mut steps, mut length, mut unfinished) = (Vec::new(), 0, BTreeMap::new());
    for line in trace.split_inclusive('\n').take_while(|line| line.ends_with('\n')) {
        length += line.len();
        let (thread, text) = line.trim_end().split_once(' ').unwrap();
        let (thread, text) = (thread.parse().unwrap(), text.trim_start());
        let (began, whole) = if let Some(start) = text.strip_suffix(" <unfinished ...>") {
            unfinished.insert(thread, start);
            (start, None)
        } else if let Some((_, rest)) = text.split_once(" resumed>") {
            ("", unfinished.remove(&thread).map(|start| format!("{start}{rest}")))
        } else {
            (text, Some(text.to_owned()))
        };
        if began.starts_with("fsync(") || began.starts_with("fdatasync(") {
            let path = Call::read(began, root).file;
            steps.extend(path.map(|path| (length, Step::SyncBegan(path, thread))));
        }
        let done = whole.and_then(|whole| finished(&whole, root, thread));
        steps.extend(done.into_iter().flatten().map(|step| (length, step)));
    }
    steps
}

/// `None` for a call that failed, or that did nothing to the directory.
fn finished(text: &str, root: &Path, thread: u32) -> Option<Vec<Step>> {
    let (asked, result) = text.rsplit_once(" = ")?;
    let count: usize = result.split([' ', '<']).next()?.parse().ok()?;
    let (name, call) = (asked.split_once('(')?.0, Call::read(asked, root));
    let last_number = || asked.trim_end().strip_suffix(')')?.rsplit(' ').next()?.parse().ok();
    let data = || call.strings.iter().flat_map(|(_, bytes)| bytes).take(count).copied().collect();
    let step = match name {
        "open" | "openat" => {
            let path = Call::read(result, root).file?;
            let made = asked.contains("O_CREAT").then(|| Step::MakeFile(path.clone()));
            return Some(made.into_iter().chain(asked.contains("O_TRUNC").then_some(Step::Resize(path, 0))).collect());
        }
        "mkdir" | "mkdirat" => Step::MakeDirectory(call.named(0, root)?),
        "unlink" | "unlinkat" | "rmdir" => Step::Remove(call.named(0, root)?),
        "rename" | "renameat" | "renameat2" => Step::Rename(call.named(0, root)?, call.named(1, root)?),
        "write" | "writev" => Step::Write(call.file.clone()?, None, data()),
        "pwrite64" => Step::Write(call.file.clone()?, last_number(), data()),
        "ftruncate" => Step::Resize(call.file?, last_number()?),
        "fsync" | "fdatasync" => Step::SyncEnded(call.file?, thread),
        _ => panic!("strace wrote {text}"),
    };
    Some(vec![step])
}

/// A call's arguments. Every byte of them is written `\x00`, so no punctuation is their own.
struct Call {
    /// Of the first descriptor, if it is inside the directory and still has a name.
    file: Option<PathBuf>,
    /// Each with the path of the descriptor before it.
    strings: Vec<(PathBuf, Vec<u8>)>,
}

impl Call {
    fn read(text: &str, root: &Path) -> Self {
        let (mut descriptors, mut strings) = (Vec::new(), Vec::new());
        for word in text.split(' ') {
            if let Some((_, quoted)) = word.split_once('"') {
                strings.push((descriptors.last().cloned().unwrap_or_default(), unescape(quoted)));
            } else if let Some((_, path)) = word.split_once('<').filter(|_| !word.contains("(deleted)")) {
                descriptors.push(PathBuf::from(OsString::from_vec(unescape(path))));
            }
        }
        Self { file: descriptors.first().and_then(|path| inside(path, root)), strings }
    }

    fn named(&self, position: usize, root: &Path) -> Option<PathBuf> {
        let (directory, name) = &self.strings[position];
        inside(&directory.join(OsString::from_vec(name.clone())), root)
    }
}

fn inside(path: &Path, root: &Path) -> Option<PathBuf> {
    path.strip_prefix(root).ok().map(Path::to_owned)
}

fn unescape(text: &str) -> Vec<u8> {
    let digit = |digit: u8| if digit > b'9' { digit - b'a' + 10 } else { digit - b'0' };
    let escapes = text.as_bytes().chunks_exact(4).take_while(|escape| escape[0] == b'\\');
    escapes.map(|escape| digit(escape[2]) * 16 + digit(escape[3])).collect()
}
