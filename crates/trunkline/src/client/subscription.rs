//! Hearing of changes: for the client's owner, and in the background for its cache.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::cache::Cache;
use super::calls::Calls;
use super::observers::Observers;
use crate::endpoint::{Call, Event};
use crate::model::{Change, Filter};
use crate::task::Task;
use crate::{Error, Outcome, Result};

/// How long a list waits for the subscription that will keep it fresh.
const HEAD_START: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Changes on a server, from [`Client::listen`](super::Client::listen). Dropping it unsubscribes.
pub struct Subscription {
    call: Option<Call>,
    filter: Filter,
    cache: Arc<Cache>,
}

impl Subscription {
    pub(super) async fn open(calls: &Calls, wanted: &Filter, cache: Arc<Cache>) -> Result<Self> {
        let mut call = calls.start(wanted.request());
        let acknowledgement =
            timeout(calls.timeout, call.acknowledgement()).await.map_err(|_| {
                let message = format!(
                    "the server didn't acknowledge the subscription within {:?} (timeout)",
                    calls.timeout
                );
                Error::new(Outcome::OutcomeUnknown, message)
            })?;
        let filter = Filter::of(acknowledgement?.params()).unwrap_or_default();
        // Nobody was told of what changed before now.
        cache.clear();
        Ok(Self { call: Some(call), filter, cache })
    }

    /// The changes that the server agreed to announce, which may be fewer than were asked for.
    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// The next change, or `None` once the server has ended the subscription. The client's cache
    /// has dropped what the change made stale. Dropping this future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Change>> {
        while let Some(call) = &mut self.call {
            match call.next().await {
                Event::Notification(notification) => {
                    if let Some(change) = Change::of(&notification) {
                        self.cache.forget(&change);
                        return Ok(Some(change));
                    }
                }
                Event::Done(result) => {
                    self.call = None;
                    result?;
                }
            }
        }
        Ok(None)
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("filter", &self.filter).finish_non_exhaustive()
    }
}

/// Starts a client's own subscription to these lists. Returns once it is in effect, has failed, or
/// has had its head start.
pub(super) async fn watch_lists(
    calls: Arc<Calls>,
    filter: Filter,
    cache: Arc<Cache>,
    observers: Observers,
) -> Option<Task> {
    if filter.is_empty() {
        return None;
    }
    let (opening, opened) = oneshot::channel();
    let task = Task::spawn(async move {
        tokio::select! {
            () = follow(&calls, &filter, &cache, &observers, opening) => {}
            _ = calls.connection.closed() => cache.clear(),
        }
    });
    let _either_way = timeout(HEAD_START, opened).await;
    Some(task)
}

/// Subscribes again whenever the subscription breaks, until the server refuses one.
async fn follow(
    calls: &Calls,
    filter: &Filter,
    cache: &Arc<Cache>,
    observers: &Observers,
    opening: oneshot::Sender<()>,
) {
    let (mut opening, mut pause) = (Some(opening), SHORTEST_PAUSE);
    loop {
        let (opened, since) =
            (Subscription::open(calls, filter, cache.clone()).await, Instant::now());
        drop(opening.take());
        match opened {
            Ok(mut subscription) => {
                while let Ok(Some(change)) = subscription.next().await {
                    observers.tell(change.into());
                }
                cache.clear();
            }
            Err(error)
                if matches!(error.outcome(), Outcome::Transport | Outcome::OutcomeUnknown) => {}
            Err(error) if error.http_status().is_some_and(|status| status >= 500) => {}
            Err(error) => {
                return tracing::debug!("the server won't announce changes: {:?}", error.message());
            }
        }
        if since.elapsed() > LONGEST_PAUSE {
            pause = SHORTEST_PAUSE;
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
