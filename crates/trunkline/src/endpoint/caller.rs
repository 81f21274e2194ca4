//! An endpoint's side of one call: who made it, and the way back for its notifications.

use std::collections::VecDeque;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use antidote::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Principal;
use crate::wire::{Notification, method};

/// Queued bytes past which a sender that can wait does so.
const COMFORTABLE: usize = 32 << 10;
/// Queued bytes past which a sender that can't wait is refused.
const FULL: usize = 4 << 20;

/// Whoever made a call, as the endpoint that answers it sees them.
#[derive(Clone)]
pub struct Caller {
    principal: Principal,
    pub(super) line: Arc<Line>,
    filter: Option<Arc<Filter>>,
}

type Filter = dyn Fn(Notification) -> Option<Notification> + Send + Sync;

/// What a [`Caller`] and its [`Call`](super::Call) share.
#[derive(Debug, Default)]
pub(super) struct Line {
    pub(super) queue: Mutex<Queue>,
    pub(super) cancelled: AtomicBool,
    /// Signals room in the queue, or the end of the call.
    pub(super) changed: Notify,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    notifications: VecDeque<Notification>,
    bytes: usize,
    pub(super) reader: Option<Waker>,
    pub(super) closed: bool,
    last_progress: Option<Instant>,
}

impl Caller {
    /// A caller who wants only the result. To get notifications too, use [`Call`](super::Call).
    pub fn new(principal: Principal) -> Self {
        let caller = Self::listening(principal);
        caller.line.queue.lock().closed = true;
        caller
    }

    /// Who is calling.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// The same caller, who is sent only what `filter` makes of each notification. A proxy gives
    /// this to the endpoint behind it.
    #[must_use]
    pub fn filtered(
        mut self,
        filter: impl Fn(Notification) -> Option<Notification> + Send + Sync + 'static,
    ) -> Self {
        self.filter = Some(match self.filter {
            None => Arc::new(filter),
            Some(outer) => Arc::new(move |notification| outer(filter(notification)?)),
        });
        self
    }

    /// Sends a notification about this call, waiting while the caller is behind with reading.
    pub async fn notify(&self, notification: Notification) {
        self.line.wait_until(|| self.line.queue.lock().has_room()).await;
        self.push(notification);
    }

    /// Whether the caller has given up.
    pub fn is_cancelled(&self) -> bool {
        self.line.cancelled.load(Ordering::Acquire)
    }

    /// Completes when the caller gives up. The call's own future is dropped then, so only work that
    /// runs outside it needs this.
    pub async fn cancelled(&self) {
        self.line.wait_until(|| self.is_cancelled()).await;
    }

    pub(super) fn listening(principal: Principal) -> Self {
        Self { principal, line: Arc::default(), filter: None }
    }

    /// Sends without waiting, for a reader that other calls share. False if the caller is too far behind.
    pub(crate) fn offer(&self, notification: Notification) -> bool {
        let fits = self.line.queue.lock().bytes < FULL;
        if fits {
            self.push(notification);
        }
        fits
    }

    pub(crate) fn last_progress(&self) -> Option<Instant> {
        self.line.queue.lock().last_progress
    }

    fn push(&self, notification: Notification) {
        let is_progress = notification.method() == method::PROGRESS;
        let notification = match &self.filter {
            Some(filter) => filter(notification),
            None => Some(notification),
        };
        let mut queue = self.line.queue.lock();
        if is_progress {
            queue.last_progress = Some(Instant::now());
        }
        let Some(notification) = notification.filter(|_| !queue.closed) else { return };
        queue.bytes += weight(&notification);
        queue.notifications.push_back(notification);
        let reader = queue.reader.take();
        drop(queue);
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").field("principal", &self.principal).finish_non_exhaustive()
    }
}

impl Line {
    async fn wait_until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            let changed = pin!(self.changed.notified());
            if !holds() {
                changed.await;
            }
        }
    }

    pub(super) fn cancel(&self) {
        self.cancelled.store(true, Ordering::Release);
        let reader =
            std::mem::replace(&mut *self.queue.lock(), Queue { closed: true, ..Queue::default() })
                .reader;
        self.changed.notify_waiters();
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

impl Queue {
    pub(super) fn pop(&mut self) -> Option<Notification> {
        let notification = self.notifications.pop_front()?;
        self.bytes -= weight(&notification);
        Some(notification)
    }

    fn has_room(&self) -> bool {
        self.closed || self.bytes < COMFORTABLE
    }
}

fn weight(notification: &Notification) -> usize {
    size_of::<Notification>() + notification.params.size()
}
