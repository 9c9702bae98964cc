//! Certificates for nodes: the first for a join token, and later ones for the one that they have.

use drover_model::Role;
use drover_proto::internal::certify_response::Answer;
use drover_proto::internal::{CertifyRequest, CertifyResponse};
use drover_serve::tls::authority::{Applicant, Authority};
use drover_serve::{Secret, caller, now, tls};
use tonic::{Request, Status};

use crate::blocking;
use crate::leader::not_leader;
use crate::replica::Replica;

const MAX_SIGNING_REQUEST_BYTES: usize = 4096;

pub async fn certify(replica: &Replica, request: Request<CertifyRequest>) -> Result<CertifyResponse, Status> {
    let tls = tls::current().ok_or_else(|| Status::failed_precondition("the state service runs without TLS"))?;
    let renewing = if request.get_ref().join_token.is_empty() { Some(caller(&request)?) } else { None };
    let CertifyRequest { signing_request, join_token } = request.into_inner();
    if renewing.is_some_and(|role| !matches!(role, Role::Node(_))) {
        return Err(Status::permission_denied("only a node may renew its certificate here"));
    }
    let Ok(leadership) = replica.leadership() else {
        let leader = replica.view.borrow().leader.ok_or_else(not_leader)?;
        let leader = replica.roster().peers.remove(&leader).ok_or_else(not_leader)?;
        return Ok(CertifyResponse { answer: Some(Answer::Leader(leader.address)) });
    };
    leadership.quorum.confirm().await?;
    let token = match renewing {
        Some(_) => None,
        None => {
            let refused = || Status::permission_denied("the join token is unknown, expired or revoked");
            let digest = join_token.parse::<Secret>().map_err(|_| refused())?.digest();
            let (token, time) = replica
                .keeper
                .with(move |machine| (machine.ledger.token_with(&digest).cloned(), machine.ledger.time()))
                .await;
            Some(token.filter(|token| token.is_for_joining() && token.is_live(now().max(time))).ok_or_else(refused)?)
        }
    };

    if signing_request.len() > MAX_SIGNING_REQUEST_BYTES {
        return Err(Status::invalid_argument(format!(
            "a signing request is at most {MAX_SIGNING_REQUEST_BYTES} bytes"
        )));
    }
    let applicant = Applicant::from_request(&signing_request).map_err(|e| Status::invalid_argument(e.to_string()))?;
    let (node, lifetime) = (applicant.node(), replica.node_certificate_lifetime);
    if renewing.is_some_and(|role| role != Role::Node(node)) {
        return Err(Status::permission_denied("a node may renew only its own certificate"));
    }
    // The issuer is read each time, so that a renewed one is used at once.
    let chain = blocking(move || Authority::of_nodes(tls.directory())?.certify_node(&applicant, &tls.region, lifetime));
    let chain = chain.await.map_err(|error| {
        tracing::error!("can't sign a certificate for node {node}: {error:#}");
        Status::internal("the state service can't sign certificates: see its log")
    })?;
    if let Some(token) = token {
        tracing::info!("node {node} has joined with the token {:?} ({})", token.name, token.id);
    }
    Ok(CertifyResponse { answer: Some(Answer::Chain(chain)) })
}
