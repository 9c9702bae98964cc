//! How much a node suits one more allocation. Each scorer is a small function, and the score is their sum.

use drover_model::{Algorithm, Resources};

use crate::site::Site;
use crate::turf::Hold;

/// Only a tie-break.
const RIVALS_NODE: f32 = -0.001;
/// How much more a change in a node's lopsidedness counts than one in its fullness, and the most that it can come to.
const EVENNESS_WEIGHT: f32 = 8.0;
const MAX_EVENNESS: f32 = 0.5;

/// What scorers know of one node, for one group.
pub(crate) struct Candidate<'a> {
    pub site: &'a Site<'a>,
    pub need: Resources,
    pub algorithm: Algorithm,
    /// From -1 to 1: what the group's affinities make of it, if it has any.
    pub liking: Option<f32>,
    pub device_affinity: f32,
    /// The group's allocations that are there already.
    pub peers: u32,
    pub group_count: u32,
}

/// In millionths, so that scores order exactly and ties are real ties.
pub(crate) fn score(candidate: &Candidate) -> i32 {
    // What a job asks for is not to be outvoted by what suits the fleet.
    let preference = candidate.liking.unwrap_or_else(|| evenness(candidate));
    ((packing(candidate) + preference + candidate.device_affinity + anti_affinity(candidate)) * 1e6) as i32
}

/// From 0 to 1: how full the node would be, or how empty. Filling nodes keeps whole ones free for large work.
fn packing(&Candidate { site, need, algorithm, .. }: &Candidate) -> f32 {
    let [cpu, memory] = site.shares(site.used + need);
    let fullness = (cpu + memory) / 2.0;
    match (algorithm, site.hold) {
        (Algorithm::Binpack, Hold::Own) => fullness,
        (Algorithm::Binpack, Hold::Begun { up_to_percent }) if site.percent(site.used + need) <= up_to_percent => {
            fullness
        }
        // All equal, so that each scheduler takes a different one.
        (Algorithm::Binpack, Hold::Nobody) => 0.0,
        (Algorithm::Binpack, Hold::Rival | Hold::Begun { .. }) => RIVALS_NODE,
        (Algorithm::Spread, _) => 1.0 - fullness,
    }
}

/// Whether the node's CPU and memory would be used more evenly, or less. When one runs out, the rest of the other is lost.
fn evenness(candidate @ &Candidate { site, need, algorithm, .. }: &Candidate) -> f32 {
    if algorithm != Algorithm::Binpack {
        return 0.0;
    }
    // It is never a reason to keep half of a group on one node.
    if anti_affinity(candidate) <= -0.5 {
        return -MAX_EVENNESS;
    }
    let lopsidedness = |used| {
        let [cpu, memory] = site.shares(used);
        (cpu - memory).abs()
    };
    // Otherwise rival schedulers would all be drawn to the same node.
    let used = if matches!(site.hold, Hold::Own | Hold::Begun { .. }) { site.used } else { Resources::default() };
    (EVENNESS_WEIGHT * (lopsidedness(used) - lopsidedness(used + need))).clamp(-MAX_EVENNESS, MAX_EVENNESS)
}

/// From -1 to 0: the share of the group that would go down with the node, if it is more than one allocation.
fn anti_affinity(&Candidate { peers, group_count, .. }: &Candidate) -> f32 {
    if peers == 0 { 0.0 } else { -((peers + 1) as f32 / group_count.max(peers + 1) as f32) }
}
