//! What the servers of one gateway announce to the layers above.

use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use trunkline::endpoint::Changes;
use trunkline::model::Change;

const MAX_QUEUED_SESSION_CHANGES: usize = 256;

pub(crate) struct Events {
    pub(crate) list_changes: Changes,
    pub(crate) session_changes: broadcast::Sender<SessionChange>,
    /// Wakes the receivers of `session_changes` a few at a time. Waiting there would wake all at once.
    pub(crate) session_signals: Changes,
    /// Signals that some server's state or lists have changed.
    pub(crate) status: watch::Sender<()>,
    /// Cancelled when the gateway stops.
    pub(crate) shutdown: CancellationToken,
}

/// A list has changed in one session at a server.
#[derive(Clone)]
pub(crate) struct SessionChange {
    pub(crate) server: String,
    pub(super) session: u64,
    pub(crate) change: Change,
}

impl Default for Events {
    fn default() -> Self {
        Self {
            list_changes: Changes::default(),
            session_changes: broadcast::Sender::new(MAX_QUEUED_SESSION_CHANGES),
            session_signals: Changes::default(),
            status: watch::Sender::new(()),
            shutdown: CancellationToken::new(),
        }
    }
}
