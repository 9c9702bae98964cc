//! The state service: the ledger, replicated by Raft.
