//! The way to the state service: finds the leader, batches and resends.
