//! The broker: decides which evaluation goes next.
