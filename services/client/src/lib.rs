//! The client: runs one machine's tasks.
