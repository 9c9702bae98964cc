//! Mangles bytes and text.

use std::ops::Range;

use fastrand::Rng;

/// Those at which arithmetic and casts go wrong.
pub const NUMBERS: [i128; 18] = [
    0,
    1,
    -1,
    2,
    100,
    255,
    256,
    65_535,
    65_536,
    100_000,
    i32::MAX as i128,
    i32::MIN as i128,
    u32::MAX as i128,
    1 << 32,
    i64::MAX as i128,
    i64::MIN as i128,
    u64::MAX as i128 - 1,
    u64::MAX as i128,
];

/// Punctuation of every grammar here, and characters whose length or case is a surprise.
const TOKENS: &str = r#"{ } [ ] ( ) " ' ` ${ %{ {{ }} $ % \ \u \x %2 %00 = == , . .. : :: / // * ? - + @ # & | < > ~ _
    null true 1e999 0.5 NaN 99999999999999999999999999999999999999999 é ☃ İ ß 😀"#;
const BLANKS: [&str; 6] = [" ", "\n", "\r\n", "\t", "\0", "\u{2003}"];

/// One of `samples`, with a few edits. Some put in parts of the others.
pub fn mangle(rng: &mut Rng, samples: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let pick = |rng: &mut Rng| samples[rng.usize(..samples.len())].as_ref();
    let mut bytes = pick(rng).to_vec();
    for _ in 0..[1, 1, 1, 2, 2, 5][rng.usize(..6)] {
        let donor = pick(rng);
        edit(rng, &mut bytes, donor);
    }
    bytes
}

pub fn mangle_text(rng: &mut Rng, samples: &[impl AsRef<str>]) -> String {
    let samples = Vec::<&str>::from_iter(samples.iter().map(AsRef::as_ref));
    String::from_utf8_lossy(&mangle(rng, &samples)).into_owned()
}

fn edit(rng: &mut Rng, bytes: &mut Vec<u8>, donor: &[u8]) {
    let here = stretch(rng, bytes);
    let (range, insert) = match rng.u8(..14) {
        0 => (here, Vec::new()),
        1 => (here.start..bytes.len(), Vec::new()),
        2 => (here.start..bytes.len().min(here.start + 1), vec![rng.u8(..)]),
        3 => (here, BLANKS[rng.usize(..BLANKS.len())].into()),
        4 => (here.clone(), bytes[here].repeat([2, 3, 70, 1000][rng.usize(..4)])),
        5 | 6 => (here, donor[stretch(rng, donor)].into()),
        7 | 8 => (run_of(rng, bytes, u8::is_ascii_digit), NUMBERS[rng.usize(..NUMBERS.len())].to_string().into()),
        9 | 10 => (run_of(rng, bytes, is_in_word), donor[run_of(rng, donor, is_in_word)].into()),
        _ => (here, rng.choice(Vec::from_iter(TOKENS.split_whitespace())).unwrap_or_default().into()),
    };
    bytes.splice(range, insert);
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

fn stretch(rng: &mut Rng, bytes: &[u8]) -> Range<usize> {
    let start = rng.usize(..=bytes.len());
    start..bytes.len().min(start + [0, 0, 1, 1, 4, 40][rng.usize(..6)])
}

/// The first run of such bytes from a random place on, whole.
fn run_of(rng: &mut Rng, bytes: &[u8], belongs: fn(&u8) -> bool) -> Range<usize> {
    let from = rng.usize(..=bytes.len());
    let inside = from + bytes[from..].iter().take_while(|byte| !belongs(byte)).count();
    let before = bytes[..inside].iter().rev().take_while(|byte| belongs(byte)).count();
    inside - before..inside + bytes[inside..].iter().take_while(|byte| belongs(byte)).count()
}
