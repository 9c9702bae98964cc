//! `drover dev`: a whole cluster on this machine, as child processes of the same binary.

mod client_flag;
mod echo;
mod home;
mod host;
mod keeper;
mod layout;
mod secure;
mod stores;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};
use clap::builder::TypedValueParser;
use clap::value_parser;
use futures_util::future::{join_all, select_all, try_join_all};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

pub use keeper::heed_parent;

use self::client_flag::ClientFlag;
use self::home::Home;
use self::host::Expected;
use self::keeper::Keeper;
use self::layout::{MAX_NODES, MAX_SCHEDULERS, Member, PORTS_ABOVE};
use crate::commands::job::file::{Admitted, JobFile, Variables};
use crate::exit::Exit;
use crate::output::{Page, Tone, words};
use crate::session::{DEFAULT_PORT, Target};

#[derive(clap::Args)]
pub struct Args {
    /// A job to run once the cluster is up; after a batch job, the cluster stops
    job_file: Option<PathBuf>,
    /// Where the cluster keeps its data and logs [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The port of the HTTP and gRPC APIs; the cluster also uses some of the 499 above it
    #[arg(long, default_value_t = DEFAULT_PORT)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(u16::MAX - PORTS_ABOVE)))]
    port: u16,
    /// How many nodes
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(..=i64::from(MAX_NODES)))]
    nodes: u16,
    /// How many replicas of the state
    #[arg(long, default_value_t = 1)]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(["1", "3", "5"]).try_map(|n| n.parse::<u16>()))]
    replicas: u16,
    /// How many schedulers
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=i64::from(MAX_SCHEDULERS)))]
    schedulers: u16,
    #[command(flatten)]
    stores: stores::Stores,
    /// The CPU of each node [default: this machine's]
    #[arg(long, value_name = "MHZ", value_parser = value_parser!(u64).range(1..))]
    node_cpu: Option<u64>,
    /// The memory of each node [default: this machine's]
    #[arg(long, value_name = "MB", value_parser = value_parser!(u64).range(1..))]
    node_memory: Option<u64>,
    /// A flag of `drover client`, without its dashes, for every node or for one. May be repeated
    #[arg(long, value_name = "[NODE:]NAME[=VALUE]")]
    client_flag: Vec<ClientFlag>,
    /// The name of the cluster's region
    #[arg(long, default_value = "global", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    region: String,
    #[command(flatten)]
    federation: drover_gateway::Federation,
    /// With --tls, sign with the authority in this directory, as the regions of a federation must
    #[arg(long, value_name = "DIR", requires = "tls")]
    tls_authority: Option<PathBuf>,
    #[command(flatten)]
    security: secure::Flags,
    #[command(flatten)]
    variables: Variables,
}

impl Args {
    fn address(&self) -> String {
        format!("{}://{}", self.security.scheme(), layout::loopback(self.port))
    }
}

pub async fn run(args: Args) -> Result<Exit> {
    args.federation.check(args.security.tls)?;
    ensure!(args.job_file.is_some() || args.variables.is_empty(), "-var and -var-file need a job file");
    for node in args.client_flag.iter().filter_map(|flag| flag.node.as_ref()) {
        ensure!(layout::node_names(&args).any(|name| name == *node), "--client-flag: there is no node {node:?}");
    }
    args.stores.check()?;
    let mut target = Target {
        address: Some(args.address()),
        namespace: Some(drover_model::DEFAULT_NAMESPACE.to_owned()),
        region: Some(args.region.clone()),
        ..Target::default()
    };
    let job =
        args.job_file.clone().map(|path| JobFile::new(path, args.variables.clone()).admit(&target)).transpose()?;
    if let Some(region) = job.as_ref().and_then(|job| job.region.as_ref()) {
        ensure!(*region == args.region, "the job is for region {region:?}: add --region {region:?}");
    }
    // From here on there is something to clean up, so a signal must not simply end the process.
    let stop_signal = stop_signal()?;

    let home = Home::open(args.data_dir.as_deref())?;
    let members = layout::members(&args, home.path());
    members.iter().try_for_each(check_port)?;
    home.settle(args.replicas, &args.region)?;
    let secured = args.security.prepare(home.path(), &args.region, args.tls_authority.as_deref())?;
    target.credentials = secured.credentials();
    let keyring = home.path().join(layout::KEYRING);
    if !keyring.exists() {
        drover_state::add_key(&keyring)?;
    }

    let program = std::env::current_exe().context("can't find the drover binary")?;
    let mut keepers = members.iter().map(|it| Keeper::start(&program, &home, it)).collect::<Result<Vec<_>>>()?;
    let is_up = Arc::new(AtomicBool::new(false));
    let interrupted =
        if job.as_ref().is_some_and(|job| job.comes_to_an_end) { Exit::INTERRUPTED } else { Exit::SUCCESS };
    let banner = banner(&args, &home, &secured, job.as_ref());
    let expected = Expected {
        listeners: members.iter().map(|member| (member.name.clone(), member.address)).collect(),
        nodes: layout::node_names(&args).collect(),
        secured,
    };
    let outcome = tokio::select! {
        biased;
        () = stop_signal => Ok(interrupted),
        failed = try_join_all(keepers.iter_mut().map(|keeper| keeper.keep(&is_up))) => failed.map(|_| Exit::FAILURE),
        Some(ended) = use_cluster(target, expected, banner, job, is_up.clone()) => ended,
    };

    let stopped: Result<()> = join_all(keepers.into_iter().map(Keeper::stop)).await.into_iter().collect();
    let halted = halt_tasks(&home);
    outcome.and_then(|exit| stopped.and(halted).map(|()| exit))
}

