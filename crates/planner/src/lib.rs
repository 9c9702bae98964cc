//! Turns an evaluation into a plan.
