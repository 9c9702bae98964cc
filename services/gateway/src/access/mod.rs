//! Who is calling.
//!
//! [`layer`] finds the caller of every request, and makes it that of the task which serves the request and of the
//! response's body. The operations ask for it there. Work that is spawned has no caller, and so may do nothing.

mod bearers;
mod layer;
mod rebinding;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use drover_model::access::{Digest, Need, Permissions, Token};

pub use self::bearers::Bearers;
use self::bearers::Standing;
pub use self::settings::{Settings, guard};
use crate::error::{Error, Kind, Result};

tokio::task_local! {
    static CALLER: Arc<Caller>;
}

pub struct Caller {
    bearers: Arc<Bearers>,
    /// `None` for a caller with no token.
    digest: Option<Digest>,
    standing: Arc<Standing>,
    /// Whether anything has been asked of it. A request that never asks gets no answer.
    was_checked: AtomicBool,
}

/// Nomad's clients look for the first two words.
pub fn denied(why: impl std::fmt::Display) -> Error {
    Kind::Forbidden.because(format!("Permission denied: {why}"))
}

impl Caller {
    /// There is none if ACLs are off, or the request is open to all.
    pub fn current() -> Option<Arc<Self>> {
        CALLER.try_get().ok()
    }

    pub fn token(&self) -> Option<&Arc<Token>> {
        self.standing.token.as_ref()
    }

    pub fn permissions(&self) -> &Permissions {
        &self.standing.permissions
    }

    pub fn check(&self, need: &Need) -> Result<()> {
        self.was_checked.store(true, Ordering::Relaxed);
        match self.permissions().lack(need) {
            None => Ok(()),
            Some(lack) if self.token().is_some() => Err(denied(format_args!("this needs {lack}"))),
            Some(lack) => Err(denied(format_args!("no token was given, and this needs {lack}"))),
        }
    }

    /// Returns once what was allowed at the start of the request may no longer be.
    pub async fn lapsed(self: Arc<Self>) -> Error {
        let mut standing = self.standing.clone();
        loop {
            self.bearers.until_doubtful(&standing).await;
            standing = match self.bearers.look_up(self.digest).await {
                Ok(now) if now.permissions == standing.permissions => now,
                Ok(_) => return Kind::Unavailable.because("the token's permissions have changed; ask again"),
                Err(error) => return error,
            };
        }
    }
}
