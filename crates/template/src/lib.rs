//! Go templates with the functions that job files use.
//!
//! Nothing here does I/O. A template is rendered from what is known so far, and stops at the first [`Need`] that is
//! not. The caller finds that out, and renders again. No message of this crate repeats a value, since any may be secret.

pub mod env_file;
mod functions;
mod need;
mod parse;
mod run;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

pub use need::{Need, Provider};
pub use syntax::Template;

pub const MAX_SOURCE_BYTES: usize = 1 << 20;
pub const MAX_OUTPUT_BYTES: usize = 8 << 20;
/// How the message of such a [`Mistake`] begins. The name follows, in quotes.
pub const NO_SUCH_FUNCTION: &str = "there is no function ";

/// What templates are rendered from.
#[derive(Clone)]
pub struct Inputs {
    pub env: Arc<BTreeMap<String, String>>,
    /// In the shapes that [`Need`] describes. `Null` is something that does not exist.
    pub known: BTreeMap<Need, Arc<serde_json::Value>>,
    pub now: SystemTime,
    pub error_on_missing_key: bool,
    /// Asked between steps. Steps are counted too, but some take far longer than others.
    pub is_out_of_time: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Inputs {
    /// With no deadline, and lenient about missing keys.
    pub fn new(env: BTreeMap<String, String>, known: BTreeMap<Need, Arc<serde_json::Value>>, now: SystemTime) -> Self {
        Self { env: Arc::new(env), known, now, error_on_missing_key: false, is_out_of_time: Arc::new(|| false) }
    }
}

pub struct Rendering {
    pub output: Result<String, Stop>,
    /// All that it asked for. The output can change only if one of these does, or it read the clock.
    pub needs: BTreeSet<Need>,
    pub read_clock: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is not known yet, or must exist and does not.
    Waiting(Need),
    Failed(Mistake),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Mistake {
    /// From one.
    pub line: usize,
    pub message: String,
}

/// The names that a template can call, beside Go's own.
pub fn function_names() -> impl Iterator<Item = &'static str> + Clone {
    functions::all().map(|function| function.name)
}
