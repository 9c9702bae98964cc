//! The gateway's settings for access, and the layers that they ask for.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::Router;
use axum::middleware::from_fn_with_state;
use drover_serve::Common;

use super::layer;
use super::rebinding::{self, Hosts};
use crate::ops::Gateway;
use crate::regions;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "access")]
pub struct Settings {
    /// Let callers do only what their ACL tokens allow
    #[arg(long)]
    pub acl: bool,

    /// Let `acl bootstrap` work once more. Its refusal names the index
    #[arg(long, value_name = "INDEX")]
    pub acl_reset: Option<u64>,

    /// A name with dots by which HTTP callers that have neither TLS nor a token reach this gateway. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub allow_host: Vec<String>,
}

impl Settings {
    pub fn check(&self, common: &Common, address: SocketAddr) -> Result<()> {
        ensure!(self.acl || self.acl_reset.is_none(), "--acl-reset needs --acl");
        ensure!(
            self.acl || common.allow_insecure || address.ip().is_loopback(),
            "anyone who can reach {address} could run anything on the cluster: \
             pass --acl, or --allow-insecure if the network is trusted"
        );
        Ok(())
    }

    /// With TLS, any name will do: the handshake has checked it.
    pub fn hosts(&self, common: &Common, advertise: &str) -> Option<Hosts> {
        let allowed = self.allow_host.iter().chain(&common.listen).cloned().chain([advertise.to_owned()]).collect();
        common.tls_dir.is_none().then_some(Hosts { allowed, tokens_are_checked: self.acl })
    }
}

pub fn guard(mut router: Router, gateway: &Arc<Gateway>, hosts: Option<Hosts>) -> Router {
    if let Some(bearers) = gateway.bearers.clone() {
        router = router.layer(from_fn_with_state(bearers, layer::authenticate));
    }
    // Around that, since a token is for the region that does the work to judge.
    router = router.layer(from_fn_with_state(gateway.clone(), regions::forward));
    let Some(hosts) = hosts else { return crate::ui::add(router) };
    // On both sides of the UI's bridge, since only the inner one sees which call is made.
    let refuse = from_fn_with_state(Arc::new(hosts), rebinding::refuse);
    crate::ui::add(router.layer(refuse.clone())).layer(refuse)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Program {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        access: Settings,
    }

    #[test]
    fn beyond_loopback_tls_alone_is_not_enough() {
        let may_serve = |address: &str, flag| {
            let Program { common, access } = Program::parse_from(["gateway", flag]);
            access.check(&common, address.parse().unwrap()).is_ok()
        };
        assert!(may_serve("127.0.0.1:1", "--tls-dir=a") && !may_serve("0.0.0.0:1", "--tls-dir=a"));
        assert!(may_serve("0.0.0.0:1", "--acl") && may_serve("0.0.0.0:1", "--allow-insecure"));
    }
}
