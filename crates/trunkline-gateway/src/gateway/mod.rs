//! [`Gateway`]: puts the layers below together, and offers each view as an endpoint.

mod endpoint;
mod generation;
mod reload;

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::{Mutex, watch};
use trunkline::endpoint::{Endpoint, Principal};
use trunkline::trace::Tracer;
use trunkline::{Error, Frontend, Outcome, Result};

use self::endpoint::ViewEndpoint;
use self::generation::Generation;
pub use self::reload::Reloaded;
use crate::audit::Audit;
use crate::config::Config;
use crate::guard::{Guard, GuardedCatalog, Parked, Rounds};
use crate::state::State;
use crate::telemetry::Telemetry;
use crate::upstream::{Launcher, Servers, TRACED_AS};

/// The servers of one configuration, connected and kept connected. Clones share them.
///
/// The servers stop at [`Gateway::shutdown`], or when the last clone and endpoint are dropped.
#[derive(Clone)]
pub struct Gateway(Arc<Inner>);

struct Inner {
    generation: ArcSwap<Generation>,
    /// Sent after `generation` has changed.
    servers: watch::Sender<Servers>,
    state: State,
    launcher: Arc<Launcher>,
    audit: Audit,
    rounds: Arc<Rounds>,
    telemetry: Arc<Telemetry>,
    reloading: Mutex<()>,
}

impl Gateway {
    /// Starts every server at once, and returns without waiting for any. It fails, with nothing
    /// started, if the policy, the lock file or the audit log can't be opened.
    ///
    /// The connections live on the runtime that calls this.
    pub async fn start(config: Config, state: &State) -> Result<Self> {
        Self::start_traced(config, state, None).await
    }

    /// [`Gateway::start`], with both hops recorded if there is a tracer: the clients of its
    /// frontends, and its servers.
    pub async fn start_traced(
        mut config: Config,
        state: &State,
        tracer: Option<Tracer>,
    ) -> Result<Self> {
        config.mark_shared_urls();
        let guard = Arc::new(Guard::open(&config, state).await?);
        let launcher = Arc::new(Launcher::new(&config, state.dir(), &guard.audit, tracer)?);
        if let Some(policy) = guard.policy.summary() {
            guard.audit.event("policy_loaded", policy).await;
        }
        let servers: Servers = config.servers.iter().map(|it| launcher.start(it)).collect();
        let generation = Generation::new(config, &servers, guard.clone(), &launcher, None);
        let servers = watch::Sender::new(servers);
        guard.policy.follow_edits(&launcher, servers.subscribe(), guard.audit.clone());
        launcher.monitor_pins(servers.subscribe());
        Ok(Self(Arc::new(Inner {
            generation: ArcSwap::from_pointee(generation),
            servers,
            state: state.clone(),
            launcher,
            audit: guard.audit.clone(),
            rounds: guard.rounds.clone(),
            telemetry: guard.telemetry.clone(),
            reloading: Mutex::default(),
        })))
    }

    /// The state directory that it was started with.
    pub fn state(&self) -> &State {
        &self.0.state
    }

    /// Its chain in the audit log.
    pub fn audit(&self) -> &Audit {
        &self.0.audit
    }

    /// The configuration in force.
    pub fn config(&self) -> Arc<Config> {
        self.0.generation.load().config.clone()
    }

    /// One server under its own names, or with `None` all of them in one catalog. Either is guarded.
    pub fn endpoint(&self, server: Option<&str>) -> Result<Arc<dyn Endpoint>> {
        if let Some(name) = server.filter(|name| !self.has_server(name)) {
            return Err(self.no_such_server(name));
        }
        Ok(Arc::new(ViewEndpoint { gateway: self.clone(), view: server.map(Into::into) }))
    }

    /// [`Gateway::endpoint`], ready to serve to clients of every revision.
    pub fn frontend(&self, server: Option<&str>) -> Result<Frontend> {
        let frontend = Frontend::new(self.endpoint(server)?, self.state().sealer().clone());
        let frontend = frontend.proxy().limits(self.config().limits);
        let tracer = self.launcher().settings.tracer.iter();
        Ok(tracer.fold(frontend, |it, tracer| it.trace(tracer, TRACED_AS)))
    }

    /// Whether every server has connected or failed at least once.
    pub fn is_settled(&self) -> bool {
        !self.upstreams().iter().any(|server| server.instances.is_starting())
    }

    /// Completes when [`Gateway::is_settled`] holds.
    pub async fn settled(&self) {
        let mut status = self.launcher().events.status.subscribe();
        let _never_closed = status.wait_for(|()| self.is_settled()).await;
    }

    /// Completes when a server's state or its lists change. It counts from this call, not from the
    /// first poll: make the call before reading [`Gateway::servers`], and no change is missed.
    pub fn next_change(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut status = self.launcher().events.status.subscribe();
        async move {
            if status.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Ends subscriptions and connections, and waits until every child process is gone.
    pub async fn shutdown(&self) {
        self.launcher().shutdown().await;
        tokio::join!(self.audit().close(), self.telemetry().flush());
    }

    pub(crate) fn upstreams(&self) -> Servers {
        self.0.servers.borrow().clone()
    }

    pub(crate) fn has_server(&self, name: &str) -> bool {
        self.view(Some(name)).is_some()
    }

    /// From now on, a call that waits for approval links to the console at `url`.
    pub(crate) fn link_console(&self, url: String) {
        self.guard().consent.console_url.get_or_init(|| url);
    }

    pub(crate) fn parked(&self) -> &Parked {
        &self.0.rounds.parked
    }

    pub(crate) fn telemetry(&self) -> &Arc<Telemetry> {
        &self.0.telemetry
    }

    pub(crate) fn launcher(&self) -> &Launcher {
        &self.0.launcher
    }

    pub(crate) fn guard(&self) -> Arc<Guard> {
        self.0.generation.load().guard.clone()
    }

    /// One server's view, or with `None` that of all servers.
    pub(crate) fn view(&self, name: Option<&str>) -> Option<Arc<GuardedCatalog>> {
        self.0.generation.load().views.get(&name.map(String::from)).cloned()
    }

    /// Whether the server exists, and the policy could let this principal use something of it.
    pub(crate) fn may_use(&self, principal: &Principal, server: &str) -> bool {
        let Some(view) = self.view(Some(server)) else { return false };
        view.catalog.require_visible(&view.guard.policy.viewer(principal)).is_ok()
    }

    fn no_such_server(&self, name: &str) -> Error {
        let config = self.config();
        let help = match config.skipped.iter().find(|skipped| skipped.name == name) {
            Some(skipped) => format!("it is skipped: {}", skipped.reason),
            None => {
                let names: Vec<_> = config.servers.iter().map(|server| &server.name).collect();
                format!("the servers are {names:?}")
            }
        };
        Error::new(Outcome::UnknownTool, format!("there is no server named {name:?}"))
            .with_detail("help", help)
    }
}
