//! Tests on real processes, and the simulator.
