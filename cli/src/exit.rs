//! Exit codes.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exit(pub u8);

impl Exit {
    pub const SUCCESS: Self = Self(0);
    pub const FAILURE: Self = Self(1);
    /// The job is stored, and some of its work waits for room.
    pub const UNPLACED: Self = Self(2);
    /// `job plan`: allocations would be started or stopped.
    pub const PLAN_DISTURBS: Self = Self(1);
    /// `job plan`: there is no plan, whatever the reason.
    pub const PLAN_FAILED: Self = Self(255);
    /// As if SIGINT had ended the process.
    pub const INTERRUPTED: Self = Self(130);
    /// As if SIGTERM had.
    pub const TERMINATED: Self = Self(143);
    /// As if SIGPIPE had.
    pub const OUTPUT_CLOSED: Self = Self(141);
}

/// For commands that have nothing to report but errors.
impl From<()> for Exit {
    fn from((): ()) -> Self {
        Self::SUCCESS
    }
}
