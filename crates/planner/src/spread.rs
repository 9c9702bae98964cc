//! How far each value of a spread's attribute is from having its share of a group.
//!
//! The next allocation goes where `(count + 1/2) / percent` is least, as seats do under Sainte-Lague's method. That
//! meets the targets exactly where whole numbers can, and keeps every first so many allocations in proportion too, so
//! that a lower count leaves a spread group.

use std::collections::BTreeMap;

use drover_model::NodeInfo;
use drover_model::job::Spread;

use crate::fleet::{Fleet, Pool, Position};

/// Names the nodes that a spread counts together.
pub(crate) type Share = usize;

/// Nodes that lack the attribute.
const UNSET: Share = 0;
/// The values that have no target, if any has.
const OTHERS: Share = 1;
/// Makes whole numbers of the costs.
const SCALE: i64 = 1000;
/// More than any count can cost.
const LAST_RESORT: i64 = 1 << 40;

#[derive(Clone, Copy)]
struct Portion {
    percent: u8,
    count: u32,
}

/// One `spread` block, with the allocations that it has counted.
pub(crate) struct Axis<'p> {
    spread: &'p Spread,
    by_value: BTreeMap<String, Share>,
    /// For the nodes of the pool.
    by_position: Vec<Share>,
    portions: Vec<Portion>,
    /// How many targets share the group. Dividing by it makes one allocation cost as much as in an even spread.
    targets: i64,
}

impl<'p> Axis<'p> {
    pub fn new(spread: &'p Spread, fleet: &Fleet, pool: &Pool) -> Self {
        let portion = |percent| Portion { percent, count: 0 };
        let unclaimed = spread.targets.iter().fold(100u8, |left, target| left.saturating_sub(target.percent));
        let (mut portions, mut by_value) = (vec![portion(0), portion(unclaimed)], BTreeMap::new());
        for target in &spread.targets {
            if target.value == "*" {
                portions[OTHERS] = portion(target.percent);
            } else {
                by_value.insert(target.value.clone(), portions.len());
                portions.push(portion(target.percent));
            }
        }
        let targets = portions.iter().filter(|portion| portion.percent > 0).count().max(1) as i64;
        let mut by_position = vec![UNSET; fleet.nodes.len()];
        for &at in &pool.members {
            let Some(value) = fleet.nodes[at].property(&spread.attribute) else { continue };
            by_position[at] = match by_value.get(&*value) {
                Some(&share) => share,
                None if spread.targets.is_empty() => {
                    by_value.insert(value.into_owned(), portions.len());
                    portions.push(portion(100));
                    portions.len() - 1
                }
                None => OTHERS,
            };
        }
        Self { spread, by_value, by_position, portions, targets }
    }

    /// How many shares it tells apart.
    pub fn width(&self) -> usize {
        self.portions.len()
    }

    pub fn share_at(&self, at: Position) -> Share {
        self.by_position[at]
    }

    /// For any node, in the pool or not.
    pub fn share_of(&self, node: &NodeInfo) -> Share {
        let value = node.property(&self.spread.attribute);
        value.map_or(UNSET, |value| self.by_value.get(&*value).copied().unwrap_or(OTHERS))
    }

    pub fn count(&mut self, share: Share, change: i32) {
        let count = &mut self.portions[share].count;
        *count = count.saturating_add_signed(change);
    }

    /// Of giving the share one more allocation. It grows with each.
    pub fn cost(&self, share: Share) -> i64 {
        let Portion { percent, count } = self.portions[share];
        let halves = (2 * i64::from(count) + 1) * SCALE;
        let cost = (halves * 100).checked_div(i64::from(percent) * self.targets).unwrap_or(LAST_RESORT + halves);
        cost * i64::from(self.spread.weight)
    }
}
