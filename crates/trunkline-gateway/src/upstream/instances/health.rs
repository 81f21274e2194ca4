//! Which instances of a server are up, as their supervisors last said.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use trunkline::client::Connection;
use trunkline::model::{Discovery, List};
use trunkline::time::{timeout, timeout_at};
use trunkline::{Error, Result};

use super::Instances;

/// How long a call waits for a server that has just stopped to come back.
const RESTART_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Health {
    pub(super) instances: Vec<InstanceState>,
    /// When the last healthy instance was lost, while there is none.
    outage_since: Option<Instant>,
    last_failure: Option<(SystemTime, Error)>,
    /// The server's last discovery result. It outlasts the connection, as the lists do.
    discovery: Option<Discovery>,
    offers: Option<[bool; List::ALL.len()]>,
}

#[derive(Clone)]
pub(crate) enum InstanceState {
    Starting,
    Ready(Connection),
    /// Connected, but out of the rotation until a probe passes that began after this instant.
    Ejected(Connection, Instant),
    /// It has just stopped, and the first attempt to bring it back isn't over.
    Restarting(Error),
    Down(Error),
}

impl Instances {
    pub(crate) fn discovery(&self) -> Option<Discovery> {
        self.health.borrow().discovery.clone()
    }

    /// Whether it has this list, or `None` if it has never said.
    pub(crate) fn offers(&self, list: List) -> Option<bool> {
        Some(self.health.borrow().offers?[list as usize])
    }

    pub(crate) fn first_ready(&self) -> Option<Instant> {
        self.first_ready.get().copied()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.health.borrow().is_ready()
    }

    pub(crate) fn is_starting(&self) -> bool {
        self.health.borrow().is_starting()
    }

    /// Whether a call would be refused at once. It waits for one that is starting or restarting.
    pub(crate) fn is_down(&self) -> bool {
        self.health.borrow().instances.iter().all(|it| matches!(it, InstanceState::Down(_)))
    }

    /// The state of the instance that is closest to being callable.
    pub(in crate::upstream) fn best_state(&self) -> InstanceState {
        let rank = |instance: &&InstanceState| match instance {
            InstanceState::Ready(_) | InstanceState::Ejected(..) => 0,
            InstanceState::Starting => 1,
            InstanceState::Restarting(_) | InstanceState::Down(_) => 2,
        };
        let best = self.health.borrow().instances.iter().min_by_key(rank).cloned();
        best.unwrap_or(InstanceState::Starting)
    }

    pub(in crate::upstream) fn connections(&self) -> Vec<Connection> {
        self.health.borrow().connections().cloned().collect()
    }

    /// Fails unless an instance is connected, or soon is.
    pub(in crate::upstream) async fn require_ready_soon(&self) -> Result<()> {
        let mut health = self.health.subscribe();
        let ready = timeout(RESTART_TIMEOUT, health.wait_for(Health::is_ready)).await;
        ready.map(drop).map_err(|_| self.down_error())
    }

    pub(crate) fn last_failure(&self) -> Option<(SystemTime, Error)> {
        self.health.borrow().last_failure.clone()
    }

    /// Waits while the server is starting, and briefly while it is restarting.
    pub(crate) async fn settled(&self) {
        if self.is_ready() {
            return;
        }
        let mut health = self.health.subscribe();
        let _never_closed = health.wait_for(|it| !it.is_starting()).await.map(drop);
        let restarted = health.wait_for(|it| it.is_ready() || !it.is_restarting());
        let _still_down = timeout(RESTART_TIMEOUT, restarted).await.map(drop);
    }

    /// Whether an instance is healthy, or becomes so within [`RESTART_TIMEOUT`]. That counts from
    /// `since`, or from the start of the outage if earlier, so a long outage delays nobody.
    pub(super) async fn recovers_soon(&self, since: Instant) -> bool {
        let outage_since = self.health.borrow().outage_since;
        let end = outage_since.map_or(since, |outage| outage.min(since)) + RESTART_TIMEOUT;
        if self.first_ready().is_none() || Instant::now() >= end {
            return false;
        }
        let mut health = self.health.subscribe();
        let healthy = async { health.wait_for(|it| it.healthy() > 0).await.is_ok() };
        tokio::select! {
            healthy = timeout_at(end, healthy) => healthy.unwrap_or(false),
            () = self.shutdown.cancelled() => false,
        }
    }

    /// Completes when this instance is down and another could take its place.
    pub(super) async fn replaced(&self, index: usize) {
        let is_replaced = |health: &Health| {
            health.is_ready()
                && health.instances.get(index).and_then(InstanceState::connection).is_none()
        };
        let _never_closed = self.health.subscribe().wait_for(is_replaced).await.map(drop);
    }

    pub(in crate::upstream) fn set_state(&self, index: usize, instance: InstanceState) {
        self.health.send_modify(|health| {
            if let InstanceState::Ready(connection) = &instance {
                self.first_ready.get_or_init(Instant::now);
                health.discovery = Some(connection.discovery().clone());
                health.offers = Some(List::ALL.map(|list| connection.discovery().offers(list)));
            }
            if let InstanceState::Restarting(error) | InstanceState::Down(error) = &instance {
                health.last_failure = Some((SystemTime::now(), error.clone()));
            }
            health.set(index, instance);
        });
    }
}

impl Health {
    pub(super) fn new(count: usize) -> Self {
        let instances = vec![InstanceState::Starting; count];
        Self { instances, outage_since: None, last_failure: None, discovery: None, offers: None }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.connections().next().is_some()
    }

    fn is_starting(&self) -> bool {
        !self.is_ready() && self.instances.iter().any(|it| matches!(it, InstanceState::Starting))
    }

    fn is_restarting(&self) -> bool {
        self.instances.iter().any(|instance| matches!(instance, InstanceState::Restarting(_)))
    }

    pub(super) fn healthy(&self) -> usize {
        self.instances.iter().filter(|instance| instance.is_healthy()).count()
    }

    pub(super) fn set(&mut self, index: usize, instance: InstanceState) {
        let Some(state) = self.instances.get_mut(index) else { return };
        let was_healthy = std::mem::replace(state, instance).is_healthy();
        if self.healthy() > 0 {
            self.outage_since = None;
        } else if was_healthy {
            self.outage_since = Some(Instant::now());
        }
    }

    pub(super) fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.instances.iter().filter_map(InstanceState::connection)
    }
}

impl InstanceState {
    pub(super) fn is_healthy(&self) -> bool {
        matches!(self, Self::Ready(_))
    }

    pub(super) fn connection(&self) -> Option<&Connection> {
        match self {
            Self::Ready(connection) | Self::Ejected(connection, _) => Some(connection),
            Self::Starting | Self::Restarting(_) | Self::Down(_) => None,
        }
    }
}
