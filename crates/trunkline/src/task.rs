//! Helpers for tasks: spawning one that is aborted on drop or detached, and waiting for a condition.

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

/// A task that stops when this is dropped.
#[derive(Debug)]
pub(crate) struct Task(AbortHandle);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_running(&self) -> bool {
        !self.0.is_finished()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Spawns cleanup from a `drop`. It is skipped if the runtime is gone, since its peer then is too.
pub(crate) fn detach(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(work);
    }
}

/// Waits for a condition that `changed` signals with `notify_waiters`.
pub(crate) async fn wait_until(changed: &Notify, holds: impl Fn() -> bool) {
    while !holds() {
        // Checked again after subscribing, so that no signal is missed.
        let changed = changed.notified();
        if !holds() {
            changed.await;
        }
    }
}
