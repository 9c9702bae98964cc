//! Paths and files. Every look at the machine goes through `resolve`, which refuses unless a directory was given.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;

use super::{Arguments, Function, Outcome, function};
use crate::hcl::value::Value;
use crate::limits::{MAX_FILE_BYTES, MAX_FILESET_ENTRIES, STEP_COST};
use crate::problem::quoted;

pub(super) const ALL: &[Function] = &[
    function("abspath", 1..=1, |args| Ok(text(&clean(&std::path::absolute(resolve(args)?).map_err(describe(args))?)))),
    function("basename", 1..=1, |args| {
        let path = args.text(0)?;
        Ok(Path::new(&*path).components().next_back().map_or(".".into(), |name| text(name.as_ref())))
    }),
    function("dirname", 1..=1, |args| {
        let path = args.text(0)?;
        Ok(text(&clean(Path::new(&path[..path.rfind('/').map_or(0, |slash| slash + 1)]))))
    }),
    function("file", 1..=1, |args| {
        Ok(String::from_utf8(read(args)?).map_err(|_| "the file is not UTF-8 text; filebase64 can read it")?.into())
    }),
    function("filebase64", 1..=1, |args| Ok(BASE64_STANDARD.encode(read(args)?).into())),
    function("fileexists", 1..=1, |args| Ok(resolve(args)?.is_file().into())),
    function("fileset", 2..=2, file_set),
    function("pathexpand", 1..=1, |args| Ok(text(&expand_home(args)?))),
];

fn text(path: &Path) -> Value {
    path.to_string_lossy().as_ref().into()
}

fn describe<'a>(args: &'a Arguments) -> impl Fn(std::io::Error) -> String + 'a {
    |error| format!("can't read {}: {}", quoted(&args.text(0).unwrap_or_default()), error.kind())
}

fn base_dir<'a>(args: &Arguments<'a>) -> Outcome<&'a Path> {
    args.base_dir.ok_or_else(|| "a job that is parsed by the server can't look at files".into())
}

fn expand_home(args: &Arguments) -> Outcome<PathBuf> {
    let path = PathBuf::from(&*args.text(0)?);
    let Ok(below) = path.strip_prefix("~") else { return Ok(path) };
    base_dir(args)?;
    Ok(clean(&std::env::home_dir().ok_or("there is no home directory")?.join(below)))
}

fn resolve(args: &Arguments) -> Outcome<PathBuf> {
    Ok(Path::new(".").join(base_dir(args)?).join(expand_home(args)?))
}

fn clean(path: &Path) -> PathBuf {
    let mut parts = Vec::new();
    for part in path.components() {
        match (part, parts.last()) {
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            _ => parts.push(part),
        }
    }
    if parts.is_empty() { ".".into() } else { parts.into_iter().collect() }
}

fn read(args: &Arguments) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = File::open(resolve(args)?).map_err(describe(args))?;
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(describe(args))?;
    args.budget.spend(bytes.len())?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    Ok(bytes)
}

fn file_set(args: &Arguments) -> Outcome {
    let (root, pattern) = (resolve(args)?, args.text(1)?);
    // The search starts below whatever part of the pattern is a plain path.
    let plain = pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len());
    let (start, wild) = pattern.split_at(pattern[..plain].rfind('/').map_or(0, |slash| slash + 1));
    let deepest = if wild.contains("**") { usize::MAX } else { wild.matches('/').count() };
    let matcher = Regex::new(&glob_to_regex(wild)).map_err(|_| "this is not a pattern of file names")?;

    let (mut found, mut seen) = (Vec::new(), 0);
    let mut directories = vec![(PathBuf::new(), 0)];
    while let Some((directory, depth)) = directories.pop() {
        for entry in fs::read_dir(root.join(start).join(&directory)).into_iter().flatten().flatten() {
            seen += 1;
            args.budget.spend(STEP_COST)?;
            if seen > MAX_FILESET_ENTRIES {
                return Err(format!("this looks at more than the limit of {MAX_FILESET_ENTRIES} files"));
            }
            let relative = directory.join(entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                directories.extend((depth < deepest).then_some((relative, depth + 1)));
            } else if matcher.is_match(&relative.to_string_lossy()) && entry.path().is_file() {
                found.push(text(&clean(&Path::new(start).join(relative))));
            }
        }
    }
    Ok(Value::set(found))
}

fn glob_to_regex(glob: &str) -> String {
    const WILDCARDS: [(&str, &str); 9] = [
        ("**/", "(?:.*/)?"),
        ("**", ".*"),
        ("*", "[^/]*"),
        ("?", "[^/]"),
        ("{", "(?:"),
        ("}", ")"),
        ("[^", "[^"),
        ("[", "["),
        ("]", "]"),
    ];

    let (mut regex, mut rest, mut in_braces) = (String::from("^"), glob, false);
    while let Some(next) = rest.chars().next() {
        in_braces = next == '{' || (in_braces && next != '}');
        let plain = &rest[..next.len_utf8()];
        let (taken, translated) = match WILDCARDS.iter().find(|(wildcard, _)| rest.starts_with(wildcard)) {
            Some(&(wildcard, translated)) => (wildcard, translated.into()),
            None if next == ',' && in_braces => (plain, "|".into()),
            None if next == '-' => (plain, plain.into()),
            None => (plain, regex::escape(plain)),
        };
        regex.push_str(&translated);
        rest = &rest[taken.len()..];
    }
    regex + "$"
}
