//! Vault: a token for each task that asks, made from the node's own, and the secrets that templates read with it.

mod api;
mod args;
mod keeper;
mod secret;
mod store;
mod term;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use drover_model::job::Task;
use drover_model::{AllocId, Name};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use api::{Api, Token, VaultError};
pub use args::Args;
pub use keeper::{Pass, TOKEN_VARIABLE};
pub use secret::{Lease, Secret};
use store::Slot;
use term::Term;

use crate::facts::Facts;
use crate::lifecycle::StartError;
use crate::resident::Resident;
use crate::retry::Retry;
use crate::threads::blocking;

/// In the data directory.
const TOKENS_DIR: &str = "vault";
const VERSION_ATTRIBUTE: &str = "vault.version";
/// It answers with its version even as a standby.
const HEALTH: &str = "sys/health?standbyok=true&perfstandbyok=true";

pub struct Vault {
    api: Api,
    args: Args,
    directory: PathBuf,
    passes: Mutex<BTreeMap<(AllocId, Name), Arc<Pass>>>,
}

impl Vault {
    /// `None` unless the node has been told of one. Jobs that need it come once it has answered.
    pub fn start(args: &crate::Args, facts: &Facts) -> Result<Option<Arc<Self>>> {
        let Some(address) = args.vault.vault_address.clone() else { return Ok(None) };
        let (api, directory) = (Api::new(&args.vault, address)?, args.data_dir.join(TOKENS_DIR));
        let vault = Arc::new(Self { api, args: args.vault.clone(), directory, passes: Mutex::default() });
        vault.own_token().map_err(anyhow::Error::msg)?;
        tokio::spawn(vault.clone().stay_in_touch(facts.clone()));
        Ok(Some(vault))
    }

    /// Revokes the tokens of allocations that ended before an earlier client could.
    pub fn sweep(self: &Arc<Self>, is_live: impl Fn(AllocId) -> bool) -> Result<()> {
        let slots = store::open(&self.directory).with_context(|| format!("can't use {}", self.directory.display()))?;
        for (_, slot) in slots.into_iter().filter(|&(alloc, _)| !is_live(alloc)) {
            tokio::spawn(self.clone().revoke(slot));
        }
        Ok(())
    }

    pub fn accompany(self: &Arc<Self>, resident: &Arc<Resident>) {
        for task in &resident.now().group().tasks {
            let Some(block) = task.vault.clone() else { continue };
            let pass = Arc::new(Pass::new(self.clone(), resident.clone(), task.name.clone(), block));
            self.passes.lock().insert((resident.id, task.name.clone()), pass.clone());
            pass.start();
        }
    }

    pub fn pass(&self, alloc: AllocId, task: &Name) -> Option<Arc<Pass>> {
        self.passes.lock().get(&(alloc, task.clone())).cloned()
    }

    /// Waits until the task has a good token, if it asks for one.
    pub async fn prepare(vault: Option<&Self>, resident: &Resident, task: &Task) -> Result<(), StartError> {
        if task.vault.is_none() {
            return Ok(());
        }
        let missing = || StartError::permanent("the task needs Vault, and this node has no --vault-address").in_setup();
        vault.and_then(|vault| vault.pass(resident.id, &task.name)).ok_or_else(missing)?.hand_over().await
    }

    /// It blocks.
    fn own_token(&self) -> Result<Token, String> {
        let path = self.args.vault_token_file.clone().unwrap_or_default();
        let secret = crate::web::read(&path).map_err(|error| format!("{error:#}"))?.trim().to_owned();
        if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("{} must hold one token", path.display()));
        }
        Ok(Token { secret, namespace: self.args.vault_namespace.clone() })
    }

    async fn read_own_token(self: &Arc<Self>) -> Result<Token, String> {
        let vault = self.clone();
        blocking(move || vault.own_token()).await
    }

    fn refresh(&self) -> Duration {
        Duration::from_secs(self.args.vault_refresh)
    }

    /// Learns Vault's version, and renews the node's own token. The attribute outlasts an outage: tasks wait one out.
    async fn stay_in_touch(self: Arc<Self>, facts: Facts) {
        let mut retry = Retry::new();
        loop {
            match self.greet(&facts).await {
                Ok(pause) => {
                    retry = Retry::new();
                    sleep(pause.min(self.refresh())).await;
                }
                Err(why) => {
                    tracing::warn!("{why}");
                    retry.wait().await;
                }
            }
        }
    }

    async fn greet(self: &Arc<Self>, facts: &Facts) -> Result<Duration, String> {
        let health = self.api.get(&Token::default(), HEALTH).await.map_err(|error| error.to_string())?;
        let version = health["version"].as_str().ok_or("what answers at --vault-address is not Vault")?;
        facts.amend(|info| _ = info.attributes.insert(VERSION_ATTRIBUTE.into(), version.chars().take(64).collect()));
        match self.api.put(&self.read_own_token().await?, "auth/token/renew-self", &json!({})).await {
            Ok(renewed) => {
                let now = SystemTime::now();
                Ok(Term::new(now, renewed["auth"]["lease_duration"].as_u64().unwrap_or(0)).pause(now))
            }
            // It is not of the kind that is renewed.
            Err(error @ VaultError::Refused { .. }) if !error.is_denial() => Ok(Duration::MAX),
            Err(error) => Err(format!("can't renew the token of --vault-token-file: {error}")),
        }
    }

    /// Its leases go with it.
    async fn revoke(self: Arc<Self>, slot: Slot) {
        let (loading, mut retry) = (slot.clone(), Retry::new());
        if let Some(stored) = blocking(move || loading.load()).await {
            while let Err(VaultError::Unavailable(_)) =
                self.api.put(&stored.token, "auth/token/revoke-self", &json!({})).await
            {
                retry.wait().await;
            }
        }
        blocking(move || slot.clear()).await;
    }
}
