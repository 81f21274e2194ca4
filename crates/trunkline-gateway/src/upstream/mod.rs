//! One server behind the gateway: its connections, its lists and its changes.
//!
//! A supervisor for each instance keeps the connection up. Everything else reads the state that the
//! supervisors publish, so a server that is slow or gone holds up only those who ask for it.

mod claims;
mod inventory;
pub(crate) mod redaction;
mod shelf;
mod subscription;
mod supervisor;
mod target;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};
use trunkline::client::Connection;
use trunkline::endpoint::{Changes, Principal};
use trunkline::model::{Change, Discovery, List};
use trunkline::trace::Tracer;
use trunkline::{AskKind, Era, Error, Limits, Outcome, Result};

pub(crate) use self::inventory::{Entry, Inventory};
pub(crate) use self::shelf::Need;
use self::shelf::Shelf;
pub(crate) use self::subscription::Subscription;
pub use self::target::PARENT_VARIABLE;
use crate::State;
use crate::config::{Config, ServerConfig, Transport};
use crate::gateway::ServerState;
use crate::login;
use crate::trust::{Claim, Keeper};

/// How long a call waits for a server that has just stopped to come back.
const RESTART_PATIENCE: Duration = Duration::from_secs(5);

/// What all the servers of one gateway have in common.
pub(crate) struct Shared {
    pub(crate) state: State,
    pub(crate) limits: Limits,
    pub(crate) started: Instant,
    /// The list changes of every server.
    pub(crate) changes: Changes,
    /// Signals that a server's state or lists have changed.
    pub(crate) news: watch::Sender<()>,
    /// `None` where there are no pins.
    pub(crate) keeper: Option<Arc<Keeper>>,
    pub(crate) config_path: Option<PathBuf>,
    pub(crate) tracer: Option<Tracer>,
    runtime: Handle,
    stopping: watch::Sender<bool>,
}

impl Shared {
    pub(crate) fn new(
        config: &Config,
        state: State,
        keeper: Option<Arc<Keeper>>,
        tracer: Option<Tracer>,
    ) -> Self {
        Self {
            state,
            limits: config.limits,
            started: Instant::now(),
            changes: Changes::default(),
            news: watch::Sender::new(()),
            keeper,
            config_path: config.path.clone(),
            tracer,
            runtime: Handle::current(),
            stopping: watch::Sender::new(false),
        }
    }

    pub(crate) fn stop(&self) {
        self.stopping.send_replace(true);
    }

    fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub(crate) async fn stopped(&self) {
        let mut stopping = self.stopping.subscribe();
        let _never_closed = stopping.wait_for(|stopping| *stopping).await;
    }
}

pub(crate) struct Upstream {
    pub(crate) config: ServerConfig,
    pub(crate) shared: Arc<Shared>,
    /// The list changes of this server alone.
    pub(crate) changes: Changes,
    health: watch::Sender<Health>,
    /// For each instance: tells its supervisor that a request didn't get through.
    doubts: Vec<Notify>,
    shelves: [watch::Sender<Shelf>; List::ALL.len()],
    instructions: ArcSwapOption<Claim>,
    first_ready: OnceLock<Instant>,
}

struct Health {
    instances: Vec<Instance>,
    /// What the server last said of itself. It outlasts the connection, as the lists do.
    discovery: Option<Discovery>,
    offers: Option<[bool; List::ALL.len()]>,
}

#[derive(Clone)]
enum Instance {
    Starting,
    Ready(Connection),
    /// It has just stopped, and the first attempt to bring it back isn't over.
    Restarting(Error),
    Down(Error),
}

/// A connection, and the place in the configuration of the instance that it leads to.
pub(crate) struct Way {
    pub(crate) instance: usize,
    pub(crate) connection: Connection,
}

