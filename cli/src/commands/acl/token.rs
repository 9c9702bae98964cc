//! `drover acl token`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use drover_proto::v1::{
    AclToken, CreateAclTokenRequest, DeleteAclTokenRequest, GetAclTokenRequest, ListAclTokensRequest,
    UpdateAclTokenRequest,
};

use super::Asking;
use crate::output::{Page, json, say, words};
use crate::session::{Acls, Session, Target, request_id, required};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token, and print its secret
    Create {
        #[command(flatten)]
        settings: Settings,
        /// How long it lasts [default: until it is deleted]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
        /// Holds the UUID to be its secret, which is then not printed; - is standard input
        #[arg(long, value_name = "FILE")]
        secret_file: Option<PathBuf>,
        #[command(flatten)]
        asking: Asking,
    },
    /// List the tokens
    List(Asking),
    /// Show one token
    Info {
        accessor_id: String,
        #[command(flatten)]
        asking: Asking,
    },
    /// Show the token that you are using
    #[command(name = "self")]
    Own(Asking),
    /// Change a token's name, type or policies, and keep the rest
    Update {
        accessor_id: String,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        asking: Asking,
    },
    /// Delete a token, which also ends its streams
    Delete {
        accessor_id: String,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(clap::Args)]
pub struct Settings {
    /// Whose it is, or what it is for
    #[arg(long)]
    name: Option<String>,
    /// A management token may do anything [default for a new one: client]
    #[arg(long = "type", value_name = "TYPE", value_parser = ["client", "management"])]
    kind: Option<String>,
    /// A policy of a client token; may be repeated
    #[arg(long, value_name = "NAME")]
    policy: Vec<String>,
}

impl Settings {
    /// The name, whether it is a management token, and the policies.
    fn over(self, old: AclToken) -> (String, bool, Vec<String>) {
        let management = self.kind.map_or(old.management, |kind| kind == "management");
        let policies = if self.policy.is_empty() && !management { old.policies } else { self.policy };
        (self.name.unwrap_or(old.name), management, policies)
    }
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Create { settings, ttl, secret_file, asking } => {
                let (name, management, policies) = settings.over(AclToken::default());
                let (ttl, secret) = (ttl.map(TryInto::try_into).transpose()?, super::secret(secret_file.as_deref())?);
                let request = CreateAclTokenRequest { name, management, policies, ttl, secret: secret.reveal() };
                let made = asking.target.connect().await?.call(Acls::create_acl_token, request).await?;
                show(required(made.token)?, secret_file.is_none().then_some(made.secret), asking.json)
            }
            Self::List(asking) => list(&asking).await,
            Self::Info { accessor_id, asking } => {
                show(find(&asking.target.connect().await?, accessor_id).await?, None, asking.json)
            }
            Self::Own(asking) => show(find(&asking.target.connect().await?, String::new()).await?, None, asking.json),
            Self::Update { accessor_id, settings, asking } => {
                let session = asking.target.connect().await?;
                let (name, management, policies) = settings.over(find(&session, accessor_id.clone()).await?);
                let request =
                    UpdateAclTokenRequest { accessor_id, name, management, policies, request_id: request_id() };
                show(required(session.call(Acls::update_acl_token, request).await?.token)?, None, asking.json)
            }
            Self::Delete { accessor_id, target } => {
                let request = DeleteAclTokenRequest { accessor_id: accessor_id.clone(), request_id: request_id() };
                target.connect().await?.call(Acls::delete_acl_token, request).await?;
                say(format_args!("Token {accessor_id} is deleted"))
            }
        }
    }
}

async fn find(session: &Session, accessor_id: String) -> Result<AclToken> {
    required(session.call(Acls::get_acl_token, GetAclTokenRequest { accessor_id }).await?.token)
}

async fn list(asking: &Asking) -> Result<()> {
    let mut tokens = asking.target.connect().await?.list_acl_tokens(ListAclTokensRequest::default()).await?;
    tokens.sort_by_key(|token| token.stamp.map(|stamp| stamp.create_index));
    if asking.json {
        return json::print(&json::of_all(&tokens)?);
    }
    let rows = tokens.into_iter().map(|it| {
        let (kind, expiry) = (kind(&it), words::date_and_age(it.expire_time));
        [it.accessor_id, it.name, kind, it.policies.join(", "), words::when(it.expire_time.is_some(), expiry)]
    });
    Page::new().listing("No tokens", ["Accessor ID", "Name", "Type", "Policies", "Expires"], rows).print()
}

pub fn show(token: AclToken, secret: Option<String>, as_json: bool) -> Result<()> {
    if as_json {
        let mut shown = json::of(&token)?;
        secret.into_iter().for_each(|secret| shown["secret"] = secret.into());
        return json::print(&shown);
    }
    let mut page = Page::new();
    page.fields([
        ("Accessor ID", token.accessor_id.clone()),
        ("Secret ID", secret.clone().unwrap_or_default()),
        ("Name", token.name.clone()),
        ("Type", kind(&token)),
        ("Policies", token.policies.join(", ")),
        ("Created", words::created(token.stamp)),
        ("Expires", token.expire_time.map_or("never".to_owned(), |end| words::date_and_age(Some(end)))),
    ]);
    if secret.is_some() {
        page.gap().line("The secret is shown only now. Commands take it as -token or DROVER_TOKEN.");
    }
    page.print()
}

fn kind(token: &AclToken) -> String {
    if token.management { "management" } else { "client" }.to_owned()
}
