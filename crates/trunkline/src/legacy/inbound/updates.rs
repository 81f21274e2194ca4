//! List changes and `resources/subscribe`, made from `subscriptions/listen`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use antidote::Mutex;
use tokio::sync::mpsc;

use crate::endpoint::{Call, Caller, Canceller, Endpoint, Event, Principal};
use crate::model::Change;
use crate::task::Task;
use crate::wire::{Notification, Request};
use crate::{Error, Outcome, Result};

/// Resource updates kept while the client has no stream open. Further ones wait at the endpoint.
const BACKLOG: usize = 32;
const PAUSE_BEFORE_LISTENING_AGAIN: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Updates {
    endpoint: Arc<dyn Endpoint>,
    subscriptions: Mutex<HashMap<String, Task>>,
    most_subscriptions: usize,
    sender: mpsc::Sender<Notification>,
    /// Whichever stream holds this is the one that carries updates.
    receiver: tokio::sync::Mutex<mpsc::Receiver<Notification>>,
    stream: Mutex<Option<Canceller>>,
}

impl Updates {
    pub(super) fn new(endpoint: Arc<dyn Endpoint>, most_subscriptions: usize) -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let (subscriptions, stream) = Default::default();
        Self {
            endpoint,
            subscriptions,
            most_subscriptions,
            sender,
            receiver: receiver.into(),
            stream,
        }
    }

    /// Returns once the subscription is in effect.
    pub(super) async fn subscribe(
        &self,
        uri: &str,
        listen: Request,
        principal: &Principal,
    ) -> Result<()> {
        let mut call = Call::new(self.endpoint.clone(), listen, principal.clone());
        call.acknowledgement().await?;
        let mut subscriptions = self.subscriptions.lock();
        let limit = self.most_subscriptions;
        if subscriptions.len() >= limit && !subscriptions.contains_key(uri) {
            let message =
                format!("This session has {limit} subscriptions, the limit (concurrent_calls)");
            return Err(Error::new(Outcome::Denied, message));
        }
        let sender = self.sender.clone();
        let relay = Task::spawn(async move {
            while let Some(change) = next_change(&mut call).await
                && sender.send(change).await.is_ok()
            {}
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

    /// A message may go out on one stream only, and the newest is the likeliest to be alive.
    pub(super) fn replace_stream(&self, stream: Option<Canceller>) {
        if let Some(older) = std::mem::replace(&mut *self.stream.lock(), stream) {
            older.cancel();
        }
    }

    /// Sends `caller` the list changes that `listen` asks for, and every resource update.
    pub(super) async fn relay<T>(&self, listen: Request, caller: &Caller) -> T {
        let lists = async {
            loop {
                let mut call =
                    Call::new(self.endpoint.clone(), listen.clone(), caller.principal().clone());
                if call.acknowledgement().await.is_err_and(|it| it.outcome() == Outcome::Protocol) {
                    break;
                }
                while let Some(change) = next_change(&mut call).await {
                    caller.notify(change).await;
                }
                tokio::time::sleep(PAUSE_BEFORE_LISTENING_AGAIN).await;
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
