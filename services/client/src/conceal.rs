//! Keeps what Vault and templates gave a task out of its events and its checks' results, which are stored and listed.
//!
//! `${...}` can bring a secret into any option, and so into any error that quotes one, the engine's or the kernel's.

use std::cmp::Reverse;

use drover_model::TaskEventKind;

use crate::lifecycle::{End, Event, Observation, Request};
use crate::resident::Residents;

/// A shorter value, such as `true` or a port, would mostly be found where it is not meant.
const MIN_SECRET_BYTES: usize = 6;

/// Puts `${NAME}` wherever `text` has the value of one of `variables`, as it is or as an error quotes it.
pub fn values<'a>(text: &mut String, variables: impl Iterator<Item = (&'a String, &'a String)>) {
    let secrets = variables.map(|(name, value)| (name, value.trim())).filter(|(_, it)| it.len() >= MIN_SECRET_BYTES);
    let mut found = Vec::new();
    for (name, value) in secrets {
        let quoted = format!("{value:?}");
        for spelling in [value, &quoted[1..quoted.len() - 1]] {
            found.extend(text.match_indices(spelling).map(|(start, _)| (start, Reverse(start + spelling.len()), name)));
        }
    }
    found.sort_unstable();
    let (mut concealed, mut done) = (String::new(), 0);
    for (start, Reverse(end), name) in found {
        if end > done {
            concealed += &format!("{}${{{name}}}", &text[done..start.max(done)]);
            done = end;
        }
    }
    text.replace_range(..done, &concealed);
}

/// For all that is on its way to the lifecycle.
pub fn event(event: &mut Event, residents: &Residents) {
    let (alloc, text) = match event {
        Event::Observed(attempt, Observation::Ended(End::NotStarted(error))) => (attempt.alloc, &mut error.message),
        // It must name what is missing, and no reference is filled in there.
        Event::Asked(_, Request::Note { kind: TaskEventKind::Waiting, .. }) => return,
        Event::Asked(alloc, Request::Note { message: text, .. } | Request::Abort { why: text, .. }) => (*alloc, text),
        _ => return,
    };
    if let Some(resident) = residents.get(alloc) {
        resident.conceal(text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::Variables;

    #[test]
    fn a_value_gives_way_to_its_name() {
        let given = [("PW", "sword\"fish"), ("URL", "db://sword\"fish@é"), ("NEXT", "fishing"), ("ON", "true")];
        let variables = Variables::from_iter(given.map(|(name, value)| (name.to_owned(), value.to_owned())));
        for (text, expected) in [
            ("nothing is true", "nothing is true"),
            (r#"sword"fish and sword"fish."#, "${PW} and ${PW}."),
            (r#"can't run "a sword\"fish""#, r#"can't run "a ${PW}""#),
            (r#"at db://sword"fish@é now"#, "at ${URL} now"),
            (r#"sword"fishing"#, "${PW}${NEXT}"),
        ] {
            let mut text = text.to_owned();
            values(&mut text, variables.iter());
            assert_eq!(text, expected);
        }
    }
}
