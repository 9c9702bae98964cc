//! Drover's gRPC interfaces.
