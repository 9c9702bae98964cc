//! Gets the node's certificate, and keeps it fresh.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use drover_link::Backoff;
use drover_model::{NodeId, Role};
use drover_proto::internal::CertifyRequest;
use drover_proto::internal::certify_response::Answer;
use drover_proto::internal::state_service_client::StateServiceClient;
use drover_serve::tls::authority::NodeKey;
use drover_serve::tls::{self, Tls, file};
use drover_serve::{Secret, call, dial, dial_anonymously};
use tokio::time::{sleep, timeout};

use crate::Args;

/// However long a certificate lasts, so that a new authority reaches every node within a day.
const LONGEST_BETWEEN_RENEWALS: Duration = Duration::from_secs(24 * 3600);
const SHORTEST_BETWEEN_RENEWALS: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, clap::Args)]
pub struct Joining {
    /// Holds the token with which the node gets its first certificate. It is read only when the node needs one
    #[arg(long, value_name = "FILE")]
    pub join_token_file: Option<PathBuf>,
}

/// Makes the key from which a new node's ID follows. It does so without TLS too, so that the node can take it up later.
pub fn new_node(data_dir: &Path) -> Result<NodeId> {
    // What an earlier node left here is for another ID.
    let _ = std::fs::remove_file(data_dir.join(file::NODE_CERT));
    Ok(NodeKey::create(data_dir)?.node())
}

/// Without TLS it does nothing. It fails only if the node has no way to a certificate.
pub async fn keep(args: &Args) -> Result<Infallible> {
    let Some(tls) = tls::current() else {
        anyhow::ensure!(args.joining.join_token_file.is_none(), "--join-token-file needs --tls-dir");
        return std::future::pending().await;
    };
    let key = NodeKey::read(&args.data_dir)?;
    // The key may be newer than what was read at the start.
    tls.reload()?;
    if args.joining.join_token_file.is_none() && !args.data_dir.join(file::NODE_CERT).exists() {
        bail!("this node has no certificate: make a token with `drover node token create`, and pass --join-token-file");
    }
    let errand = Errand { args, tls, key };
    loop {
        let (mut backoff, mut last_failure) = (Backoff::default(), String::new());
        let left = loop {
            match errand.obtain().await.map_err(|error| format!("{error:#}")) {
                Ok(left) => break left,
                Err(failure) if failure == last_failure => {}
                Err(failure) => {
                    tracing::warn!("can't get a certificate yet: {failure}");
                    last_failure = failure;
                }
            }
            backoff.wait().await;
        };
        sleep(
            (left / 2).clamp(SHORTEST_BETWEEN_RENEWALS, LONGEST_BETWEEN_RENEWALS).mul_f64(1.0 - fastrand::f64() / 4.0),
        )
        .await;
    }
}

struct Errand<'a> {
    args: &'a Args,
    tls: &'static Tls,
    key: NodeKey,
}

impl Errand<'_> {
    /// Gives the time that the new certificate has left.
    async fn obtain(&self) -> Result<Duration> {
        let chain = match (self.ask_any(None).await, &self.args.joining.join_token_file) {
            (Ok(chain), _) => chain,
            (Err(_), Some(path)) => self.ask_any(Some(Secret::read(path)?)).await?,
            (Err(error), None) => return Err(error),
        };
        let path = self.args.data_dir.join(file::NODE_CERT);
        tokio::task::spawn_blocking(move || drover_serve::write_file(&path, &chain, 0o644)).await??;
        self.tls.reload()?;
        let expiry =
            self.tls.expiry().context("this node's ca.pem does not vouch for what the state service signed")?;
        Ok(expiry.since(drover_serve::now()).into())
    }

    async fn ask_any(&self, token: Option<Secret>) -> Result<String> {
        let mut failures = Vec::new();
        for address in &self.args.replicas.state {
            let mut answer = self.ask(address, token).await;
            if let Ok(Answer::Leader(leader)) = &answer {
                answer = self.ask(leader, token).await;
            }
            match answer {
                Ok(Answer::Chain(chain)) => return Ok(chain),
                Ok(Answer::Leader(_)) => failures.push(format!("{address}: the leader has changed")),
                Err(error) => failures.push(format!("{address}: {}", error.root_cause())),
            }
        }
        Err(anyhow!(failures.join("; ")))
    }

    async fn ask(&self, address: &str, token: Option<Secret>) -> Result<Answer> {
        let channel = if token.is_some() { dial_anonymously(address, Role::State) } else { dial(address, Role::State) };
        let request = CertifyRequest {
            signing_request: self.key.signing_request()?.into(),
            join_token: token.map(Secret::reveal).unwrap_or_default(),
        };
        let mut state = StateServiceClient::new(channel?);
        let answer = timeout(CALL_TIMEOUT, state.certify(call(Role::Node(self.key.node()), request))).await;
        let answer = answer.context("no answer in time")?.map_err(|status| anyhow!(drover_link::cause(&status)))?;
        answer.into_inner().answer.context("the answer is empty")
    }
}
