//! What every service shares: config, layers, metrics, tracing and shutdown.
