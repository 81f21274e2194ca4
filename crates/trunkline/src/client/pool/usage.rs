//! A pooled connection and how it is being used: its leases, and who is told of its changes.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use tokio::sync::{Notify, broadcast};

use crate::endpoint::{Changes, Principal};
use crate::model::Change;
use crate::transport::link::Remote;
use crate::wire::Raw;
use crate::{Error, Result};

pub(crate) const LIST_CHANGES: [Change; 3] = [Change::Tools, Change::Prompts, Change::Resources];
/// Their room is allocated at once. A subscriber who misses some takes every list for changed.
const MAX_QUEUED_CHANGES: usize = 32;

/// Who waits for changes of one server's lists, or for one of its connections.
#[derive(Clone)]
pub(crate) struct Subscribers {
    /// For changes that no caller can have caused.
    pub(crate) everyone: Changes,
    /// For the others, each with its connection's id.
    pub(crate) by_connection: broadcast::Sender<(u64, Change)>,
    pub(super) became_idle: Arc<Notify>,
}

impl Subscribers {
    pub(super) fn new() -> Self {
        let by_connection = broadcast::Sender::new(MAX_QUEUED_CHANGES);
        Self { everyone: Changes::default(), by_connection, became_idle: Arc::default() }
    }
}

pub(crate) struct Usage {
    /// Unique in this process.
    pub(crate) id: u64,
    /// The subscribers to resources on this connection.
    pub(crate) resources: Changes,
    /// Notified when the connection passes to another holder.
    pub(crate) reassigned: Notify,
    /// Whether the server has answered a call here. A list doesn't count.
    pub(crate) has_answered: AtomicBool,
    pub(super) calls: AtomicUsize,
    pub(super) subscriptions: AtomicUsize,
    subscribers: Subscribers,
    is_used: AtomicBool,
    announces_to_everyone: AtomicBool,
    /// In the order of [`LIST_CHANGES`].
    change_counts: [AtomicU64; 3],
}

impl Usage {
    pub(super) fn new(subscribers: &Subscribers) -> Arc<Self> {
        Arc::new(Self {
            id: crate::work::unique_id(),
            resources: Changes::default(),
            reassigned: Notify::new(),
            has_answered: false.into(),
            calls: 0.into(),
            subscriptions: 0.into(),
            subscribers: subscribers.clone(),
            is_used: false.into(),
            announces_to_everyone: true.into(),
            change_counts: Default::default(),
        })
    }

    /// From now on this holder may cause changes, so they aren't for everyone. The exception is the
    /// local principal, as whom the client makes its own subscription.
    pub(super) fn reassign(&self, holder: &Principal) {
        self.is_used.store(true, SeqCst);
        self.announces_to_everyone.store(holder.is_local() && holder.session().is_none(), SeqCst);
        self.reassigned.notify_waiters();
    }

    pub(crate) fn is_used(&self) -> bool {
        self.is_used.load(SeqCst)
    }

    pub(crate) fn announce(&self, change: Change) {
        let Some(count) = self.change_count(&change) else {
            return self.resources.announce(change);
        };
        count.fetch_add(self.is_used().into(), SeqCst);
        if self.announces_to_everyone.load(SeqCst) {
            self.subscribers.everyone.announce(change);
        } else {
            let _ = self.subscribers.by_connection.send((self.id, change));
        }
    }

    /// Counts a change of every list, though the server has announced none.
    pub(crate) fn invalidate_lists(&self) {
        for count in &self.change_counts {
            count.fetch_add(1, SeqCst);
        }
    }

    pub(super) fn change_count(&self, change: &Change) -> Option<&AtomicU64> {
        self.change_counts.get(LIST_CHANGES.iter().position(|it| it == change)?)
    }
}

/// Keeps a connection from being closed or reassigned while a call or a subscription uses it.
pub(crate) struct Lease<C: Pooled> {
    connection: Arc<C>,
    count: fn(&Usage) -> &AtomicUsize,
}

impl<C: Pooled> Lease<C> {
    pub(crate) fn for_call(connection: &Arc<C>) -> Self {
        Self::new(connection, |usage| &usage.calls)
    }

    pub(crate) fn for_subscription(connection: &Arc<C>) -> Self {
        Self::new(connection, |usage| &usage.subscriptions)
    }

    fn new(connection: &Arc<C>, count: fn(&Usage) -> &AtomicUsize) -> Self {
        count(connection.usage()).fetch_add(1, SeqCst);
        Self { connection: connection.clone(), count }
    }
}

impl<C: Pooled> Deref for Lease<C> {
    type Target = Arc<C>;

    fn deref(&self) -> &Arc<C> {
        &self.connection
    }
}

impl<C: Pooled> Drop for Lease<C> {
    fn drop(&mut self) {
        let usage = self.connection.usage();
        if (self.count)(usage).fetch_sub(1, SeqCst) == 1 {
            usage.subscribers.became_idle.notify_waiters();
        }
    }
}

/// What the pool needs from a connection: one process or session of a server, created unopened.
pub(crate) trait Pooled: Remote {
    /// The [`Usage`] that it was created with.
    fn usage(&self) -> &Usage;

    /// Starts or reaches the server, unless it already has.
    fn open(&self) -> impl Future<Output = Result<()>> + Send
    where
        Self: Sized;

    /// Closes it for good, without waiting.
    fn end(&self, reason: Error);

    /// The same, for one whose place a caller is waiting for.
    fn evict(&self, reason: Error);

    /// Why it is closed, if it is.
    fn ending(&self) -> Option<Error>;

    fn is_closed(&self) -> bool {
        self.ending().is_some()
    }

    /// Why the server itself ended it, if it did.
    fn exit(&self) -> Option<Error>;

    /// Whether calls are waiting in it for a retry. Those hold no [`Lease`].
    fn has_parked_calls(&self) -> bool;

    /// Sets the roots that it will open with.
    fn preset_roots(&self, roots: &Raw, holder: &Principal);

    /// Whether it holds no roots that a client with these shouldn't see.
    fn may_pass_to(&self, roots: Option<&Raw>) -> bool;
}
