//! DNS for the catalogue's healthy instances. Each node serves it, since that is an address that its tasks can name.

mod cache;
mod name;
mod records;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use drover_link::StateLink;
use hickory_server::Server;
use hickory_server::net::runtime::Time;
use hickory_server::proto::op::{Edns, Header, HeaderCounts, Metadata, OpCode, ResponseCode};
use hickory_server::server::{Request, RequestHandler, ResponseHandler, ResponseInfo};
use hickory_server::zone_handler::MessageResponseBuilder;
use tokio::net::{TcpListener, UdpSocket};

use self::cache::Cache;
use self::name::{Question, Subject, Zone};
use self::records::Answer;

const TCP_IDLE: Duration = Duration::from_secs(10);
const MAX_QUEUED_PER_CONNECTION: usize = 32;
/// What passes any network without being split.
const MAX_DATAGRAM_BYTES: u16 = 1232;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "dns")]
pub struct Args {
    /// Answer DNS for the catalogue's services here, over UDP and TCP. May be repeated [default: nowhere]
    #[arg(long, value_name = "IP:PORT", value_delimiter = ',')]
    dns_listen: Vec<SocketAddr>,
}

/// Serves for as long as the runtime lasts. Names under `consul` are left to a node's Consul, if it has one.
pub fn start(args: &Args, link: &StateLink, has_consul: bool) -> Result<()> {
    if args.dns_listen.is_empty() {
        return Ok(());
    }
    let mut server = Server::new(Handler { cache: Cache::new(link), has_consul });
    for &address in &args.dns_listen {
        let (udp, tcp) = bind(address).with_context(|| format!("can't serve DNS on {address}"))?;
        server.register_socket(udp);
        server.register_listener(tcp, TCP_IDLE, MAX_QUEUED_PER_CONNECTION);
    }
    tokio::spawn(async move {
        if let Err(error) = server.block_until_done().await {
            tracing::error!("no longer serving DNS: {error}");
        }
    });
    Ok(())
}

fn bind(address: SocketAddr) -> std::io::Result<(UdpSocket, TcpListener)> {
    let (udp, tcp) = (std::net::UdpSocket::bind(address)?, std::net::TcpListener::bind(address)?);
    udp.set_nonblocking(true)?;
    tcp.set_nonblocking(true)?;
    Ok((udp.try_into()?, tcp.try_into()?))
}

struct Handler {
    cache: Cache,
    has_consul: bool,
}

impl Handler {
    async fn answer(&self, request: &Request) -> Answer {
        let Ok(info) = request.request_info() else { return Answer::error(ResponseCode::FormErr) };
        if info.metadata.op_code != OpCode::Query {
            return Answer::error(ResponseCode::NotImp);
        }
        let query = info.query.original();
        let question = Question::parse(query.name()).filter(|it| it.zone == Zone::Drover || !self.has_consul);
        // A refusal sends a resolver on to its next server.
        let Some(Question { zone, subject }) = question else { return Answer::error(ResponseCode::Refused) };
        match subject {
            Subject::Service(filter) => match self.cache.instances(&filter.name).await {
                Some(listings) => Answer::of_service(query, zone, listings.iter().filter(|it| filter.admits(it))),
                None => Answer::error(ResponseCode::ServFail),
            },
            Subject::Address(ip) => Answer::of_address(query, zone, ip),
            Subject::Nothing => Answer::empty(zone, ResponseCode::NoError),
        }
    }
}

#[tonic::async_trait]
impl RequestHandler for Handler {
    async fn handle_request<R: ResponseHandler, T: Time>(&self, request: &Request, mut reply: R) -> ResponseInfo {
        let Answer { code, records, soa, additional } = self.answer(request).await;
        let mut metadata = Metadata::response_from_request(&request.metadata);
        metadata.response_code = code;
        metadata.authoritative = matches!(code, ResponseCode::NoError | ResponseCode::NXDomain);
        let edns = request.edns.as_ref().map(|theirs| {
            let mut ours = Edns::new();
            ours.set_max_payload(theirs.max_payload().min(MAX_DATAGRAM_BYTES));
            ours
        });
        let response = MessageResponseBuilder::new(&request.queries, edns.as_ref());
        let sent = reply.send_response(response.build(metadata, &records, [], &soa, &additional)).await;
        sent.unwrap_or_else(|_| Header { metadata, counts: HeaderCounts::default() }.into())
    }
}
