//! Tests of Drover as a whole.
//!
//! [`harness`] starts real clusters for the tests in `tests/cluster`. Those are a target of the `drover-cli` package,
//! because Cargo builds a binary afresh only for the tests of its own package. [`scale`] is the benchmark, and
//! [`faults`] tries the promises under real faults.

pub mod faults;
pub mod harness;
pub mod scale;
