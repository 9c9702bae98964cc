//! Bounds what streams keep for their callers: what they have told them, and what they have yet to.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Kind, Result};

/// Room for the first update of a watch of the largest job.
const MAX_BYTES: usize = 512 << 20;
/// Of each stream, this much does not count, so that no crowd of large ones keeps out an ordinary one.
const FREE_BYTES: usize = 16 << 10;

static GRANTED: AtomicUsize = AtomicUsize::new(0);

/// One stream's share, until it is dropped.
#[derive(Default)]
pub struct Allowance(usize);

impl Allowance {
    /// After a refusal it is as it was.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let bytes = bytes.saturating_sub(FREE_BYTES);
        let resized = |granted: usize| Some(granted - self.0 + bytes).filter(|&granted| granted <= MAX_BYTES);
        let busy = |_| Kind::Busy.because("the open watches and event streams take too much memory; try again later");
        GRANTED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, resized).map_err(busy)?;
        self.0 = bytes;
        Ok(())
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        GRANTED.fetch_sub(self.0, Ordering::Relaxed);
    }
}
