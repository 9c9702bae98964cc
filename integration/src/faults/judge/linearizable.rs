//! What a register may answer. The search for an order is that of `todc-utils`: Wing and Gong's, as Lowe improved it.

use std::time::Duration;

use todc_utils::linearizability::WGLChecker;
use todc_utils::linearizability::history::{Action, History};
use todc_utils::specifications::Specification;

use super::{Findings, Rule, Violation, grouped};
use crate::faults::registers::{Call, Condition, Contents, Operation, Verdict};

struct Model;

impl Specification for Model {
    /// Its version is always known.
    type State = Option<Contents>;
    type Operation = Operation;

    fn init() -> Self::State {
        None
    }

    fn apply(operation: &Operation, state: &Self::State) -> (bool, Self::State) {
        let shows = |seen: Option<Contents>| {
            seen == state.map(|held| Contents { version: seen.and_then(|seen| seen.version).and(held.version), ..held })
        };
        let version = Some(state.and_then(|held| held.version).map_or(0, |version| version + 1));
        let (is_taken, next, verdict) = match *operation {
            Operation::Read(seen) => return (shows(seen), *state),
            Operation::Write { stamp, count, condition, verdict } => {
                let is_met = if let Condition::Unchanged(seen) = condition { shows(seen) } else { true };
                (is_met, Some(Contents { stamp, count, version }), verdict)
            }
            Operation::Scale { count, verdict } => {
                let scale =
                    |held: Contents| if held.count == count { held } else { Contents { count, version, ..held } };
                (state.is_some(), state.map(scale), verdict)
            }
        };
        let is_right = verdict == Verdict::Unknown || is_taken == (verdict == Verdict::Done);
        (is_right, if is_taken { next } else { *state })
    }
}

/// Each register is judged alone, since a history is linearizable if each object's part of it is.
pub fn linearizable(calls: &[Call]) -> Vec<Violation> {
    let mut found = Findings(Vec::new());
    for (register, calls) in grouped(calls, |call| call.register) {
        let detail = || format!("no order explains the {} calls on {register}", calls.len());
        found.unless(WGLChecker::<Model>::is_linearizable(history(&calls)), Rule::Linearizable, detail);
    }
    found.0
}

/// A call whose outcome is unknown returns after all others. To take effect there is as good as never.
fn history(calls: &[&Call]) -> History<Operation> {
    let mut events = Vec::new();
    for (caller, &&Call { began, ended, operation, .. }) in calls.iter().enumerate() {
        events.push(((began, false), caller, Action::Call(operation)));
        let ended = if operation.is_unknown() { Duration::MAX } else { ended };
        events.push(((ended, true), caller, Action::Response(operation)));
    }
    events.sort_by_key(|&(moment, ..)| moment);
    History::from_actions(events.into_iter().map(|(_, caller, action)| (caller, action)).collect())
}
