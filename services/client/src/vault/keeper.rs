//! One task's token: made when the task first starts, renewed, replaced if it is lost, and revoked at the end.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::SystemTime;

use drover_model::{Name, TaskEventKind, TaskPhase, job};
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::args::{Order, ROOT_POLICY};
use super::store::{Slot, Stored};
use super::{Term, Token, Vault, VaultError};
use crate::environment::Variables;
use crate::lifecycle::StartError;
use crate::reaction::Reaction;
use crate::resident::{Resident, Supplier};
use crate::retry::Retry;
use crate::task_file::{Owner, TaskFile};
use crate::threads::blocking;

pub const TOKEN_VARIABLE: &str = "VAULT_TOKEN";
const TOKEN_FILE: &str = "vault_token";

pub struct Pass {
    pub(super) vault: Arc<Vault>,
    resident: Arc<Resident>,
    task: Name,
    block: Box<job::Vault>,
    slot: Slot,
    /// Empty until there is one, and while it is checked for a start.
    pub(super) token: watch::Sender<Option<Token>>,
    /// Has the token made, or checked now.
    pub(super) doubt: Notify,
}

impl Pass {
    pub(super) fn new(vault: Arc<Vault>, resident: Arc<Resident>, task: Name, block: Box<job::Vault>) -> Self {
        let slot = Slot::new(&vault.directory, resident.id, &task);
        Self { vault, resident, task, block, slot, token: watch::Sender::new(None), doubt: Notify::new() }
    }

    pub(super) fn start(self: Arc<Self>) {
        let stored = self.slot.load();
        stored.iter().for_each(|stored| self.supply(&stored.token));
        tokio::spawn(async move {
            tokio::select! {
                () = self.resident.ended() => {}
                never = self.keep(stored) => match never {},
            }
            self.vault.passes.lock().remove(&(self.resident.id, self.task.clone()));
            // A client that shuts down closes every view too, and its tasks run on.
            if !self.resident.host.events.is_closed() {
                self.vault.clone().revoke(self.slot.clone()).await;
            }
        });
    }

    /// For each start of the task.
    pub(super) async fn hand_over(&self) -> Result<(), StartError> {
        self.order().map_err(|why| StartError::permanent(why).in_setup())?;
        self.token.send_replace(None);
        self.doubt.notify_one();
        self.write(self.current().await).await.map_err(|why| StartError::passing(why).in_setup())
    }

    pub(super) async fn current(&self) -> Token {
        let mut token = self.token.subscribe();
        // The sender is our own, so the wait can't fail.
        token.wait_for(Option::is_some).await.ok().and_then(|token| token.clone()).unwrap_or_default()
    }

    /// Returns the task's token once it is another than `old`.
    pub async fn other_than(&self, old: &str) -> String {
        let mut token = self.token.subscribe();
        let other = token.wait_for(|token| token.as_ref().is_some_and(|token| token.secret != old)).await;
        other.ok().and_then(|token| token.clone()).unwrap_or_default().secret
    }

    fn order(&self) -> Result<Order, String> {
        self.vault.args.order(&self.resident.now().assignment.job.namespace, &self.block)
    }

    fn is_running(&self) -> bool {
        self.resident.now().task(&self.task).is_some_and(|(task, _)| task.phase == TaskPhase::Running)
    }

    async fn keep(&self, stored: Option<Stored>) -> Infallible {
        let (mut held, mut is_fresh) = match stored {
            Some(stored) => (stored, false),
            None => {
                if !self.is_running() {
                    self.doubt.notified().await;
                }
                (self.obtain().await, true)
            }
        };
        loop {
            if !std::mem::take(&mut is_fresh) && !self.renew(&mut held).await {
                held = self.obtain().await;
            }
            self.supply(&held.token);
            self.token.send_replace(Some(held.token.clone()));
            if std::mem::take(&mut held.is_news) {
                self.announce(&held).await;
            }
            let _ = timeout(held.term.pause(SystemTime::now()).min(self.vault.refresh()), self.doubt.notified()).await;
        }
    }

