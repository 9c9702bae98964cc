//! The scheduler: leases evaluations and proposes plans.
