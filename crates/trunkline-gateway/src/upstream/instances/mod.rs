//! The instances of one server: one process, or one for each of its URLs. Their connections never
//! leave `upstream`, so nothing can be sent to a server but through [`Instances::send`].

mod backoff;
mod balance;
mod connector;
mod ejection;
mod errors;
mod failover;
mod health;
mod in_flight;
mod send;
mod sessions;
mod subscription;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use trunkline::model::{AppMeta, Capabilities};
use trunkline::{AskKind, Shares};

pub(super) use self::backoff::Backoff;
use self::balance::Balancer;
pub(super) use self::balance::{Chosen, Placement};
pub(crate) use self::connector::TRACED_AS;
pub(super) use self::failover::Retry;
use self::health::Health;
pub(super) use self::health::InstanceState;
pub(crate) use self::send::Outgoing;
pub(crate) use self::subscription::Subscription;
use super::{Events, Settings};
use crate::config::{ServerConfig, Transport};

pub(crate) struct Instances {
    pub(super) config: Arc<ServerConfig>,
    pub(super) settings: Arc<Settings>,
    /// Cancelled with the gateway's shutdown, or some time after [`Instances::retire`].
    pub(super) shutdown: CancellationToken,
    health: watch::Sender<Health>,
    /// Locked after `health`, never before.
    balancer: Mutex<Balancer>,
    /// For each instance: tells its supervisor that a request didn't get through.
    probe_requests: Vec<Notify>,
    first_ready: OnceLock<Instant>,
    /// Whether any instance has ever kept state in sessions.
    has_sessions: AtomicBool,
    calls_in_flight: Shares,
}

impl Instances {
    pub(super) fn new(
        config: &Arc<ServerConfig>,
        settings: &Arc<Settings>,
        events: &Events,
    ) -> Self {
        let count = match &config.transport {
            Transport::Http { urls, .. } => urls.len().max(1),
            _ => 1,
        };
        Self {
            config: config.clone(),
            settings: settings.clone(),
            shutdown: events.shutdown.child_token(),
            health: watch::Sender::new(Health::new(count)),
            balancer: Mutex::new(Balancer::new(count, settings.limits.legacy_sessions)),
            probe_requests: (0..count).map(|_| Notify::new()).collect(),
            first_ready: OnceLock::new(),
            has_sessions: AtomicBool::new(false),
            calls_in_flight: Shares::new(config.concurrent_calls),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.probe_requests.len()
    }

    /// What the server may ask. In a process that everyone shares, an ask could reach the wrong person.
    pub(crate) fn allowed_asks(&self) -> &[AskKind] {
        if self.config.shared { &[] } else { &self.config.asks }
    }

    /// The capabilities that the gateway declares for itself.
    pub(super) fn own_capabilities(&self) -> Capabilities {
        self.with_apps(Capabilities::answering(self.allowed_asks()))
    }

    /// Declares MCP Apps whoever the client is: a server may describe itself differently without
    /// them, and it has only one set of pins.
    fn with_apps(&self, capabilities: Capabilities) -> Capabilities {
        if self.config.apps { capabilities.with_apps(&[AppMeta::MIME_TYPE]) } else { capabilities }
    }

    /// What the log adds to the server's name to tell its instances apart.
    pub(super) fn label(&self, instance: usize) -> String {
        match self.count() {
            1 => String::new(),
            count => format!(" (URL {} of {count})", instance + 1),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.config.name
    }
}
