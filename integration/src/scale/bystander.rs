//! What a load does to a caller who has no part in it.

use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use serde_json::json;

use super::Figures;
use super::figures::{percentile, timed};
use super::rig::{Rig, wait};

const BETWEEN_WRITES: Duration = Duration::from_millis(20);

/// Connections that ask for `path`, and read nothing.
pub fn idle_readers(rig: &Rig, path: &str, count: u64) -> Vec<TcpStream> {
    (0..count).map(|_| rig.api().abandon(&format!("GET {path} HTTP/1.1"), b"")).collect()
}

/// Makes small writes for as long as `load` runs, and then sees the cluster recover.
pub fn bear(rig: &Rig, title: &str, figures: &mut Figures, load: impl FnOnce(&mut Figures)) {
    let (is_over, api) = (AtomicBool::new(false), rig.api());
    let (mut samples, mut failed) = (Vec::new(), 0);
    scope(|scope| {
        scope.spawn(|| {
            while samples.is_empty() || !is_over.load(Ordering::Relaxed) {
                samples.push(timed(|| {
                    failed += u32::from(api.send("PUT", "/v1/namespace/probe", json!({})).status != 200)
                }));
                sleep(BETWEEN_WRITES);
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| load(figures)));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
    let recovered = timed(|| wait("a listing", || api.send("GET", "/v1/allocations?per_page=1", "").status == 200));
    figures.add(format!("{title}: another caller's writes, p99 ms"), percentile(&mut samples, 99));
    figures.add(format!("{title}: another caller's writes, slowest ms"), percentile(&mut samples, 100));
    figures.add(format!("{title}: another caller's writes that failed"), failed.into());
    figures.add(format!("{title}: from the end until a listing is served, s"), recovered.as_secs_f64());
    figures.add(format!("{title}: the gateway's peak so far, MiB"), rig.cluster.memory("gateway-1", "VmHWM"));
    figures.add(format!("{title}: a replica's peak so far, MiB"), rig.replica_memory("VmHWM"));
}
