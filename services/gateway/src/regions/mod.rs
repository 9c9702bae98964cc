//! Federation. A request for another region is passed whole to one of its gateways, which judges and answers it.

mod forward;
mod join;
mod ways;

pub use self::forward::{claim, forward};
pub use self::join::Settings;
pub use self::ways::Ways;
