//! A consent that is marked as used in the store, and is restored if its call never reaches a server.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::runtime::Handle;

use crate::store::Store;

#[derive(Default)]
pub(super) struct UsedConsent {
    /// `None` for a call that needed no consent.
    mark: Option<Box<(Store, Mark)>>,
    /// For whoever sends the call to set.
    pub(super) may_have_run: AtomicBool,
}

pub(super) enum Mark {
    /// A confirmation, or a later round of a call that had its consent.
    Nonce([u8; 16]),
    Approval {
        id: String,
        binding: String,
    },
}

impl UsedConsent {
    pub(super) fn new(store: &Store, mark: Mark) -> Self {
        Self { mark: Some((store.clone(), mark).into()), may_have_run: false.into() }
    }

    /// Dropping does the same, but the caller's next try might overtake that.
    pub(super) async fn settle(mut self) {
        if let Some(unspent) = self.unspent() {
            let _it_logs_a_failure = tokio::spawn(restore(*unspent)).await;
        }
    }

    /// Leaves it used, though no call ran.
    pub(super) fn forfeit(mut self) {
        self.mark = None;
    }

    fn unspent(&mut self) -> Option<Box<(Store, Mark)>> {
        self.mark.take().filter(|_| !self.may_have_run.load(Ordering::Acquire))
    }
}

/// The caller hung up.
impl Drop for UsedConsent {
    fn drop(&mut self) {
        if let Some(unspent) = self.unspent()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(restore(*unspent));
        }
    }
}

async fn restore((store, mark): (Store, Mark)) {
    let restored = match mark {
        Mark::Nonce(nonce) => store.restore_nonce(&nonce).await,
        Mark::Approval { id, binding } => store.restore_approval(&id, &binding).await,
    };
    if let Err(error) = restored {
        tracing::warn!("a call wasn't sent, and its consent must be given again: {error:#}");
    }
}
