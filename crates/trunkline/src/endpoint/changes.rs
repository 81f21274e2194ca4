//! Broadcasting changes to subscribers, without waiting for the slowest.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use antidote::Mutex;
use tokio::sync::Notify;

use super::Caller;
use crate::model::{Change, Filter};
use crate::wire::Reply;
use crate::{Result, task};

/// The most bytes of changes queued for one subscriber, beside those that its filter names. Only
/// URIs below a subscribed one can reach it.
const MAX_BACKLOG: usize = 2 << 20;
/// A longer URI is announced only to those who subscribed to that very URI.
const MAX_URI_LENGTH: usize = 8 << 10;
/// What a queued change takes, beside its URI.
const CHANGE_SIZE: usize = 100;
/// Every call would wait behind thousands of subscribers that were woken together.
const WOKEN_AT_ONCE: usize = 32;
const WAKE_INTERVAL: Duration = Duration::from_millis(2);

/// The subscribers of one endpoint. Clones share them.
///
/// A change that a subscriber hasn't read yet isn't queued a second time, so a slow subscriber
/// blocks nobody and misses no change.
#[derive(Debug, Clone, Default)]
pub struct Changes(Arc<Mutex<Subscribers>>);

#[derive(Debug, Default)]
struct Subscribers {
    all: BTreeMap<u64, Subscriber>,
    /// Those with a change who have yet to be woken. A [`Waker`] runs while there are any.
    to_wake: VecDeque<Arc<Notify>>,
}

#[derive(Debug)]
struct Subscriber {
    filter: Filter,
    /// Each with what it adds to `backlog`.
    in_order: VecDeque<(Arc<Change>, usize)>,
    unread: HashSet<Arc<Change>>,
    backlog: usize,
    arrived: Arc<Notify>,
}

impl Changes {
    /// Tells the subscribers who asked for this change.
    pub fn announce(&self, change: Change) {
        let (change, mut subscribers) = (Arc::new(change), self.0.lock());
        let Subscribers { all, to_wake } = &mut *subscribers;
        let has_waker = !to_wake.is_empty();
        for subscriber in all.values_mut() {
            let size = match &*change {
                Change::Resource(uri) if subscriber.filter.uris.contains(uri) => 0,
                Change::Resource(uri) if uri.len() > MAX_URI_LENGTH => continue,
                Change::Resource(uri) => CHANGE_SIZE + uri.len(),
                _ => 0,
            };
            if subscriber.backlog + size <= MAX_BACKLOG
                && subscriber.filter.matches(&change)
                && subscriber.unread.insert(change.clone())
            {
                subscriber.backlog += size;
                subscriber.in_order.push_back((change.clone(), size));
                if subscriber.in_order.len() == 1 {
                    to_wake.push_back(subscriber.arrived.clone());
                }
            }
        }
        if !has_waker && subscribers.wake(WOKEN_AT_ONCE) {
            drop(subscribers);
            task::detach(Waker(Some(self.clone())).run());
        }
    }

    /// Subscribes, from now until the [`Watch`] is dropped.
    pub fn watch(&self, filter: Filter) -> Watch {
        let arrived = Arc::new(Notify::new());
        let (in_order, unread, backlog) = Default::default();
        let mut subscribers = self.0.lock();
        let key = subscribers.all.last_key_value().map_or(0, |(last, _)| last + 1);
        subscribers.all.insert(
            key,
            Subscriber { filter, in_order, unread, backlog, arrived: arrived.clone() },
        );
        Watch { changes: self.clone(), key, arrived }
    }

    /// Answers `subscriptions/listen`: acknowledges `filter`, then relays changes until dropped.
    pub async fn listen(&self, filter: Filter, caller: &Caller) -> Result<Reply> {
        let acknowledgement = filter.acknowledgement();
        let mut watch = self.watch(filter);
        caller.notify(acknowledgement).await;
        watch.relay(caller).await
    }
}

impl Subscribers {
    /// Says whether any are left.
    fn wake(&mut self, count: usize) -> bool {
        self.to_wake.drain(..count.min(self.to_wake.len())).for_each(|it| it.notify_one());
        !self.to_wake.is_empty()
    }
}

/// Wakes subscribers a few at a time. If its runtime stops first, it wakes all the rest.
struct Waker(Option<Changes>);

impl Waker {
    async fn run(mut self) {
        while self.0.is_some() {
            tokio::time::sleep(WAKE_INTERVAL).await;
            self.0.take_if(|changes| !changes.0.lock().wake(WOKEN_AT_ONCE));
        }
    }
}

impl Drop for Waker {
    fn drop(&mut self) {
        self.0.iter().for_each(|changes| _ = changes.0.lock().wake(usize::MAX));
    }
}

/// One subscription to [`Changes`].
#[derive(Debug)]
pub struct Watch {
    changes: Changes,
    key: u64,
    arrived: Arc<Notify>,
}

impl Watch {
    /// The next change. This is cancel safe.
    pub async fn next(&mut self) -> Change {
        loop {
            if let Some(change) = self.pop() {
                return change;
            }
            self.arrived.notified().await;
        }
    }

    /// Sends every change to `caller`. It never returns.
    pub async fn relay<T>(&mut self, caller: &Caller) -> T {
        loop {
            caller.notify(self.next().await.into()).await;
        }
    }

    fn pop(&self) -> Option<Change> {
        let mut subscribers = self.changes.0.lock();
        let subscriber = subscribers.all.get_mut(&self.key)?;
        let (change, size) = subscriber.in_order.pop_front()?;
        subscriber.unread.remove(&change);
        subscriber.backlog -= size;
        Some(Arc::unwrap_or_clone(change))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.changes.0.lock().all.remove(&self.key);
    }
}
