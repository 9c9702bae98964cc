//! Jobs, nodes, slots and allocations as plain types.
