//! The life of a service: its port, its log, its runtime and its shutdown.

use std::io::{self, IsTerminal};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use futures_util::FutureExt;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus::core::Collector;
use prometheus::{Registry, TEXT_FORMAT};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};
use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::scrape::{Exposition, Probe};
use crate::tls::{Holder, Tls};
use crate::{Common, layers, listener, reflection};

/// A service that has its port and is about to serve.
pub struct Service {
    /// What `/metrics` shows.
    pub registry: Registry,
    /// Cancelled by SIGINT or SIGTERM. Streams and long polls should end when it is.
    pub shutdown: CancellationToken,
    /// Says "serving" unless the service says otherwise.
    pub health: HealthReporter,
    /// gRPC services that pass through no layer, because they must be answered however busy this one is.
    pub exempt: Routes,
    /// The full names of the gRPC services that reflection lists, beside health and itself.
    pub listed: Vec<&'static str>,
    /// The paths whose bodies are too large to share the room that bodies have, and so need a limit of their own.
    pub unmetered: &'static [&'static str],
    /// With the real port, if port 0 was asked for.
    pub address: SocketAddr,
    probe: Option<Probe>,
    listener: TcpListener,
    tls: Option<Arc<Tls>>,
    max_requests: usize,
}

/// Runs `body` as this process's service, until it returns. A second signal does not wait for that.
pub fn run(
    name: &str,
    common: &Common,
    default_port: u16,
    body: impl AsyncFnOnce(Service) -> Result<()>,
) -> Result<()> {
    listener::raise_file_limit()?;
    run_as(name, Holder::Service(name.to_owned()), common, default_port, body)
}

/// For a service whose certificate is not simply that of its `name`.
pub fn run_as(
    name: &str,
    holder: Holder,
    common: &Common,
    default_port: u16,
    body: impl AsyncFnOnce(Service) -> Result<()>,
) -> Result<()> {
    let tls = common.tls_dir.as_deref().map(|directory| Tls::open(directory, holder)).transpose()?;
    tls.iter().for_each(Tls::make_current);
    let service = Service::listen(common, default_port, tls)?;
    start_logging(common.log_level);
    let runtime = match common.threads() {
        1 => Builder::new_current_thread().enable_all().build(),
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    }?;
    let result = runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let shutdown = service.shutdown.clone();
        let mut body = std::pin::pin!(body(service));
        loop {
            tokio::select! {
                result = &mut body => return result,
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if shutdown.is_cancelled() {
                bail!("{name} was stopped before it had shut down");
            }
            tracing::info!("{name} is shutting down");
            shutdown.cancel();
        }
    });
    runtime.shutdown_background();
    result
}

/// Libraries are heard only at `trace`: each service reports their failures in its own terms.
fn start_logging(level: LevelFilter) {
    let libraries = if level == Level::TRACE { LevelFilter::DEBUG } else { LevelFilter::OFF };
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
    let filter = Targets::new().with_target("drover", level).with_default(libraries);
    // It fails only if the process has a subscriber already, which then serves.
    let _ = tracing_subscriber::registry().with(filter).with(lines.with_target(level == Level::TRACE)).try_init();
}

/// Adds a metric to `registry` and hands it back. It panics on a bad or repeated name, which is a bug.
pub fn register<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("a metric has a valid name");
    registry.register(Box::new(metric.clone())).expect("a metric is registered once");
    metric
}

impl Service {
    /// Takes the port, without TLS. It is for a test that has its own runtime.
    pub fn bind(common: &Common, default_port: u16) -> Result<Self> {
        Self::listen(common, default_port, None)
    }

    fn listen(common: &Common, default_port: u16, tls: Option<Arc<Tls>>) -> Result<Self> {
        let wanted = common.listen.clone().unwrap_or_else(|| format!("127.0.0.1:{default_port}"));
        let failed = |error: io::Error| anyhow!("can't listen on {wanted}: {error}");
        let addresses: Vec<_> = wanted.to_socket_addrs().map_err(failed)?.collect();
        ensure!(
            common.allow_insecure || tls.is_some() || addresses.iter().all(|address| address.ip().is_loopback()),
            "{wanted} is not a loopback address, and anyone who can reach it could run anything on the cluster: \
             pass --tls-dir, or --allow-insecure if the network is trusted"
        );
        let listener = TcpListener::bind(&addresses[..]).map_err(failed)?;
        listener::prepare(&listener).map_err(failed)?;
        Ok(Self {
            registry: Registry::new(),
            shutdown: CancellationToken::new(),
            health: HealthReporter::new(),
            exempt: Routes::default(),
            listed: Vec::new(),
            unmetered: &[],
            address: listener.local_addr().map_err(failed)?,
            probe: None,
            listener,
            tls,
            max_requests: common.max_requests.get() as usize,
        })
    }

    /// For metrics that are too costly to keep up to date. `probe` puts them in the empty registry that it is given.
    pub fn on_scrape<F>(&mut self, probe: impl Fn(Registry) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.probe = Some(Box::new(move |registry: Registry| probe(registry).boxed()));
    }

    /// Serves `router` until shutdown, beside `/metrics`, health and reflection.
    pub async fn serve(self, router: Router) -> Result<()> {
        let shutdown = self.shutdown.clone();
        self.serve_until(router, shutdown.cancelled()).await
    }

    /// For a service that must go on answering while it winds down.
    pub async fn serve_until(self, router: Router, stop: impl Future<Output = ()>) -> Result<()> {
        let router = reflection::add(router, self.listed.clone());
        let guarded = layers::wrap(router, &self.registry, self.max_requests, self.unmetered);
        // These two stay outside the limits: they matter most when the service is overloaded.
        let health = HealthServer::new(HealthService::from_health_reporter(self.health.clone()));
        let reloading = self.tls.clone().map(|tls| tls.keep_fresh(&self.registry));
        let _reloading = reloading.map(|reloading| AbortOnDropHandle::new(tokio::spawn(reloading)));
        let scrape = get(render).with_state(Arc::new(Exposition::new(self.registry, self.probe)));
        let exempt = self.exempt.add_service(health).into_axum_router();
        let router = exempt.route("/metrics", scrape).fallback_service(guarded);
        let router = router.with_state(());

        tracing::info!("listening on {}{}", self.address, if self.tls.is_some() { ", with TLS" } else { "" });
        // Ready means that its data is open and its port is served. Waiting for other machines too would hang the start of
        // the first replica, and with it a boot. That is what health is for.
        if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
            tracing::warn!("can't tell the service manager that this service is ready: {error}");
        }
        let stop = async {
            stop.await;
            self.health.set_service_status("", ServingStatus::NotServing).await;
        };
        Ok(listener::serve(self.listener, self.tls, router, stop).await?)
    }
}

async fn render(State(exposition): State<Arc<Exposition>>) -> Result<impl IntoResponse, StatusCode> {
    let text = exposition.render().await;
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?))
}
