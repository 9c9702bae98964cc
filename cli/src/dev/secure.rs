//! `drover dev --tls --acl`: what an operator does before a cluster's first start, and after it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use drover_proto::v1::{BootstrapAclRequest, CreateJoinTokenRequest};
use drover_serve::Secret;
use drover_serve::tls::file;

use crate::commands::tls::{self as command, CLIENT, JOIN_TOKEN, Naming, YEAR};
use crate::session::{Acls, Credentials, JoinTokens, Session};

const JOIN_TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, clap::Args)]
#[group(id = "security")]
pub struct Flags {
    /// Use TLS, with an authority of the cluster's own in DIR/tls
    #[arg(long)]
    pub tls: bool,
    /// Enforce ACLs, with a management token in DIR/acl-token
    #[arg(long)]
    pub acl: bool,
}

/// What the cluster was given.
#[derive(Clone, Default)]
pub struct Secured {
    ca: Option<PathBuf>,
    join_token: Option<Secret>,
    /// The management token, and its file.
    token: Option<(Secret, PathBuf)>,
    is_finished: bool,
}

pub fn tls_dir(data: &Path, role: &str) -> PathBuf {
    data.join("tls").join(role)
}

pub fn join_token_file(data: &Path) -> PathBuf {
    tls_dir(data, CLIENT).join(JOIN_TOKEN)
}

impl Flags {
    pub fn scheme(self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    pub fn prepare(self, data: &Path, region: &str, authority: Option<&Path>) -> Result<Secured> {
        let mut secured = Secured::default();
        if self.tls {
            let directory = data.join("tls");
            command::init(&directory, authority, &Naming { region: region.to_owned(), host: Vec::new() }, YEAR * 9)?;
            // The token of an earlier run may have expired.
            let token = Secret::random();
            drover_serve::write_file(&join_token_file(data), &token.reveal(), 0o600)?;
            (secured.ca, secured.join_token) = (Some(directory.join(file::CA)), Some(token));
        }
        if self.acl {
            let path = data.join("acl-token");
            if !path.exists() {
                drover_serve::write_file(&path, &(Secret::random().reveal() + "\n"), 0o600)?;
            }
            secured.token = Some((Secret::read(&path)?, path));
        }
        Ok(secured)
    }
}

impl Secured {
    pub fn credentials(&self) -> Credentials {
        Credentials {
            token: self.token.as_ref().map(|(secret, _)| secret.reveal()),
            ca_cert: self.ca.as_ref().map(|path| path.display().to_string()),
            ..Credentials::default()
        }
    }

    /// What a user must set beside the address, as `NAME=VALUE`.
    pub fn variables(&self) -> impl Iterator<Item = String> {
        let token = self.token.iter().map(|(_, path)| format!("DROVER_TOKEN=$(cat {})", path.display()));
        self.ca.iter().map(|path| format!("DROVER_CACERT={}", path.display())).chain(token)
    }

    /// Tells a cluster that has just come up.
    pub async fn finish(&mut self, session: &Session) -> Result<()> {
        if self.is_finished {
            return Ok(());
        }
        if let Some((secret, _)) = self.token {
            session.call(Acls::bootstrap_acl, BootstrapAclRequest { secret: secret.reveal() }).await?;
        }
        if let Some(secret) = self.join_token {
            let ttl = Some(JOIN_TOKEN_LIFETIME.try_into()?);
            let request = CreateJoinTokenRequest { name: "drover dev".to_owned(), ttl, secret: secret.reveal() };
            session.call(JoinTokens::create_join_token, request).await?;
        }
        self.is_finished = true;
        Ok(())
    }
}
