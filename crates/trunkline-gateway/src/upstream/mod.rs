//! One server behind the gateway, in three parts. Each uses only those before it.
//!
//! - [`Instances`]: its connections, their health, and sending a request to one of them.
//! - [`Lists`]: the cache of its tools, prompts and resources.
//! - [`ServerPins`]: which of those its pins let through.
//!
//! A supervisor task for each instance keeps the connection up. Everything else reads the state that
//! the supervisors publish, so a server that is slow or gone delays only its own callers.

mod events;
mod instances;
mod launcher;
mod lists;
mod pace;
mod pins;
mod supervisor;

use std::sync::Arc;

use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::{Era, Error};

pub(crate) use self::events::{Events, SessionChange};
use self::instances::{InstanceState, Instances};
pub(crate) use self::instances::{Outgoing, Subscription, TRACED_AS};
pub(crate) use self::launcher::{Launcher, Settings};
use self::lists::Lists;
pub(crate) use self::lists::{Inventory, ListEntry, Refresh};
use self::pins::ServerPins;
pub(crate) use self::pins::{PinMonitor, Seen};
use crate::config::ServerConfig;

/// A gateway's servers, in the order of the configuration.
pub(crate) type Servers = Arc<[Arc<Upstream>]>;

pub(crate) struct Upstream {
    pub(crate) config: Arc<ServerConfig>,
    pub(crate) instances: Arc<Instances>,
    pub(crate) lists: Arc<Lists>,
    pub(crate) pins: ServerPins,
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

impl Upstream {
    pub(crate) fn name(&self) -> &str {
        &self.config.name
    }

    /// The error of [`ServerState::Down`], without the cost of counting tools.
    pub(crate) fn down_error(&self) -> Option<Error> {
        match self.instances.best_state() {
            InstanceState::Restarting(error) | InstanceState::Down(error) => Some(error),
            _ => None,
        }
    }

    pub(crate) fn state(&self) -> ServerState {
        match self.instances.best_state() {
            InstanceState::Ready(connection) | InstanceState::Ejected(connection, _) => {
                let tools = self.lists.cached(List::Tools, &Principal::local());
                let tools = tools.iter().flat_map(|it| &it.entries);
                ServerState::Ready {
                    era: connection.era(),
                    version: connection.version().to_owned(),
                    tools: tools.filter(|tool| !self.pins.withholds_entry(tool)).count(),
                }
            }
            InstanceState::Restarting(error) | InstanceState::Down(error) => {
                ServerState::Down(error)
            }
            InstanceState::Starting => ServerState::Starting,
        }
    }
}
