//! The commands that operate a cluster. They reach it only through its public gRPC API, but for `simulate`.

pub mod acl;
pub mod alloc;
pub mod cluster;
pub mod completion;
pub mod demand;
pub mod deployment;
pub mod eval;
pub mod health;
pub mod history;
mod input;
pub mod job;
pub mod namespace;
pub mod node;
pub mod raft;
pub mod region;
pub mod scheduler;
pub mod service;
pub mod simulate;
pub mod snapshot;
pub mod tls;
mod usage;
pub mod var;
pub mod why;

use crate::output::{Page, words};

/// How many rows a table inside a status shows, without `-verbose`.
const MAX_ROWS: usize = 50;

/// The flags of every command that shows records.
#[derive(clap::Args)]
pub struct Showing {
    /// Show whole IDs, and all that there is
    #[arg(long)]
    verbose: bool,
    /// Print the records of the gRPC API as JSON
    #[arg(long)]
    json: bool,
}

impl Showing {
    fn id(&self, id: &str) -> String {
        if self.verbose { id.to_owned() } else { words::short(id) }
    }

    /// A table that may be long, under a heading.
    fn section<const N: usize>(
        &self,
        page: &mut Page,
        heading: &str,
        titles: [&str; N],
        mut rows: impl ExactSizeIterator<Item = [String; N]>,
    ) {
        page.section(heading, titles, rows.by_ref().take(if self.verbose { usize::MAX } else { MAX_ROWS }));
        if rows.len() > 0 {
            page.line(format_args!("... and {} more, which -verbose shows", rows.len()));
        }
    }
}

/// Reads a `KEY=VALUE` flag.
fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
