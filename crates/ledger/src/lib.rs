//! The replicated state machine, which keeps the promises.
