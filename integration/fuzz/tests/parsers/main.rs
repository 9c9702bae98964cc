//! The parsers of the pure crates. Those of a service are fuzzed among its own tests.

mod jobs;
mod model;
mod templates;