fn check_port(member: &Member) -> Result<()> {
    let Member { name, address, .. } = member;
    let why = |error| anyhow::anyhow!("{name} can't listen on {address}: {error}; choose another --port");
    TcpListener::bind(address).map(drop).map_err(why)
}

fn stop_signal() -> Result<impl Future<Output = ()>> {
    let hangup = (!is_under_nohup()?).then(SignalKind::hangup);
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
    let mut signals = kinds.map(signal).collect::<Result<Vec<_>, _>>()?;
    Ok(async move { _ = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await })
}

/// Whether this process was started with SIGHUP ignored, which a handler would undo.
fn is_under_nohup() -> Result<bool> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).context("no signals in /proc")?;
    // SIGHUP is the lowest bit.
    Ok(u128::from_str_radix(ignored.trim(), 16)? & 1 == 1)
}

fn banner(args: &Args, home: &Home, secured: &secure::Secured, job: Option<&Admitted>) -> Page {
    let address = args.address();
    let parts = [(args.replicas, "replica"), (args.schedulers, "scheduler"), (args.nodes, "node")];
    let parts = words::listed(parts.map(|(count, noun)| words::counted(count, noun)));
    let mut page = Page::new();
    page.toned(Tone::Strong, format_args!("The cluster is up at {address}: {parts}"));
    if !job.is_some_and(|job| job.comes_to_an_end) {
        page.line(format_args!("Its web UI is at {address}/ui"));
        let fate = if home.is_temporary() { "stops it and removes them" } else { "stops it" };
        page.line(format_args!("Its data and logs are in {}. Ctrl-C {fate}.", home.path().display()));
        let address = (args.port != DEFAULT_PORT || args.security.tls).then(|| format!("DROVER_ADDR={address}"));
        let variables = Vec::from_iter(address.into_iter().chain(secured.variables()));
        if !variables.is_empty() {
            page.line(format_args!("For other commands to find it: export {}", variables.join(" ")));
        }
        if args.nodes > 0 {
            let dns = layout::dns(args, 0);
            page.line(format_args!("Services are in DNS: dig @{} -p {} NAME.service.drover SRV", dns.ip(), dns.port()));
        }
    }
    page
}

/// Gives a result if the cluster has nothing left to do. The work has a thread of its own, so that a reader who is slow
/// to take the job's output can't keep children from being restarted or stopped.
async fn use_cluster(
    target: Target,
    mut expected: Expected,
    mut banner: Page,
    job: Option<Admitted>,
    is_up: Arc<AtomicBool>,
) -> Option<Result<Exit>> {
    let (mut finished, result) = oneshot::channel();
    thread::spawn(move || {
        let work = async {
            let session = host::until_up(&target, &mut expected).await?;
            is_up.store(true, Ordering::Relaxed);
            banner.print()?;
            match job {
                Some(job) => host::run(&session, job).await.map(Some),
                None => Ok(None),
            }
        };
        // The cluster is stopped once nobody waits for this, and the streams that then break are no news.
        let outcome = crate::block_on(async {
            tokio::select! {
                biased;
                () = finished.closed() => Ok(None),
                outcome = work => outcome,
            }
        });
        finished.send(outcome)
    });
    result.await.context("the thread that follows the job has failed").flatten().transpose()
}

/// Tasks outlive their node's process by design, so they are ended here, all nodes at once.
fn halt_tasks(home: &Home) -> Result<()> {
    let homes = home.directories_of("node")?.into_iter();
    thread::scope(|scope| {
        let halts = Vec::from_iter(homes.map(|path| scope.spawn(move || drover_client::halt_tasks(&path))));
        halts.into_iter().try_for_each(|halt| halt.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
    .context("some tasks could not be stopped")
}
