//! The end of a run: the cluster must come to rest, and then take all its work off the machine.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::evidence::Aftermath;
use super::http::{Ask, Gateways, LONG_WAIT};
use super::jobs::Kind;
use super::listing::{Alloc, Listing};
use super::network::Host;
use super::record::{End, Record};
use super::site::Site;
use super::{judge, leftovers, patiently, replicas};

/// `last` is left with the latest that was seen, at rest or not.
pub fn await_rest(site: &Site, gateways: Gateways, record: &Record, last: &mut Option<Aftermath>) -> Result<()> {
    gateways.insist::<Value>(&Ask::delete(format!("/v1/job/{}", Kind::Tick.name())))?;
    let acknowledged = gateways.diary.lock().acknowledged.clone();
    patiently(|| {
        let (runs, listing) = (record.runs()?, Listing::read(gateways)?);
        ensure!(runs == record.runs()?, "tasks are still starting or ending");
        let mut audited = BTreeMap::<String, usize>::new();
        let requests = site.postgres.query("SELECT request_id FROM audit");
        requests.lines().for_each(|request| *audited.entry(request.to_owned()).or_default() += 1);
        let archived = site.postgres.query("SELECT allocation_id FROM allocations").lines().map(String::from).collect();
        let seen = last.insert(Aftermath { listing, runs, audited, archived, ..Aftermath::default() });
        if let Some(unrest) = judge::unrest(&acknowledged, seen).first() {
            bail!("the cluster does not come to rest: {}", unrest.detail);
        }
        seen.term = replicas::standing(Host::Replica(1), LONG_WAIT).context("a replica does not answer")?.term;
        seen.hashes = site.hashes()?;
        Ok(())
    })
}

pub fn wind_up(site: &mut Site, record: &Record) -> Result<()> {
    // These calls come after the evidence, and are no part of it.
    let gateways = Gateways { diary: &Default::default() };
    let (listing, runs) = (patiently(|| Listing::read(gateways))?, record.runs()?);
    let own_things = |site: &Site, allocs: &[Alloc]| {
        let ids = BTreeSet::from_iter(allocs.iter().map(|alloc| alloc.id.as_str()));
        [leftovers::containers(site), leftovers::mounts(site), leftovers::cgroups(&ids), leftovers::processes(site)]
    };
    let in_use = own_things(site, &listing.allocs);
    ensure!(!in_use.iter().any(Vec::is_empty), "the search for leftovers misses what is in use: {in_use:?}");

    for id in listing.services.keys() {
        gateways.insist::<Value>(&Ask::delete(format!("/v1/job/{id}")))?;
    }
    let allocs = patiently(|| {
        let allocs = Listing::read(gateways)?.allocs;
        allocs.iter().try_for_each(|alloc| if alloc.has_ended() { Ok(()) } else { bail!("{alloc} does not stop") })?;
        let left = own_things(site, &allocs)[..3].concat();
        ensure!(left.is_empty(), "left behind: {left:?}");
        Ok(allocs)
    })?;
    // Only now does it show that a task which had noted no end was really alive.
    let ended = record.runs()?;
    for alloc in listing.allocs.iter().filter(|alloc| alloc.is_running()) {
        let Some(run) = runs.iter().rfind(|run| run.alloc == alloc.id && run.end.is_none()) else { continue };
        let later = ended.iter().find(|later| (&later.alloc, later.started) == (&run.alloc, run.started));
        ensure!(later.and_then(|it| it.ended_by(End::Signalled)).is_some(), "the task of {alloc} was dead");
    }
    site.stop()?;
    patiently(|| {
        let left = own_things(site, &allocs).concat();
        ensure!(left.is_empty(), "left behind: {left:?}");
        Ok(())
    })
}
