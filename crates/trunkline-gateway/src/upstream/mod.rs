//! One server behind the gateway: its connections, its lists and its changes.
//!
//! A supervisor for each instance keeps the connection up. Everything else reads the state that the
//! supervisors publish, so a server that is slow or gone holds up only those who ask for it.

mod balance;
mod claims;
mod copies;
mod ejection;
mod every_claim;
mod failure;
mod health;
mod inventory;
mod reach;
mod redaction;
mod remembered;
mod send;
mod sessions;
mod shared;
mod shelf;
mod subscription;
mod supervisor;
mod target;
mod traffic;

use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use trunkline::AskKind;
use trunkline::endpoint::Changes;
use trunkline::model::{AppMeta, Capabilities, Change, List};

use self::balance::{Aim, Balancer, Way};
use self::copies::Shelf;
use self::health::{Health, Instance, RESTART_PATIENCE};
pub(crate) use self::inventory::{Entry, Inventory, input_schema};
use self::reach::Repeat;
use self::remembered::Remembered;
pub(crate) use self::send::Outgoing;
pub(crate) use self::sessions::SessionChange;
pub(crate) use self::shared::Shared;
pub(crate) use self::shelf::Need;
pub(crate) use self::subscription::Subscription;
pub use self::target::PARENT_VARIABLE;
use crate::config::{ServerConfig, Transport};
use crate::trust::{Claim, LastRun};

pub(crate) struct Upstream {
    pub(crate) config: ServerConfig,
    pub(crate) shared: Arc<Shared>,
    /// The list changes of this server alone.
    pub(crate) changes: Changes,
    health: watch::Sender<Health>,
    /// Locked after `health`, never before.
    balancer: Mutex<Balancer>,
    /// For each instance: tells its supervisor that a request didn't get through.
    doubts: Vec<Notify>,
    shelves: [watch::Sender<Shelf>; List::ALL.len()],
    instructions: ArcSwapOption<Claim>,
    /// The first of each list since the server last came up.
    first_lists: Mutex<[Option<Arc<Inventory>>; List::ALL.len()]>,
    pub(crate) last_run: Mutex<Option<LastRun>>,
    remembered: ArcSwapOption<Remembered>,
    started: Instant,
    /// When it first connected or failed.
    start_ended: OnceLock<Instant>,
    first_ready: OnceLock<Instant>,
    /// Whether an instance has been a legacy server.
    has_sessions: AtomicBool,
    calls: AtomicUsize,
    retirement: Notify,
    stopping: watch::Sender<bool>,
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
        let server = Arc::new(Self {
            config: config.clone(),
            shared: shared.clone(),
            changes: Changes::default(),
            health: watch::Sender::new(Health::new(count)),
            balancer: Mutex::new(Balancer::new(count, shared.limits.legacy_sessions)),
            doubts: (0..count).map(|_| Notify::new()).collect(),
            shelves: Default::default(),
            instructions: ArcSwapOption::empty(),
            first_lists: Mutex::default(),
            last_run: Mutex::default(),
            remembered: ArcSwapOption::empty(),
            started: Instant::now(),
            start_ended: OnceLock::new(),
            first_ready: OnceLock::new(),
            has_sessions: AtomicBool::new(false),
            calls: AtomicUsize::new(0),
            retirement: Notify::new(),
            stopping: watch::Sender::new(false),
        });
        server.recall_last_run();
        shared.runtime.spawn(server.clone().stop_in_time());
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

    /// With MCP Apps declared, whoever the client is: a server may describe itself differently
    /// without, and it has one set of pins.
    fn with_apps(&self, capabilities: Capabilities) -> Capabilities {
        if self.config.apps { capabilities.with_apps(&[AppMeta::MIME_TYPE]) } else { capabilities }
    }

    pub(crate) fn is_at_an_address(&self) -> bool {
        self.config.is_at_an_address()
    }

    /// What the log adds to the server's name for one of its instances.
    fn which(&self, instance: usize) -> String {
        match self.doubts.len() {
            1 => String::new(),
            count => format!(" (URL {} of {count})", instance + 1),
        }
    }

    pub(crate) fn announce(&self, change: Change) {
        self.changes.announce(change.clone());
        self.shared.changes.announce(change);
    }
}
