//! The running gateway: its servers, their state, and the endpoints that offer them.

mod generation;
mod reload;

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::ArcSwap;
use tokio::sync::{Mutex, watch};
use trunkline::endpoint::{Endpoint, Principal};
use trunkline::model::List;
use trunkline::trace::Tracer;
use trunkline::wire::{Raw, Request, method};
use trunkline::{Era, Error, Frontend, Outcome, Result};

pub(crate) use self::generation::Servers;
use self::generation::{Current, Generation, Latest};
pub use self::reload::Reloaded;
use crate::audit::Audit;
use crate::config::Config;
use crate::fleet::Parked;
use crate::guard::{Guard, Rules};
use crate::store::Approval;
use crate::telemetry::Telemetry;
use crate::trust::{Keeper, Pins};
use crate::upstream::{Shared, Upstream};
use crate::{State, warnings};

/// The servers of one configuration, connected and kept connected. Clones share them.
///
/// The servers stop at [`Gateway::shutdown`], or when the last clone and endpoint are dropped.
#[derive(Clone)]
pub struct Gateway(Arc<Inner>);

struct Inner {
    current: Arc<Current>,
    shared: Arc<Shared>,
    stop: Arc<Stop>,
    audit: Audit,
    parked: Arc<Parked>,
    telemetry: Arc<Telemetry>,
    /// Each supervisor holds a receiver until its server is gone.
    supervisors: watch::Sender<()>,
    reloading: Mutex<()>,
}

/// One server, as the operator sees it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its name in the configuration.
    pub name: String,
    /// Whether it can be called.
    pub state: ServerState,
    /// How many of its tools, prompts and the like its pins keep from clients.
    pub withheld: usize,
    /// How many have changed, and are served as they were pinned.
    pub kept: usize,
    /// When it last failed, and how, even if it has come back since. See [`ServerState::Down`].
    pub last_failure: Option<(SystemTime, Error)>,
}

/// Whether a server can be called.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum ServerState {
    /// It has neither answered nor failed yet.
    Starting,
    /// It is connected.
    #[non_exhaustive]
    Ready {
        /// Which era it speaks.
        era: Era,
        /// The revision in use, such as `2025-11-25`.
        version: String,
        /// How many of its tools are offered.
        tools: usize,
    },
    /// It failed, and is tried again unless its entry is unusable. The error is for the operator
    /// alone: `{:#}` has the command and the last lines of its stderr.
    Down(Error),
}

