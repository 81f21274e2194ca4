//! Broadcasting changes to subscribers, without waiting for the slowest.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

use antidote::Mutex;
use tokio::sync::Notify;

use super::Caller;
use crate::Result;
use crate::model::{Change, Filter};
use crate::wire::Reply;

/// The most changes queued for one subscriber. Only URIs below a subscribed one can reach it.
const MAX_BACKLOG: usize = 10_000;

/// The subscribers of one endpoint. Clones share them.
///
/// A change that a subscriber hasn't read yet isn't queued a second time, so a slow subscriber
/// blocks nobody and misses no change.
#[derive(Debug, Clone, Default)]
pub struct Changes(Arc<Mutex<BTreeMap<u64, Subscriber>>>);

#[derive(Debug)]
struct Subscriber {
    filter: Filter,
    in_order: VecDeque<Change>,
    unread: HashSet<Change>,
    arrived: Arc<Notify>,
}

impl Changes {
    /// Tells the subscribers who asked for this change.
    pub fn announce(&self, change: Change) {
        for subscriber in self.0.lock().values_mut() {
            if subscriber.filter.matches(&change)
                && subscriber.unread.len() < MAX_BACKLOG + subscriber.filter.uris.len()
                && subscriber.unread.insert(change.clone())
            {
                subscriber.in_order.push_back(change.clone());
                subscriber.arrived.notify_one();
            }
        }
    }

    /// Subscribes, from now until the [`Watch`] is dropped.
    pub fn watch(&self, filter: Filter) -> Watch {
        let arrived = Arc::new(Notify::new());
        let (in_order, unread) = Default::default();
        let mut subscribers = self.0.lock();
        let key = subscribers.last_key_value().map_or(0, |(last, _)| last + 1);
        subscribers.insert(key, Subscriber { filter, in_order, unread, arrived: arrived.clone() });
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
        let subscriber = subscribers.get_mut(&self.key)?;
        let change = subscriber.in_order.pop_front()?;
        subscriber.unread.remove(&change);
        Some(change)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.changes.0.lock().remove(&self.key);
    }
}
