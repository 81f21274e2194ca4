//! `trunkline serve`: the gateway, until a signal comes or its client's input ends.

mod client_setup;
mod overview;

use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use trunkline_config::{Config, ServerConfig, Transport};
use trunkline_console::Console;
use trunkline_gateway::{Gateway, MetricsPage, Reloaded};

use self::client_setup::ClientSetup;
use super::console;
use crate::failure::Failure;
use crate::settings::{self, State};
use crate::signals::{Hangups, Signals};
use crate::{arguments, session, terminal, trace};

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(clap::Args)]
#[command(after_help = "Examples:
  trunkline serve
  trunkline serve --config ~/.cursor/mcp.json --listen 127.0.0.1:9000
  trunkline serve --stdio --config trunkline.toml --server files")]
pub(crate) struct Serve {
    /// trunkline.toml, or a client's own file [default: $TRUNKLINE_CONFIG, ./trunkline.toml, the one from `init`, or the samples]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve HTTP on this address; port 0 picks a free one [default: the file's, else 127.0.0.1:8750]
    #[arg(long, value_name = "ADDR", value_parser = arguments::address)]
    listen: Option<SocketAddr>,
    /// Serve one client on standard input and output
    #[arg(long, conflicts_with = "listen")]
    stdio: bool,
    /// Serve this server alone, under its own names
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Add a recording of the clients' and the servers' messages to this file
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    log: terminal::log::Options,
}

impl Serve {
    /// The `serve` command that `tap --config` runs.
    pub(super) fn tapped(
        trace: PathBuf,
        listen: Option<SocketAddr>,
        server: Option<String>,
    ) -> Self {
        let (stdio, log) = (listen.is_none(), Default::default());
        Self { config: None, listen, stdio, server, trace: Some(trace), log }
    }

    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        self.log.start()?;
        let file = settings::find(self.config.as_deref(), state)?;
        self.serve(self.configuration(file.as_deref(), state)?, state).await
    }

    pub(super) async fn serve(&self, mut config: Config, state: &State) -> Result<(), Failure> {
        if self.stdio {
            config.for_stdio();
        }
        let tracer = self.trace.as_deref().map(|path| trace::open(path, self.stdio)).transpose()?;
        let setup = ClientSetup::new(&config, self.server.as_deref(), state)?;
        let mut signals = Signals::catch()?;
        let file = config.path.clone().filter(|_| !self.stdio);
        let hangups = if file.is_some() { signals.reload_on_hangup()? } else { Hangups::default() };
        let gateway = settings::start_gateway(config, &state.directory()?, tracer).await?;
        let served = if self.stdio {
            self.on_stdio(&gateway, &setup, &mut signals).await
        } else {
            tokio::select! {
                served = self.on_http(&gateway, &setup, &mut signals) => served,
                never = reload_on_hangup(hangups, &gateway, || self.configuration(file.as_deref(), state)) => match never {},
            }
        };
        // After another signal the servers are killed instead, as the runtime ends.
        signals.interrupting(gateway.shutdown()).await;
        served
    }

    fn configuration(&self, file: Option<&Path>, state: &State) -> Result<Config, Failure> {
        let mut config = match file {
            Some(path) => settings::load(path, state)?,
            None => samples(state)?,
        };
        if let Some(name) = &self.server {
            config.keep_only(name).map_err(Failure::setup)?;
        }
        self.listen.into_iter().for_each(|address| config.set_listen(address));
        Ok(config)
    }

    async fn on_stdio(
        &self,
        gateway: &Gateway,
        setup: &ClientSetup,
        signals: &mut Signals,
    ) -> Result<(), Failure> {
        let frontend = gateway.frontend(self.server.as_deref()).map_err(Failure::setup)?;
        terminal::note(&format!("Serving {} on standard input and output", source(gateway)));
        // Each client launches its own gateway, and only one of them can have the port.
        let metrics = gateway.serve_metrics().await.inspect_err(|it| tracing::warn!("{it}"));
        let metrics = metrics.unwrap_or_default();
        note_metrics(metrics.as_ref().map(MetricsPage::address));
        // Only a person at a terminal needs the setup instructions.
        let instructions = io::stderr().is_terminal().then(|| setup.instructions(None));
        tokio::select! {
            served = frontend.serve_stdio() => Ok(served?),
            _ = signals.next() => Ok(()),
            never = overview::follow(gateway, instructions) => match never {},
        }
    }

    async fn on_http(
        &self,
        gateway: &Gateway,
        setup: &ClientSetup,
        signals: &mut Signals,
    ) -> Result<(), Failure> {
        let bound = gateway.bind().await.map_err(Failure::setup)?;
        let address = bound.address();
        let scheme = if gateway.config().tls.is_some() { "https" } else { "http" };
        terminal::note(&format!("Listening on {scheme}://{address}/mcp, with {}", source(gateway)));
        note_metrics(bound.metrics_address());
        bound.mount(Console::new(gateway, bound.identity(), self.trace.clone()));
        let url = console::url(&gateway.config(), gateway.state(), bound.identity());
        let (url, hint) = (url.map_err(Failure::setup)?, console::hint(&gateway.config()));
        terminal::note(&format!("The console is at {url}{hint}"));
        let instructions = setup.instructions(Some(&self.url(&bound.base_url())));
        tokio::select! {
            served = signals.serving(|stop| bound.serve(stop)) => Ok(served?),
            never = overview::follow(gateway, Some(instructions)) => match never {},
        }
    }

    /// Where clients should connect.
    fn url(&self, base: &str) -> String {
        match &self.server {
            Some(name) => format!("{base}/mcp/{}", utf8_percent_encode(name, PATH_SEGMENT)),
            None => format!("{base}/mcp"),
        }
    }
}

async fn reload_on_hangup(
    mut hangups: Hangups,
    gateway: &Gateway,
    read: impl Fn() -> Result<Config, Failure>,
) -> Infallible {
    loop {
        hangups.next().await;
        let reloading = async { gateway.reload(read()?).await.map_err(Failure::setup) };
        match reloading.await {
            Ok(Reloaded { added, changed, removed, .. }) => {
                session::log_config_warnings(gateway);
                tracing::info!(
                    "reloaded the configuration: added {added:?}, changed {changed:?}, removed {removed:?}"
                );
            }
            Err(failure) => {
                let reason = failure.explained().0.unwrap_or_default();
                tracing::error!("the last good configuration stays in force: {reason}");
            }
        }
    }
}

fn note_metrics(address: Option<SocketAddr>) {
    if let Some(address) = address {
        terminal::note(&format!("Metrics are at http://{address}/metrics"));
    }
}

fn source(gateway: &Gateway) -> String {
    match &gateway.config().path {
        Some(path) => format!("the servers of {}", path.display()),
        None => "the samples (--config FILE serves your own)".to_owned(),
    }
}

/// The samples, each a child process like any other server.
fn samples(state: &State) -> io::Result<Config> {
    let program = std::env::current_exe()?.to_string_lossy().into_owned();
    let directory = state.directory()?.to_string_lossy().into_owned();
    let mut config = Config::default();
    for name in ["demo", "desk", "workshops"] {
        let args = ["sample", name, "--state", &directory].map(String::from).into();
        config.servers.push(ServerConfig::new(name, Transport::stdio(&program, args)));
    }
    Ok(config)
}