impl Gateway {
    /// What a trace calls the gateway.
    pub(crate) const TRACED_AS: &str = "gateway";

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
        let rules = Arc::new(Rules::open(&config, state).await?);
        let pins = Pins::open(&config, state.dir())?;
        let keeper = pins.map(|pins| Keeper::new(pins, rules.audit.clone(), state));
        let shared = Arc::new(Shared::new(&config, state.clone(), keeper.clone(), tracer));
        if let Some(policy) = rules.policy_summary() {
            rules.audit.event("policy_loaded", policy).await;
        }
        let (supervisors, stop) = (watch::Sender::new(()), Stop::new(&shared));
        let start = |server| Upstream::start(server, &shared, &supervisors);
        let servers: Servers = config.servers.iter().map(start).collect();
        let generation =
            ArcSwap::from_pointee(Generation::new(config, &servers, &rules, &stop, None));
        let current = Arc::new(Current { generation, servers: watch::Sender::new(servers) });
        rules.follow_edits(shared.clone(), current.servers.subscribe());
        if let Some(keeper) = keeper {
            keeper.start(shared.clone(), current.servers.subscribe(), supervisors.subscribe());
        }
        Ok(Self(Arc::new(Inner {
            current,
            shared,
            stop,
            audit: rules.audit.clone(),
            parked: rules.parked.clone(),
            telemetry: rules.telemetry.clone(),
            supervisors,
            reloading: Mutex::default(),
        })))
    }

    /// The state directory that it was started with.
    pub fn state(&self) -> &State {
        &self.0.shared.state
    }

    /// Its chain in the audit log.
    pub fn audit(&self) -> &Audit {
        &self.0.audit
    }

    /// The configuration in force.
    pub fn config(&self) -> Arc<Config> {
        self.0.current.generation.load().config.clone()
    }

    /// One server under its own names, or with `None` all of them in one catalog. Either is guarded.
    pub fn endpoint(&self, server: Option<&str>) -> Result<Arc<dyn Endpoint>> {
        if let Some(name) = server.filter(|name| !self.has_server(name)) {
            return Err(self.no_such_server(name));
        }
        Ok(Arc::new(Latest { current: self.0.current.clone(), server: server.map(Into::into) }))
    }

    /// [`Gateway::endpoint`], ready to serve to clients of every revision.
    pub fn frontend(&self, server: Option<&str>) -> Result<Frontend> {
        let frontend = Frontend::new(self.endpoint(server)?, self.state().sealer().clone());
        let frontend = frontend.proxy().limits(self.config().limits);
        Ok(self
            .0
            .shared
            .tracer
            .iter()
            .fold(frontend, |it, tracer| it.trace(tracer, Self::TRACED_AS)))
    }

    /// The name of the server that the merged catalog would send `request` to.
    #[doc(hidden)]
    pub async fn server_for(&self, request: Request, principal: &Principal) -> Option<String> {
        let generation = self.generation();
        let Guard { catalog, rules } = &*generation.merged;
        let route = catalog.resolve(request, &rules.viewer(principal)).await.ok()?;
        Some(route.server().name().to_owned())
    }

    /// A request's arguments without their secrets, as the audit log has them. `None` where it
    /// keeps only a digest, or the tool's schema, which may name secrets, isn't known just now.
    #[doc(hidden)]
    pub fn as_audited(&self, request: &Approval) -> Option<Raw> {
        let (generation, mut entry) = (self.generation(), None);
        if request.method == method::CALL_TOOL {
            let catalog = &generation.alone.get(&request.server)?.catalog;
            let tools = catalog.table(List::Tools, &Principal::local());
            entry = Some(tools.get(&request.name)?.entry.clone());
        }
        self.audit().redacted(request.arguments.as_ref()?, entry.as_ref().map(|it| &it.secrets))
    }

    /// Every server's state, in the order of the configuration.
    pub fn servers(&self) -> Vec<ServerStatus> {
        let status = |server: &Arc<Upstream>| {
            let claims = server.every_claim();
            let verdicts = claims.iter().filter_map(|claim| server.verdict(claim));
            ServerStatus {
                name: server.name().into(),
                state: server.state(),
                withheld: verdicts.clone().filter(|verdict| verdict.is_withheld).count(),
                kept: verdicts.filter(|verdict| verdict.is_kept).count(),
                last_failure: server.last_failure(),
            }
        };
        self.upstreams().iter().map(status).collect()
    }

    /// Whether every server has connected or failed at least once.
    pub fn is_settled(&self) -> bool {
        !self.upstreams().iter().any(|server| server.is_starting())
    }

    /// Completes when [`Gateway::is_settled`] holds.
    pub async fn settled(&self) {
        let mut news = self.0.shared.news.subscribe();
        let _never_closed = news.wait_for(|()| self.is_settled()).await;
    }

    /// Completes when a server's state or its lists change. It counts from this call, not from the
    /// first poll: make the call before reading [`Gateway::servers`], and no change is missed.
    pub fn next_change(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut news = self.0.shared.news.subscribe();
        async move {
            if news.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// What the operator should know about the tools as they are listed now, one line each: names
    /// and counts past what clients take, filters that match nothing, and what was left out.
    pub fn warnings(&self) -> Vec<String> {
        warnings::about(&self.generation().merged.catalog)
    }

    /// The rules of the policy that don't fit what the servers list, one line each. They are also
    /// logged, at the start and after each edit.
    pub fn policy_faults(&self) -> Vec<String> {
        self.generation().merged.rules.policy_faults()
    }

    /// Ends subscriptions and connections, and waits until every child process is gone.
    pub async fn shutdown(&self) {
        self.0.shared.stop();
        self.0.supervisors.closed().await;
        tokio::join!(self.audit().close(), self.telemetry().flush());
    }

    pub(crate) fn upstreams(&self) -> Servers {
        self.0.current.servers.borrow().clone()
    }

    pub(crate) fn has_server(&self, name: &str) -> bool {
        self.0.current.generation.load().alone.contains_key(name)
    }

    /// From now on, a call that waits for approval links to the console at `url`.
    pub(crate) fn link_console(&self, url: String) {
        self.generation().merged.rules.console.get_or_init(|| url);
    }

    pub(crate) fn parked(&self) -> &Parked {
        &self.0.parked
    }

    pub(crate) fn telemetry(&self) -> &Arc<Telemetry> {
        &self.0.telemetry
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    pub(crate) fn keeper(&self) -> Option<&Arc<Keeper>> {
        self.0.shared.keeper.as_ref()
    }

    /// Whether the server exists, and the policy could let this principal use something of it.
    pub(crate) fn may_use(&self, principal: &Principal, server: &str) -> bool {
        let generation = self.0.current.generation.load();
        let guard = generation.alone.get(server);
        guard.is_some_and(|it| it.catalog.require_visible(&it.rules.viewer(principal)).is_ok())
    }

    fn generation(&self) -> Arc<Generation> {
        self.0.current.generation.load_full()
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

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("servers", &self.servers()).finish_non_exhaustive()
    }
}

/// Stops the servers when nothing is left that could call them.
pub(crate) struct Stop(pub(crate) Arc<Shared>);

impl Stop {
    fn new(shared: &Arc<Shared>) -> Arc<Self> {
        Arc::new(Self(shared.clone()))
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        self.0.stop();
    }
}
