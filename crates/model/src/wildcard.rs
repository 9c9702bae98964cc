//! Patterns in which a `*` stands for any text.

pub fn wildcard_matches(pattern: &str, text: &str) -> bool {
    distance(pattern, text).is_some()
}

/// If `pattern` matches: zero for the name itself, and otherwise one more than the bytes that its stars stand for.
pub(crate) fn distance(pattern: &str, name: &str) -> Option<usize> {
    let Some((first, rest)) = pattern.split_once('*') else { return (pattern == name).then_some(0) };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let mut unmatched = name.strip_prefix(first)?.strip_suffix(last)?;
    let mut starred = unmatched.len();
    for piece in middle.split('*') {
        unmatched = unmatched.split_once(piece)?.1;
        starred -= piece.len();
    }
    Some(starred + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, matches) in [("*", true), ("us-*", true), ("*-1", true), ("u*ea*1", true), ("us-east-1", true)]
            .into_iter()
            .chain([("us", false), ("eu-*", false), ("u*west*", false), ("us-east-1*1", false)])
        {
            assert_eq!(wildcard_matches(pattern, "us-east-1"), matches, "{pattern}");
        }
    }
}
