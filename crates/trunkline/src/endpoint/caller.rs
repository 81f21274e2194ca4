//! An endpoint's side of one call: who made it, and the queue for its notifications.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use antidote::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Principal;
use crate::task::wait_until;
use crate::wire::{Notification, method};

/// Above this many queued bytes, [`Caller::notify`] waits.
const SOFT_QUEUE_LIMIT: usize = 32 << 10;
/// Above this many queued bytes, [`Caller::offer`] fails.
const HARD_QUEUE_LIMIT: usize = 4 << 20;

/// Whoever made a call, as the endpoint that answers it sees them.
#[derive(Clone)]
pub struct Caller {
    principal: Principal,
    channel: Arc<Channel>,
    filter: Option<Arc<Filter>>,
}

type Filter = dyn Fn(Notification) -> Option<Notification> + Send + Sync;

/// What a [`Caller`] and its [`Call`](super::Call) share.
#[derive(Debug, Default)]
pub(crate) struct Channel {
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
        let channel = Arc::<Channel>::default();
        channel.queue.lock().closed = true;
        Self::on(channel, principal)
    }

    /// Who is calling.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// The same caller, with each notification passed through `filter` first. A proxy gives this to
    /// the endpoint behind it, to rewrite or drop notifications.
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

    /// Sends a notification about this call. It waits while the caller's queue is full.
    pub async fn notify(&self, notification: Notification) {
        wait_until(&self.channel.changed, || self.channel.queue.lock().has_room()).await;
        self.push(notification);
    }

    /// Whether the caller has cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.channel.cancelled.load(Ordering::Acquire)
    }

    /// Completes when the caller cancels. The call's own future is dropped then, so only work that
    /// runs outside it needs this.
    pub async fn cancelled(&self) {
        wait_until(&self.channel.changed, || self.is_cancelled()).await;
    }

    pub(super) fn on(channel: Arc<Channel>, principal: Principal) -> Self {
        Self { principal, channel, filter: None }
    }

    /// Sends without waiting, so as not to block a stream that other calls share. False if the
    /// queue is full.
    pub(crate) fn offer(&self, notification: Notification) -> bool {
        let fits = self.channel.queue.lock().bytes < HARD_QUEUE_LIMIT;
        if fits {
            self.push(notification);
        }
        fits
    }

    pub(crate) fn last_progress(&self) -> Option<Instant> {
        self.channel.queue.lock().last_progress
    }

    fn push(&self, notification: Notification) {
        let is_progress = notification.method() == method::PROGRESS;
        let notification = match &self.filter {
            Some(filter) => filter(notification),
            None => Some(notification),
        };
        let mut queue = self.channel.queue.lock();
        if is_progress {
            queue.last_progress = Some(Instant::now());
        }
        let Some(notification) = notification.filter(|_| !queue.closed) else { return };
        queue.bytes += queued_size(&notification);
        queue.notifications.push_back(notification);
        let reader = queue.reader.take();
        drop(queue);
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

debug_struct!(Caller, principal);

impl Channel {
    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, Ordering::Release);
        let closed = Queue { closed: true, ..Queue::default() };
        let reader = std::mem::replace(&mut *self.queue.lock(), closed).reader;
        self.changed.notify_waiters();
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

impl Queue {
    pub(super) fn pop(&mut self) -> Option<Notification> {
        let notification = self.notifications.pop_front()?;
        self.bytes -= queued_size(&notification);
        Some(notification)
    }

    fn has_room(&self) -> bool {
        self.closed || self.bytes < SOFT_QUEUE_LIMIT
    }
}

fn queued_size(notification: &Notification) -> usize {
    size_of::<Notification>() + notification.params.size()
}
