//! What all the servers of one gateway have in common.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;
use trunkline::Limits;
use trunkline::endpoint::Changes;
use trunkline::trace::Tracer;

use super::SessionChange;
use crate::State;
use crate::config::Config;
use crate::trust::Keeper;

const SESSION_CHANGES_KEPT: usize = 256;

pub(crate) struct Shared {
    pub(crate) state: State,
    pub(crate) limits: Limits,
    pub(crate) started: Instant,
    /// The list changes of every server.
    pub(crate) changes: Changes,
    pub(crate) session_changes: broadcast::Sender<SessionChange>,
    /// Signals that a server's state or lists have changed.
    pub(crate) news: watch::Sender<()>,
    /// `None` where there are no pins.
    pub(crate) keeper: Option<Arc<Keeper>>,
    pub(super) lists_from_pins: bool,
    pub(crate) config_path: Option<PathBuf>,
    /// The entries of the configuration at the start, whether or not they run here.
    pub(crate) entry_names: Vec<String>,
    pub(crate) tracer: Option<Tracer>,
    pub(super) runtime: Handle,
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
            session_changes: broadcast::Sender::new(SESSION_CHANGES_KEPT),
            news: watch::Sender::new(()),
            keeper,
            lists_from_pins: config.lists_from_pins,
            config_path: config.path.clone(),
            entry_names: config.entry_names.clone(),
            tracer,
            runtime: Handle::current(),
            stopping: watch::Sender::new(false),
        }
    }

    pub(crate) fn stop(&self) {
        self.stopping.send_replace(true);
    }

    pub(crate) async fn stopped(&self) {
        let mut stopping = self.stopping.subscribe();
        let _never_closed = stopping.wait_for(|stopping| *stopping).await;
    }
}
