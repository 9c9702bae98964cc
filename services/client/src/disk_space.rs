//! Keeps room on the disk that holds the allocations: first by collecting finished ones, then by taking no work.

use std::sync::Arc;
use std::time::Duration;

use crate::lifecycle::{Collect, Event};
use crate::resident::Host;

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Few enough that the newest logs survive a brief shortage.
const COLLECTED_AT_ONCE: usize = 4;
const MIN_FREE_INODES: u64 = 1000;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct DiskArgs {
    /// With less free disk than this, in MiB, finished allocations lose their directories, oldest first
    #[arg(long, value_name = "MB", default_value = "2048")]
    pub collect_below_disk: u64,

    /// With less free disk than this, in MiB, the node takes no new work
    #[arg(long, value_name = "MB", default_value = "256")]
    pub min_free_disk: u64,
}

#[derive(Clone, Copy)]
struct Free {
    mb: u64,
    /// Some file systems set no limit.
    inodes: Option<u64>,
}

impl DiskArgs {
    /// It takes a quarter more to recover, so that a disk at the limit does not have the node register again and again.
    fn is_nearly_full(self, free: Free, was: bool) -> bool {
        let short = |have, floor: u64| have < floor.saturating_add(if was { floor / 4 } else { 0 });
        short(free.mb, self.min_free_disk) || free.inodes.is_some_and(|inodes| short(inodes, MIN_FREE_INODES))
    }
}

pub async fn watch(limits: DiskArgs, host: Arc<Host>) {
    loop {
        if let Ok(volume) = rustix::fs::statvfs(&host.allocs) {
            let inodes = (volume.f_files > 0).then_some(volume.f_favail);
            let free = Free { mb: (volume.f_bavail * volume.f_frsize) >> 20, inodes };
            let was = host.facts.now().disk_nearly_full;
            let is = limits.is_nearly_full(free, was);
            if is != was {
                let news = if is { "takes no new work" } else { "takes work again" };
                tracing::warn!("{} MiB are free under {}: the node {news}", free.mb, host.allocs.display());
                host.facts.amend(|info| info.disk_nearly_full = is);
            }
            if is || free.mb < limits.collect_below_disk {
                let which = if is { Collect::Oldest(COLLECTED_AT_ONCE) } else { Collect::Spare(COLLECTED_AT_ONCE) };
                let _ = host.events.send(Event::Collect(which)).await;
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn space_or_inodes_make_a_disk_full_and_it_takes_more_to_recover() {
        let limits = DiskArgs { collect_below_disk: 0, min_free_disk: 100 };
        let verdicts = |mb, inodes| [false, true].map(|was| limits.is_nearly_full(Free { mb, inodes }, was));
        assert_eq!(verdicts(99, None), [true, true]);
        assert_eq!(verdicts(110, None), [false, true]);
        assert_eq!(verdicts(125, Some(2000)), [false, false]);
        assert_eq!(verdicts(125, Some(999)), [true, true]);
    }
}