impl Upstream {
    pub(crate) fn start(
        config: &ServerConfig,
        shared: &Arc<Shared>,
        supervisors: &watch::Sender<()>,
    ) -> Arc<Self> {
        let count = match &config.transport {
            Transport::Http { urls, .. } => urls.len().max(1),
            _ => 1,
        };
        let health =
            Health { instances: vec![Instance::Starting; count], discovery: None, offers: None };
        let server = Arc::new(Self {
            config: config.clone(),
            shared: shared.clone(),
            changes: Changes::default(),
            health: watch::Sender::new(health),
            doubts: (0..count).map(|_| Notify::new()).collect(),
            shelves: Default::default(),
            instructions: ArcSwapOption::empty(),
            first_ready: OnceLock::new(),
        });
        for instance in 0..count {
            let (server, running) = (server.clone(), supervisors.subscribe());
            shared.runtime.spawn(async move {
                supervisor::supervise(&server, instance).await;
                drop(running);
            });
        }
        server
    }

    pub(crate) fn name(&self) -> &str {
        &self.config.name
    }

    /// What it may ask. In a process that everyone shares, an ask could reach the wrong person.
    pub(crate) fn asks(&self) -> &[AskKind] {
        if self.config.shared { &[] } else { &self.config.asks }
    }

    pub(crate) fn discovery(&self) -> Option<Discovery> {
        self.health.borrow().discovery.clone()
    }

    /// Whether it has this list, or `None` if it has never said.
    pub(crate) fn offers(&self, list: List) -> Option<bool> {
        Some(self.health.borrow().offers?[list as usize])
    }

    /// The error as the operator may see it.
    pub(crate) fn redact(&self, error: &Error) -> Error {
        redaction::redact(&self.config, error)
    }

    pub(crate) fn first_ready(&self) -> Option<Instant> {
        self.first_ready.get().copied()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.health.borrow().is_ready()
    }

    /// Whether a call that asks something may be waiting in this process.
    pub(crate) fn parks_calls(&self) -> bool {
        self.health.borrow().ways().iter().any(|way| way.connection.era() == Era::Legacy)
    }

    pub(crate) fn is_starting(&self) -> bool {
        self.health.borrow().is_starting()
    }

    pub(crate) fn state(&self) -> ServerState {
        let rank = |instance: &&Instance| match instance {
            Instance::Ready(_) => 0,
            Instance::Starting => 1,
            Instance::Restarting(_) | Instance::Down(_) => 2,
        };
        let best = self.health.borrow().instances.iter().min_by_key(rank).cloned();
        match best {
            Some(Instance::Ready(connection)) => {
                let tools = self.inventory(List::Tools, &Principal::local());
                ServerState::Ready {
                    era: connection.era(),
                    version: connection.version().to_owned(),
                    tools: tools.map_or(0, |it| {
                        let usable = it.entries.iter().filter(|tool| tool.schema.is_ok());
                        usable.filter(|tool| !self.withholds_entry(tool)).count()
                    }),
                }
            }
            Some(Instance::Restarting(error) | Instance::Down(error)) => ServerState::Down(error),
            Some(Instance::Starting) | None => ServerState::Starting,
        }
    }

    /// Waits while the server is starting, and briefly while it is restarting.
    pub(crate) async fn settled(&self) {
        if self.is_ready() {
            return;
        }
        let mut health = self.health.subscribe();
        let _never_closed = health.wait_for(|it| !it.is_starting()).await.map(drop);
        let restarted = health.wait_for(|it| it.is_ready() || !it.is_restarting());
        let _still_down = timeout(RESTART_PATIENCE, restarted).await.map(drop);
    }

    /// Makes a request of the first instance that takes it, `preferred` before the others. The next
    /// is tried only if nothing was sent.
    pub(crate) async fn reach<T, F: Future<Output = Result<T>>>(
        &self,
        preferred: usize,
        mut attempt: impl FnMut(Way) -> F,
    ) -> Result<T> {
        let mut ways = self.health.borrow().ways();
        ways.sort_by_key(|way| way.instance != preferred);
        let mut ways = ways.into_iter().peekable();
        while let Some(way) = ways.next() {
            let (instance, is_last) = (way.instance, ways.peek().is_none());
            let error = match attempt(way).await {
                Err(error) if error.code().is_none() => error,
                answer => return answer,
            };
            if matches!(error.outcome(), Outcome::Transport | Outcome::Http | Outcome::Auth) {
                self.doubt(instance);
            }
            if is_last || error.outcome() != Outcome::Transport {
                return Err(self.for_callers(&error));
            }
        }
        Err(self.down())
    }

