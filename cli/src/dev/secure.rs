//! `drover dev --tls`: what an operator does before a cluster's first start, and after it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use drover_proto::v1::CreateJoinTokenRequest;
use drover_serve::Secret;
use drover_serve::tls::{self, file};

use crate::commands::tls::{self as command, CLIENT, JOIN_TOKEN, Naming, YEAR};
use crate::session::{Credentials, JoinTokens, Session};

const JOIN_TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, clap::Args)]
#[group(id = "security")]
pub struct Flags {
    /// Use TLS, with an authority of the cluster's own in DIR/tls
    #[arg(long)]
    pub tls: bool,
}

/// What the cluster was given.
#[derive(Clone, Default)]
pub struct Secured {
    ca: Option<PathBuf>,
    join_token: Option<Secret>,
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

    pub fn prepare(self, data: &Path, region: &str) -> Result<Secured> {
        let mut secured = Secured::default();
        if self.tls {
            let directory = data.join("tls");
            command::init(&directory, None, &Naming { region: region.to_owned(), host: Vec::new() }, YEAR * 9)?;
            // The token of an earlier run may have expired.
            let token = Secret::random();
            tls::write_file(&join_token_file(data), &token.reveal(), 0o600)?;
            (secured.ca, secured.join_token) = (Some(directory.join(file::CA)), Some(token));
        }
        Ok(secured)
    }
}

impl Secured {
    pub fn credentials(&self) -> Credentials {
        Credentials { ca_cert: self.ca.as_ref().map(|path| path.display().to_string()), ..Credentials::default() }
    }

    /// What a user must set beside the address, as `NAME=VALUE`.
    pub fn variables(&self) -> impl Iterator<Item = String> {
        self.ca.iter().map(|path| format!("DROVER_CACERT={}", path.display()))
    }

    /// Tells a cluster that has just come up. Each step is done once, however often this is called.
    pub async fn finish(&mut self, session: &Session) -> Result<()> {
        if let Some(secret) = self.join_token {
            let ttl = Some(JOIN_TOKEN_LIFETIME.try_into()?);
            let request = CreateJoinTokenRequest { name: "drover dev".to_owned(), ttl, secret: secret.reveal() };
            session.call(JoinTokens::create_join_token, request).await?;
            self.join_token = None;
        }
        Ok(())
    }
}
