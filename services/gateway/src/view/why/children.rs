//! Jobs that launch others, and children that wait their turn.

use drover_model::{ChildrenSummary, Family, JobStatus};

use super::{Cause, Finding, counted};
use crate::view::{JobView, State};

pub(super) fn held(child: JobView) -> Finding {
    let Family { active, ahead, .. } = child.circumstances().family;
    let place = match ahead {
        0 => "It is next.".to_owned(),
        Family::MAX_COUNTED_AHEAD.. => format!("At least {ahead} are before it."),
        _ => format!("{} before it.", counted(ahead, "is", "are")),
    };
    let siblings = counted(active, "other child of", "other children of");
    let finding = Cause::Held.says("it waits its turn under max_concurrent");
    let finding = finding.detail(format!("{siblings} {:?} must make way. {place}", child.parent_id()));
    Finding { since: Some(child.record.stamp.created_at), ..finding }
}

/// `sample` has the finished children latest first.
pub(super) fn of_parent(parent: JobView, sample: &[JobView]) -> Vec<Finding> {
    let Family { held, active, .. } = parent.circumstances().family;
    let (finished, unfinished): (Vec<&JobView>, Vec<_>) =
        sample.iter().partition(|it| it.record.status == JobStatus::Dead);
    let mut found = vec![launches(parent, sample.len())];
    if held > 0 {
        let waiting = counted(held, "child waits", "children wait");
        found.push(Cause::Held.says(format!("{waiting} under max_concurrent, with {active} let start")));
    }
    let prohibits_overlap = parent.spec.periodic.as_ref().is_some_and(|periodic| periodic.prohibit_overlap);
    if prohibits_overlap && active > 0 {
        let child = unfinished.first().map(|child| child.record);
        let name = child.map_or("its last child".to_owned(), |child| format!("child {:?}", child.key.id));
        // Until a tick has come, a child that runs is in nobody's way.
        let skipped = parent.record.last_tick.filter(|&tick| child.is_none_or(|child| tick > child.stamp.created_at));
        found.push(match skipped {
            Some(tick) => Cause::Overlap
                .says(format!("launches are skipped under prohibit_overlap until {name} ends"))
                .detail(format!("The latest to be skipped was that of {tick}.")),
            None => Cause::Idle.says(format!("under prohibit_overlap, it launches nothing more until {name} ends")),
        });
    }
    let failed = Vec::from_iter(finished.iter().filter(|child| child.progress().state == State::Failed));
    if let Some(latest) = failed.first() {
        let message = format!(
            "{} of its {} to finish failed",
            failed.len(),
            counted(finished.len() as u64, "latest child", "latest children")
        );
        let finding =
            Cause::ChildrenFailed.says(message).detail(format!("The latest of them is {:?}.", latest.record.key.id));
        found.push(Finding { since: Some(latest.record.stamp.modified_at), ..finding });
    }
    found
}

fn launches(parent: JobView, sampled: usize) -> Finding {
    let mut finding = Cause::Idle.says(match (&parent.spec.periodic, parent.record.next_tick) {
        (Some(periodic), Some(_)) => {
            format!("it launches a child at {} ({})", periodic.crons.join(" and "), periodic.time_zone)
        }
        (Some(periodic), None) if !periodic.enabled => {
            "it launches nothing: its periodic block has enabled = false".into()
        }
        (Some(_), None) => "it launches nothing: its schedule has no time left".into(),
        (None, _) => "it launches a child for each `drover job dispatch`".into(),
    });
    let ChildrenSummary { pending, running, dead } = parent.summary().children;
    finding.details.push(format!("Children: {pending} pending, {running} running, {dead} ended."));
    let started = (pending + running + dead).saturating_sub(parent.circumstances().family.held);
    if (sampled as u64) < started {
        finding
            .details
            .push(format!("{sampled} were looked at: the oldest that have not ended, and the latest that have."));
    }
    Finding { next: parent.record.next_tick, ..finding }
}
