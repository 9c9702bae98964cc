//! Placing work that no node has room for, where displacing work of a lower priority does the least harm.

use std::cmp::Reverse;
use std::mem::take;

use drover_model::{NodeId, Placement};

use crate::evictions::Evictions;
use crate::fleet::Position;
use crate::placer::Placer;
use crate::ranking::Ranking;
use crate::victims::{Harm, Tenant, choose};

impl<'a> Placer<'_, 'a> {
    pub(crate) fn preempt(&mut self, index: u32, avoid: Option<NodeId>) -> Option<Placement> {
        let reach = self.reach.filter(|&reach| self.view.may_have_work_up_to(reach))?;
        let (mut evictions, ranking) = (take(self.evictions), self.search.by_harm.take());
        let mut judge = |at| Some(self.entry(at, Reverse(self.victims(&mut evictions, at, reach)?.0)));
        let entries = || self.pool.members.iter().map(|&at| self.entry(at, Reverse(Harm::default())));
        let mut ranking = ranking.unwrap_or_else(|| Ranking::new(&self.balance.axes, entries()));
        let best = self.best(&mut ranking, avoid, &mut judge);
        let chosen = best.and_then(|at| Some((at, self.victims(&mut evictions, at, reach)?.1)));
        (*self.evictions, self.search.by_harm) = (evictions, Some(ranking));

        let (at, displaced) = chosen?;
        self.evictions.record(&self.group.name, &displaced);
        // They keep their room beside the newcomer until they exit, here as in the ledger.
        displaced.iter().for_each(|tenant| self.sites[at].release(tenant.alloc));
        let placement = self.take(index, at);
        displaced.iter().for_each(|tenant| self.sites[at].restore(tenant.alloc));
        Some(Placement { displaces: displaced.iter().map(|tenant| tenant.alloc.id).collect(), ..placement })
    }

    fn victims(&self, evictions: &mut Evictions<'a>, at: Position, reach: u8) -> Option<(Harm, Vec<Tenant<'a>>)> {
        let (site, node) = (&self.sites[at], &self.fleet.nodes[at]);
        if self.is_excluded(at) || !site.capacity.covers(self.ask.resources) {
            return None;
        }
        // In a preview, the job's own allocations can have a lower priority than it.
        let others =
            evictions.within(self.view, node.id, reach).filter(|it| Some(it.alloc.slot.job) != self.residents.job);
        choose(site, node, &self.ask, others.collect())
    }
}
