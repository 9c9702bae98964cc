//! `drover node token`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use drover_proto::v1::{CreateJoinTokenRequest, JoinToken, ListJoinTokensRequest, RevokeJoinTokenRequest};
use drover_serve::Secret;

use crate::output::{Page, json, remark, say, words};
use crate::session::{JoinTokens, Target, request_id, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token with which new nodes get their certificates, and print its secret
    Create {
        /// What it is for
        #[arg(long, default_value = "")]
        name: String,
        /// How long nodes may join with it
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = humantime::parse_duration)]
        ttl: Duration,
        /// Use the secret in this file, and print none. Nothing changes if the cluster has had that secret before
        #[arg(long, value_name = "FILE")]
        secret_file: Option<PathBuf>,
        /// Print the answer of the gRPC API as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// List the join tokens
    List {
        /// Print the records of the gRPC API as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Let no more nodes join with a token
    Revoke {
        /// Its ID, as `list` shows it
        id: String,
        #[command(flatten)]
        target: Target,
    },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Create { name, ttl, secret_file, json, target } => {
                let chosen = secret_file.as_deref().map(Secret::read).transpose()?;
                let secret = chosen.map(Secret::reveal).unwrap_or_default();
                let request = CreateJoinTokenRequest { name, ttl: Some(ttl.try_into()?), secret };
                let session = target.connect().await?;
                // Only a secret that was chosen makes a second call the same as the first.
                let mut made = match chosen {
                    Some(_) => session.call(JoinTokens::create_join_token, request).await?,
                    None => session.call_once(JoinTokens::create_join_token, request).await?,
                };
                if chosen.is_some() {
                    made.secret.clear();
                }
                if json {
                    return json::print(&json::of(&made)?);
                }
                let token = required(made.token)?;
                let news = format!("Join token {} {}", token.id, standing(&token));
                if chosen.is_some() {
                    return say(news);
                }
                remark(format_args!("{news}. Its secret is shown only now:"));
                say(made.secret)
            }
            Self::List { json, target } => {
                let tokens = target.connect().await?.list_join_tokens(ListJoinTokensRequest::default()).await?;
                if json {
                    return json::print(&json::of_all(&tokens)?);
                }
                let rows = tokens.iter().map(|it| [it.id.clone(), it.name.clone(), standing(it)]);
                Page::new().listing("No join tokens", ["ID", "Name", "Status"], rows).print()
            }
            Self::Revoke { id, target } => {
                let request = RevokeJoinTokenRequest { id: id.clone(), request_id: request_id() };
                target.connect().await?.call(JoinTokens::revoke_join_token, request).await?;
                say(format_args!("Join token {id} is revoked"))
            }
        }
    }
}

fn standing(token: &JoinToken) -> String {
    let end = token.expire_time.and_then(|time| SystemTime::try_from(time).ok());
    let verb = if end.is_some_and(|end| end <= SystemTime::now()) { "ended" } else { "is good until" };
    format!("{verb} {}", words::date_and_age(token.expire_time))
}
