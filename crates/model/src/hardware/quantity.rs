//! Attributes of devices that have a unit, such as `11 GiB`.

#[derive(Clone, Copy, PartialEq, Eq)]
enum Measure {
    Bytes,
    BytesPerSecond,
    Hertz,
    Watts,
}

/// Two sides of a comparison as plain numbers, if both are amounts of one thing. `Err` if only one is, or they are
/// amounts of different things.
pub(crate) fn in_one_unit(left: &str, right: &str) -> Result<Option<[String; 2]>, ()> {
    match (quantity(left), quantity(right)) {
        (None, None) => Ok(None),
        (Some((left, of)), Some((right, other))) if of == other => Ok(Some([left, right].map(|it| format!("{it:.3}")))),
        _ => Err(()),
    }
}

fn quantity(text: &str) -> Option<(f64, Measure)> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let suffixes =
        [("B/s", Measure::BytesPerSecond), ("B", Measure::Bytes), ("Hz", Measure::Hertz), ("W", Measure::Watts)];
    let (prefix, measure) = suffixes.into_iter().find_map(|(name, it)| Some((unit.trim().strip_suffix(name)?, it)))?;
    let (letter, base) = prefix.strip_suffix('i').map_or((prefix, 1000f64), |letter| (letter, 1024.0));
    let power = match letter {
        "m" => -1,
        "" => 0,
        "k" | "K" => 1,
        _ => ["M", "G", "T", "P", "E"].into_iter().zip(2..).find(|&(name, _)| name == letter)?.1,
    };
    Some((number.trim().parse::<f64>().ok()? * base.powi(power), measure))
}
