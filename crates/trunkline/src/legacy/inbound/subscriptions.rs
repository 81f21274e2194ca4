//! A legacy client's list changes and `resources/subscribe`, built on `subscriptions/listen`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use antidote::Mutex;
use tokio::sync::mpsc;

use crate::endpoint::{Call, Caller, Channel, Event, Principal};
use crate::model::{Change, Filter};
use crate::task::Task;
use crate::wire::{Notification, Request};
use crate::{Error, Frontend, Outcome, Result};

/// Resource updates kept while the client has no stream open. Further ones wait at the endpoint.
const MAX_QUEUED_UPDATES: usize = 32;
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(1);
/// What a subscription holds beside its URI, of which each layer keeps a copy.
const OVERHEAD: usize = 4 << 10;
const URI_COPIES: usize = 8;
/// A larger update is queued as the subscribed URI alone.
const MAX_UPDATE_SIZE: usize = 8 << 10;

#[derive(Debug)]
pub(super) struct Subscriptions {
    frontend: Arc<Frontend>,
    subscriptions: Mutex<HashMap<String, Task>>,
    sender: mpsc::Sender<Notification>,
    /// Locked by the stream that carries the updates.
    receiver: tokio::sync::Mutex<mpsc::Receiver<Notification>>,
    stream: Mutex<Option<Arc<Channel>>>,
}

impl Subscriptions {
    pub(super) fn new(frontend: Arc<Frontend>) -> Self {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_UPDATES);
        let (subscriptions, stream) = Default::default();
        Self { frontend, subscriptions, sender, receiver: receiver.into(), stream }
    }

    /// Returns once the subscription is in effect.
    pub(super) async fn subscribe(
        &self,
        uri: &str,
        modern: impl FnOnce(Request) -> Request,
        principal: &Principal,
    ) -> Result<()> {
        let memory =
            self.frontend.legacy_memory.take(principal, OVERHEAD + URI_COPIES * uri.len())?;
        let listen = modern(Filter::default().with_resource(uri).request());
        let mut call = Call::new(self.frontend.endpoint.clone(), listen, principal.clone());
        call.acknowledgement().await?;
        let mut subscriptions = self.subscriptions.lock();
        let limit = self.frontend.limits.concurrent_calls;
        if subscriptions.len() >= limit && !subscriptions.contains_key(uri) {
            let message =
                format!("This session has {limit} subscriptions, the limit (concurrent_calls)");
            return Err(Error::new(Outcome::Denied, message));
        }
        let (sender, subscribed) = (self.sender.clone(), uri.to_owned());
        let relay = Task::spawn(async move {
            let _held = memory;
            while let Some(mut update) = next_change(&mut call).await {
                if update.params.size() > MAX_UPDATE_SIZE {
                    update = Change::Resource(subscribed.clone()).into();
                }
                if sender.send(update).await.is_err() {
                    break;
                }
            }
        });
        subscriptions.insert(uri.to_owned(), relay);
        Ok(())
    }

    pub(super) fn unsubscribe(&self, uri: &str) {
        self.subscriptions.lock().remove(uri);
    }

    pub(super) fn end(&self) {
        self.subscriptions.lock().clear();
        self.replace_stream(None);
    }

    /// Cancels the previous stream. A message may go out on only one, and the newest is the
    /// likeliest to be alive.
    pub(super) fn replace_stream(&self, stream: Option<Arc<Channel>>) {
        if let Some(previous) = std::mem::replace(&mut *self.stream.lock(), stream) {
            previous.cancel();
        }
    }

    /// Sends `caller` the list changes that `listen` asks for, and every resource update.
    pub(super) async fn relay<T>(&self, listen: Request, caller: &Caller) -> T {
        let lists = async {
            loop {
                let (endpoint, principal) = (self.frontend.endpoint.clone(), caller.principal());
                let mut call = Call::new(endpoint, listen.clone(), principal.clone());
                if call.acknowledgement().await.is_err_and(|it| it.outcome() == Outcome::Protocol) {
                    break;
                }
                while let Some(change) = next_change(&mut call).await {
                    caller.notify(change).await;
                }
                tokio::time::sleep(RESUBSCRIBE_DELAY).await;
            }
        };
        let resources = async {
            let mut updates = self.receiver.lock().await;
            while let Some(update) = updates.recv().await {
                caller.notify(update).await;
            }
        };
        tokio::join!(lists, resources);
        std::future::pending().await
    }
}

async fn next_change(call: &mut Call) -> Option<Notification> {
    while let Event::Notification(notification) = call.next().await {
        if Change::of(&notification).is_some() {
            return Some(notification);
        }
    }
    None
}
