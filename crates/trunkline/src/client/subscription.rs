//! Subscribing to changes: for the program, and in the background to invalidate the cache.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::cache::Cache;
use super::callbacks::Callback;
use super::{Client, Connection};
use crate::endpoint::{Call, Event, Principal};
use crate::model::{Change, Filter};
use crate::task::Task;
use crate::time::timeout;
use crate::wire::Notification;
use crate::{Error, Outcome, Result};

/// How long fetching a list waits for the subscription that will invalidate it.
const SUBSCRIBE_WAIT: Duration = Duration::from_secs(1);
const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// Changes on a server, from [`Client::listen`](super::Client::listen). Dropping it unsubscribes.
pub struct Subscription {
    call: Option<Call>,
    filter: Filter,
    cache: Arc<Cache>,
}

impl Subscription {
    async fn open(connection: &Connection, wanted: &Filter, cache: Arc<Cache>) -> Result<Self> {
        let (mut request, options) = (wanted.request(), &connection.0.options);
        request.set_capabilities(options.capabilities.clone());
        let mut call = Call::new(Arc::new(connection.clone()), request, Principal::local());
        let limit = options.timeout;
        let acknowledgement = timeout(limit, call.acknowledgement()).await.map_err(|_| {
            let message = format!(
                "the server didn't acknowledge the subscription within {limit:?} (timeout)"
            );
            Error::new(Outcome::OutcomeUnknown, message)
        })?;
        let filter = Filter::of(acknowledgement?.params()).unwrap_or_default();
        // Changes before the subscription began were missed.
        cache.clear();
        Ok(Self { call: Some(call), filter, cache })
    }

    /// The changes that the server agreed to announce, which may be fewer than were asked for.
    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// The next change, or `None` once the server has ended the subscription. The client's cache
    /// has already dropped what the change made stale. This is cancel safe.
    pub async fn next(&mut self) -> Result<Option<Change>> {
        while let Some(call) = &mut self.call {
            match call.next().await {
                Event::Notification(notification) => {
                    if let Some(change) = Change::of(&notification) {
                        self.cache.invalidate(&change);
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

debug_struct!(Subscription, filter);

impl Client {
    /// Subscribes to changes. It returns once the subscription is in effect.
    pub async fn listen(&self, filter: Filter) -> Result<Subscription> {
        Subscription::open(self.connection(), &filter, self.shared.cache.clone()).await
    }

    /// Starts the client's own subscription to list changes, unless it has one. Returns once that
    /// is in effect or has failed, or after [`SUBSCRIBE_WAIT`].
    pub(super) async fn watch_lists(&self) {
        let start = async || {
            // Many legacy servers announce changes without having declared that they will.
            let filter = match self.shared.default_ttl {
                Some(_) => Filter::lists(),
                None => self.discovery().supported_changes(&Filter::lists()),
            };
            if filter.is_empty() {
                return None;
            }
            let (connection, cache) = (self.connection().clone(), self.shared.cache.clone());
            let (callback, (opening, opened)) =
                (self.callbacks.any_notification.clone(), oneshot::channel());
            let task = Task::spawn(async move {
                tokio::select! {
                    () = stay_subscribed(&connection, &filter, &cache, callback, opening) => {}
                    _ = connection.closed() => cache.clear(),
                }
            });
            let _ = timeout(SUBSCRIBE_WAIT, opened).await;
            Some(task)
        };
        self.shared.list_watcher.get_or_init(start).await;
    }
}

/// Subscribes again whenever the subscription breaks, until the server refuses one.
async fn stay_subscribed(
    connection: &Connection,
    filter: &Filter,
    cache: &Arc<Cache>,
    callback: Option<Callback<Notification>>,
    opening: oneshot::Sender<()>,
) {
    let (mut opening, mut backoff) = (Some(opening), MIN_BACKOFF);
    loop {
        let opened = Subscription::open(connection, filter, cache.clone()).await;
        let since = Instant::now();
        drop(opening.take());
        match opened {
            Ok(mut subscription) => {
                while let Ok(Some(change)) = subscription.next().await {
                    callback.as_ref().inspect(|callback| callback(change.into()));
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
        if since.elapsed() > MAX_BACKOFF {
            backoff = MIN_BACKOFF;
        }
        sleep(backoff).await;
        backoff = MAX_BACKOFF.min(backoff * 2);
    }
}