    /// All that a caller is told of a server that isn't connected.
    pub(crate) fn down(&self) -> Error {
        if let Some(advice) = self.login_advice() {
            return Error::new(Outcome::Auth, advice);
        }
        let message = format!(
            "Server {:?} is down, so nothing was sent to it. The gateway's log says why. \
             Try again later.",
            self.name()
        );
        Error::new(Outcome::Transport, message)
    }

    /// What to tell a caller, if the server is down only for want of a login.
    pub(crate) fn login_advice(&self) -> Option<String> {
        let (name, command) = (self.name(), login::command(self.name(), &[]));
        let asks_for_it = |instance: &Instance| {
            matches!(instance, Instance::Down(error) | Instance::Restarting(error)
                if self.wants_login(error))
        };
        self.health.borrow().instances.iter().all(asks_for_it).then(|| {
            format!("Server {name:?} needs a login. Whoever runs the gateway must run `{command}`.")
        })
    }

    fn wants_login(&self, error: &Error) -> bool {
        let command = login::command(self.name(), &[]);
        error.outcome() == Outcome::Auth && error.message().contains(&command)
    }

    /// A failure of the connection, without the command, exit status or address behind it.
    fn for_callers(&self, error: &Error) -> Error {
        let name = self.name();
        let is_revealing = error.details().any(|(label, _)| matches!(label, "command" | "url"));
        if error.code().is_some() {
            return error.clone();
        } else if !is_revealing {
            return Error::new(error.outcome(), error.message());
        }
        // The supervisor reports the loss of its own connection, but not that of a principal's.
        let error = self.redact(error);
        tracing::info!("{error:#}");
        let what = match error.outcome() {
            Outcome::Transport => return self.down(),
            Outcome::OutcomeUnknown => "was lost before it answered",
            // It names the scopes that the login lacks.
            _ if self.wants_login(&error) => return Error::new(Outcome::Auth, error.message()),
            Outcome::Auth => "refused the gateway's credential",
            _ => "gave no usable answer",
        };
        Error::new(error.outcome(), format!("Server {name:?} {what}. The gateway's log says why."))
    }

    fn doubt(&self, instance: usize) {
        self.doubts.get(instance).into_iter().for_each(Notify::notify_one);
    }

    fn publish(&self, index: usize, instance: Instance) {
        self.health.send_modify(|health| {
            if let Instance::Ready(connection) = &instance {
                self.first_ready.get_or_init(Instant::now);
                health.discovery = Some(connection.discovery().clone());
                health.offers = Some(List::ALL.map(|list| connection.discovery().offers(list)));
            }
            if let Some(place) = health.instances.get_mut(index) {
                *place = instance;
            }
        });
        self.shared.news.send_replace(());
    }

    pub(crate) fn announce(&self, change: Change) {
        self.changes.announce(change.clone());
        self.shared.changes.announce(change);
    }
}

impl Health {
    fn is_ready(&self) -> bool {
        self.instances.iter().any(|instance| matches!(instance, Instance::Ready(_)))
    }

    fn is_starting(&self) -> bool {
        !self.is_ready() && self.instances.iter().any(|it| matches!(it, Instance::Starting))
    }

    fn is_restarting(&self) -> bool {
        self.instances.iter().any(|instance| matches!(instance, Instance::Restarting(_)))
    }

    fn ways(&self) -> Vec<Way> {
        let way = |(instance, state): (usize, &Instance)| match state {
            Instance::Ready(connection) => Some(Way { instance, connection: connection.clone() }),
            _ => None,
        };
        self.instances.iter().enumerate().filter_map(way).collect()
    }
}
