//! How much a node suits one more allocation. Each scorer is a small function, and the score is their sum.

use drover_model::{Algorithm, Dimension, Resources};

use crate::site::Site;
use crate::turf::Hold;

/// Only a tie-break.
const RIVALS_NODE: f32 = -0.001;

/// What scorers know of one node, for one group.
pub(crate) struct Candidate<'a> {
    pub site: &'a Site<'a>,
    pub need: Resources,
    pub algorithm: Algorithm,
    /// From -1 to 1: what the group's affinities make of it.
    pub liking: f32,
    pub device_affinity: f32,
    /// The group's allocations that are there already.
    pub peers: u32,
    pub group_count: u32,
}

/// In millionths, so that scores order exactly and ties are real ties.
pub(crate) fn score(candidate: &Candidate) -> i32 {
    ((packing(candidate) + candidate.liking + candidate.device_affinity + anti_affinity(candidate)) * 1e6) as i32
}

/// From 0 to 1: how full the node would be, or how empty. Filling nodes keeps whole ones free for large work.
fn packing(&Candidate { site, need, algorithm, .. }: &Candidate) -> f32 {
    let share = |d| (site.used + need).get(d) as f32 / site.capacity.get(d).max(1) as f32;
    let fullness = (share(Dimension::Cpu) + share(Dimension::Memory)) / 2.0;
    match (algorithm, site.hold) {
        (Algorithm::Binpack, Hold::Own) => fullness,
        // All equal, so that each scheduler takes a different one.
        (Algorithm::Binpack, Hold::Nobody) => 0.0,
        (Algorithm::Binpack, Hold::Rival) => RIVALS_NODE,
        (Algorithm::Spread, _) => 1.0 - fullness,
    }
}

/// From -1 to 0: the share of the group that would go down with the node, if it is more than one allocation.
fn anti_affinity(&Candidate { peers, group_count, .. }: &Candidate) -> f32 {
    if peers == 0 { 0.0 } else { -((peers + 1) as f32 / group_count.max(peers + 1) as f32) }
}