    /// Whether it is still worth having. Only Vault can say that it is not.
    async fn renew(&self, held: &mut Stored) -> bool {
        let increment = json!({ "increment": held.term.length.as_secs() });
        match self.vault.api.put(&held.token, "auth/token/renew-self", &increment).await {
            Ok(answer) => held.term.renew(SystemTime::now(), answer["auth"]["lease_duration"].as_u64().unwrap_or(0)),
            Err(VaultError::Unavailable(_)) => return true,
            Err(error) if error.is_denial() => return false,
            Err(VaultError::Refused { .. }) => {}
        }
        !held.term.is_ending(SystemTime::now())
    }

    async fn obtain(&self) -> Stored {
        let (mut retry, mut said) = (Retry::new(), String::new());
        loop {
            match self.create().await {
                Ok(stored) => return stored,
                Err(why) if why == said => {}
                Err(why) => {
                    let kind = if self.is_running() { TaskEventKind::Vault } else { TaskEventKind::Waiting };
                    self.resident.note(&self.task, kind, format!("Waiting for a Vault token: {why}")).await;
                    said = why;
                }
            }
            retry.wait().await;
        }
    }

    async fn create(&self) -> Result<Stored, String> {
        let (Order { role, policies, namespace }, assignment) = (self.order()?, self.resident.now().assignment);
        let request = json!({
            "policies": policies,
            "ttl": format!("{}s", self.vault.args.vault_token_ttl),
            "display_name": format!("{}-{}", assignment.id, self.task),
            "meta": {
                "AllocationID": assignment.id.to_string(),
                "JobID": assignment.job.id,
                "Namespace": assignment.job.namespace,
                "NodeID": self.resident.host.facts.now().id.to_string(),
                "Task": self.task,
            },
        });
        let own = Token { namespace: namespace.clone(), ..self.vault.read_own_token().await? };
        let path = format!("auth/token/create{}", role.map(|role| format!("/{role}")).unwrap_or_default());
        let auth = self.vault.api.put(&own, &path, &request).await.map_err(|error| error.to_string())?["auth"].take();
        let token = Token { secret: auth["client_token"].as_str().ok_or("Vault made none")?.to_owned(), namespace };
        let term = Term::new(SystemTime::now(), auth["lease_duration"].as_u64().unwrap_or(0));
        let (stored, slot) = (Stored::new(token.clone(), term, self.is_running()), self.slot.clone());
        let kept = if auth["policies"].as_array().is_some_and(|all| all.contains(&ROOT_POLICY.into())) {
            Err("its role would give it the root policy".to_owned())
        } else {
            blocking(move || slot.save(&stored).map(|()| stored).map_err(|error| format!("can't store it: {error}")))
                .await
        };
        if kept.is_err() {
            let _ = self.vault.api.put(&token, "auth/token/revoke-self", &json!({})).await;
        }
        kept
    }

    fn supply(&self, token: &Token) {
        let mut variables = Variables::new();
        if self.block.env {
            variables.insert(TOKEN_VARIABLE.into(), token.secret.clone());
            variables.extend(token.namespace.clone().map(|namespace| ("VAULT_NAMESPACE".into(), namespace)));
        }
        self.resident.supply(&self.task, Supplier::Vault, variables);
    }

    /// Its directory keeps other users out.
    async fn write(&self, token: Token) -> Result<(), String> {
        if self.block.disable_file {
            return Ok(());
        }
        let file = TaskFile::secret(&self.resident.dir(), &self.task, TOKEN_FILE);
        let written = blocking(move || file.replace(token.secret.as_bytes(), 0o644, Owner::default())).await;
        written.map_err(|error| format!("can't write secrets/{TOKEN_FILE}: {error}"))
    }

    async fn announce(&self, held: &Stored) {
        let why = match self.write(held.token.clone()).await {
            Ok(()) => "The task has a new Vault token".to_owned(),
            Err(why) => format!("The task has a new Vault token, but the node {why}"),
        };
        match Reaction::of(self.block.change_mode, self.block.change_signal.as_deref(), None) {
            Some(reaction) => reaction.carry_out(&self.resident, &self.task, why).await,
            None => self.resident.note(&self.task, TaskEventKind::Vault, why).await,
        }
        // If this fails, the next client tells the task again.
        let (slot, held) = (self.slot.clone(), held.clone());
        let _ = blocking(move || slot.save(&held)).await;
    }
}
