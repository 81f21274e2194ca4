//! Which instances of a server are up, as their supervisors last said.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use trunkline::client::Connection;
use trunkline::endpoint::Principal;
use trunkline::model::{Discovery, List};
use trunkline::{Era, Error};

use super::Upstream;
use super::reach::Way;
use crate::gateway::ServerState;

/// How long a call waits for a server that has just stopped to come back.
pub(super) const RESTART_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Health {
    pub(super) instances: Vec<Instance>,
    /// What the server last said of itself. It outlasts the connection, as the lists do.
    discovery: Option<Discovery>,
    offers: Option<[bool; List::ALL.len()]>,
}

#[derive(Clone)]
pub(super) enum Instance {
    Starting,
    Ready(Connection),
    /// It has just stopped, and the first attempt to bring it back isn't over.
    Restarting(Error),
    Down(Error),
}

impl Upstream {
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

    pub(super) fn publish(&self, index: usize, instance: Instance) {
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
}

impl Health {
    pub(super) fn new(count: usize) -> Self {
        Self { instances: vec![Instance::Starting; count], discovery: None, offers: None }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.instances.iter().any(|instance| matches!(instance, Instance::Ready(_)))
    }

    fn is_starting(&self) -> bool {
        !self.is_ready() && self.instances.iter().any(|it| matches!(it, Instance::Starting))
    }

    fn is_restarting(&self) -> bool {
        self.instances.iter().any(|instance| matches!(instance, Instance::Restarting(_)))
    }

    pub(super) fn ways(&self) -> Vec<Way> {
        let way = |(instance, state): (usize, &Instance)| match state {
            Instance::Ready(connection) => Some(Way { instance, connection: connection.clone() }),
            _ => None,
        };
        self.instances.iter().enumerate().filter_map(way).collect()
    }
}
