//! An endpoint's side of one call: who made it, and the queue for its notifications.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::Waker;

use antidote::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Principal;
use crate::task::wait_until;
use crate::wire::{Notification, Raw, method};
use crate::{Share, Shares};

/// Above this many queued bytes, [`Caller::notify`] waits.
const SOFT_QUEUE_LIMIT: usize = 32 << 10;
/// Above this many queued bytes, [`Caller::offer`] fails.
const HARD_QUEUE_LIMIT: usize = 4 << 20;

/// From this size a notification is a good part of the buffer that it shares, and slow to copy.
const MAX_COPIED_SIZE: usize = 4 << 20;

/// The progress and logs that all calls of this process have queued above the soft limit.
static BACKLOG: LazyLock<Shares> = LazyLock::new(|| Shares::new(32 << 20));
/// The same for changes, whose loss ends a subscription.
static CHANGE_BACKLOG: LazyLock<Shares> = LazyLock::new(|| Shares::new(16 << 20));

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
    notifications: VecDeque<(Notification, Option<Share>)>,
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

    /// Sends a notification about this call. It waits while the caller's queue is full. Progress or
    /// a log message of over 32 KiB is dropped while callers who don't read hold too much memory.
    pub async fn notify(&self, notification: Notification) {
        let size = queued_size(&notification);
        let mut share = None;
        if size > SOFT_QUEUE_LIMIT && may_be_dropped(&notification) {
            share = BACKLOG.take(&self.principal, size).ok();
            if share.is_none() {
                return self.note_progress(&notification);
            }
        }
        wait_until(&self.channel.changed, || self.channel.queue.lock().has_room()).await;
        self.push(notification, share);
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
        let (queued, size) = (self.channel.queue.lock().bytes, queued_size(&notification));
        let needs_share = queued + size > SOFT_QUEUE_LIMIT;
        let backlog = if may_be_dropped(&notification) { &BACKLOG } else { &CHANGE_BACKLOG };
        let share = (needs_share && queued < HARD_QUEUE_LIMIT)
            .then(|| backlog.take(&self.principal, size).ok())
            .flatten();
        let fits = !needs_share || share.is_some();
        if fits {
            self.push(notification, share);
        } else {
            self.note_progress(&notification);
        }
        fits
    }

    /// [`Caller::offer`] for a legacy server's request. It counts against `memory` alone, so that
    /// no progress or log message can keep it out.
    pub(crate) fn offer_request(&self, request: Notification, memory: &Shares) -> bool {
        let share = memory.take(&self.principal, queued_size(&request));
        share.map(|share| self.push(request, Some(share))).is_ok()
    }

    pub(crate) fn last_progress(&self) -> Option<Instant> {
        self.channel.queue.lock().last_progress
    }

    /// Progress keeps a call from timing out even if its caller never gets it.
    fn note_progress(&self, notification: &Notification) {
        if notification.method() == method::PROGRESS {
            self.channel.queue.lock().last_progress = Some(Instant::now());
        }
    }

    fn push(&self, notification: Notification, share: Option<Share>) {
        self.note_progress(&notification);
        let notification = match &self.filter {
            Some(filter) => filter(notification),
            None => Some(notification),
        };
        let notification = notification.map(copied);
        let mut queue = self.channel.queue.lock();
        let Some(notification) = notification.filter(|_| !queue.closed) else { return };
        queue.bytes += queued_size(&notification);
        queue.notifications.push_back((notification, share));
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
        let (notification, _share) = self.notifications.pop_front()?;
        self.bytes -= queued_size(&notification);
        Some(notification)
    }

    fn has_room(&self) -> bool {
        self.closed || self.bytes < SOFT_QUEUE_LIMIT
    }
}

fn may_be_dropped(notification: &Notification) -> bool {
    matches!(notification.method(), method::PROGRESS | method::LOG)
}

/// A parsed notification shares the buffer that it was read into, which may be far larger.
fn copied(Notification { method, mut params, id }: Notification) -> Notification {
    if params.size() < MAX_COPIED_SIZE {
        params = params.iter().map(|(key, value)| (key, value.copied())).collect();
    }
    Notification { method: (*method).into(), params, id }
}

fn queued_size(Notification { method, params, .. }: &Notification) -> usize {
    let members = params.iter().count() * 2 * size_of::<Raw>();
    size_of::<Notification>() + method.len() + params.size() + members
}
