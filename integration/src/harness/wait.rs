//! Waiting for a condition.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long any one wait may take. Only a fault gets this far, however busy the machine is.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_some(what, || holds().then_some(()));
}

/// For what takes `wait` by design.
#[track_caller]
pub fn until_after(wait: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let patience = wait + PATIENCE;
    assert!(
        poll_for(patience, || holds().then_some(()).ok_or(())).is_ok(),
        "gave up waiting for {what} after {patience:?}"
    );
}

#[track_caller]
pub fn until_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    until_ok(what, || probe().ok_or_else(String::new))
}

#[track_caller]
pub fn until_equal<T: PartialEq<W> + Debug, W: Debug>(what: &str, mut probe: impl FnMut() -> T, wanted: W) {
    until_ok(what, || match probe() {
        got if got == wanted => Ok(()),
        got => Err(format!("wanted {wanted:?}, last saw {got:?}")),
    });
}

/// The probe's last error goes into the message of a wait that fails.
#[track_caller]
pub(super) fn until_ok<T>(what: &str, probe: impl FnMut() -> Result<T, String>) -> T {
    match poll(probe) {
        Ok(found) => found,
        Err(last) => panic!("gave up waiting for {what} after {PATIENCE:?}; {last}"),
    }
}

pub(super) fn poll<T, E>(probe: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    poll_for(PATIENCE, probe)
}

fn poll_for<T, E>(patience: Duration, mut probe: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let started = Instant::now();
    loop {
        let result = probe();
        if result.is_ok() || started.elapsed() > patience {
            return result;
        }
        sleep((started.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(100)));
    }
}
