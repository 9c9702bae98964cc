use std::cmp::Reverse;

use drover_jobspec::{Change, Diff};
use drover_model::{AllocFate, Fate, GroupPreview, Victim};
use drover_proto::v1::{self, DiffKind};

use super::evaluation::unplaced;
use crate::view::count;

/// So that a plan fits in one message.
const MAX_FATES_NAMED: usize = 10_000;
const MAX_VICTIMS_NAMED: usize = 1000;

pub fn diff(diff: &Diff) -> v1::BlockDiff {
    let fields = diff.fields.iter().map(|field| v1::FieldDiff {
        kind: kind(field.change()).into(),
        name: field.name.clone(),
        old_value: field.old.clone().unwrap_or_default(),
        new_value: field.new.clone().unwrap_or_default(),
    });
    v1::BlockDiff {
        kind: kind(diff.change).into(),
        r#type: diff.word.to_owned(),
        label: diff.label.clone().unwrap_or_default(),
        fields: fields.collect(),
        blocks: diff.blocks.iter().filter(|block| block.change != Change::None).map(self::diff).collect(),
    }
}

fn kind(change: Change) -> DiffKind {
    match change {
        Change::None => DiffKind::Unchanged,
        Change::Added => DiffKind::Added,
        Change::Deleted => DiffKind::Deleted,
        Change::Edited => DiffKind::Edited,
    }
}

pub fn group_plans(groups: &[GroupPreview]) -> Vec<v1::GroupPlan> {
    let mut named: Vec<_> =
        groups.iter().enumerate().flat_map(|(at, group)| group.allocs.iter().map(move |alloc| (at, alloc))).collect();
    named.sort_by_key(|(_, alloc)| Reverse(fate(alloc.fate)));
    named.truncate(MAX_FATES_NAMED);
    named.sort_by_key(|(_, alloc)| alloc.index);

    let mut plans: Vec<_> = groups.iter().map(counts).collect();
    for (at, alloc) in named {
        plans[at].allocations.push(alloc_fate(alloc));
    }
    let victims = groups.iter().enumerate().flat_map(|(at, group)| group.victims.iter().map(move |it| (at, it)));
    victims.take(MAX_VICTIMS_NAMED).for_each(|(at, it)| plans[at].victims.push(victim(it)));
    plans
}

fn victim(victim: &Victim) -> v1::Victim {
    v1::Victim {
        allocation_id: victim.alloc.to_string(),
        namespace: victim.job.namespace.to_string(),
        job_id: victim.job.id.to_string(),
        group: victim.group.to_string(),
        priority: victim.priority.into(),
        node_id: victim.node.to_string(),
        node_name: victim.node_name.to_string(),
    }
}

fn counts(group: &GroupPreview) -> v1::GroupPlan {
    v1::GroupPlan {
        group: group.group.to_string(),
        create: group.create,
        canaries: group.canaries,
        keep: count(group, Fate::Keep),
        update_in_place: count(group, Fate::UpdateInPlace),
        replace: count(group, Fate::Replace),
        stop: count(group, Fate::Stop),
        allocations: Vec::new(),
        evictions: group.evictions,
        victims: Vec::new(),
        unplaced: group.unplaced.as_ref().map(unplaced),
        index_gaps: group.gaps.clone(),
    }
}

fn alloc_fate(alloc: &AllocFate) -> v1::AllocationFate {
    v1::AllocationFate {
        allocation_id: alloc.alloc.to_string(),
        index: alloc.index,
        node_id: alloc.node.to_string(),
        node_name: alloc.node_name.to_string(),
        fate: fate(alloc.fate).into(),
        reason: alloc.why.clone(),
    }
}

/// They sort from the least disturbing to the most.
fn fate(fate: Fate) -> v1::Fate {
    match fate {
        Fate::Keep => v1::Fate::Keep,
        Fate::UpdateInPlace => v1::Fate::UpdateInPlace,
        Fate::Replace => v1::Fate::Replace,
        Fate::Stop => v1::Fate::Stop,
    }
}

#[cfg(test)]
mod tests {
    use drover_model::{AllocId, NodeId};

    use super::*;

    #[test]
    fn a_huge_plan_counts_everything_and_names_what_it_would_stop() {
        let alloc = |index| AllocFate {
            alloc: AllocId::MIN,
            index,
            node: NodeId::MIN,
            node_name: "n".into(),
            fate: if index == 19_999 { Fate::Stop } else { Fate::Keep },
            why: String::new(),
        };
        let plans =
            group_plans(&[GroupPreview { allocs: (0..20_000).map(alloc).collect(), ..GroupPreview::default() }]);
        assert_eq!((plans[0].keep, plans[0].stop, plans[0].allocations.len()), (19_999, 1, MAX_FATES_NAMED));
        assert_eq!(plans[0].allocations.last().unwrap().fate(), v1::Fate::Stop);
    }

    #[test]
    fn a_plan_names_a_thousand_of_its_victims() {
        let victim = Victim {
            alloc: AllocId::MIN,
            job: drover_model::JobKey::new("default", "a"),
            kind: drover_model::job::JobKind::Batch,
            priority: 1,
            group: "a".into(),
            node: NodeId::MIN,
            node_name: "n".into(),
        };
        let group = GroupPreview { victims: vec![victim; 600], evictions: 600, ..GroupPreview::default() };
        let plans = group_plans(&[group.clone(), group]);
        assert_eq!(Vec::from_iter(plans.iter().map(|it| (it.victims.len(), it.evictions))), [(600, 600), (400, 600)]);
    }
}
