//! Scans of every job or node. They work on a frozen ledger, which has no indexes, so that writes need not wait for them.

mod jobs;
mod nodes;
mod trouble;

use drover_model::{Excerpt, Loads, Scan, Scanned, Sought};

use crate::Frozen;

impl Frozen {
    pub fn scan(&self, scan: &Scan, loads: &Loads) -> Excerpt {
        let cursor = self.header().cursor;
        let mut out = Excerpt { epoch: cursor.epoch, index: cursor.index, ..Excerpt::default() };
        let found = match &scan.of {
            Sought::Jobs(sought) => Scanned::Jobs(jobs::find(&self.tables, scan, sought)),
            Sought::Nodes(standing) => Scanned::Nodes(nodes::find(&self.tables, scan, *standing, loads, &mut out)),
        };
        Excerpt { scanned: Some(Box::new(found)), ..out }
    }
}

/// Sorts no more than the page and what is before it.
fn page_of<T, K: Ord>(mut items: Vec<T>, scan: &Scan, key: impl Fn(&T) -> K) -> Vec<T> {
    let skip = scan.skip as usize;
    let end = skip + scan.size.min(Scan::MAX_PAGE) as usize;
    if end < items.len() {
        items.select_nth_unstable_by_key(end, &key);
        items.truncate(end);
    }
    items.sort_unstable_by_key(key);
    items.split_off(skip.min(items.len()))
}
