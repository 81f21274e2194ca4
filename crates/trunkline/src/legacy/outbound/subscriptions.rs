//! `resources/subscribe`, shared by every listener in a session.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::handshake;
use super::session::Session;
use crate::legacy::{SUBSCRIBE, UNSUBSCRIBE};
use crate::task::detach;
use crate::transport::link::Link;
use crate::wire::Object;

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);

/// The number of listeners for each URI. The lock is held while the server is told, so that an
/// unsubscribe and the next subscribe arrive in order. No call waits for it.
#[derive(Default)]
pub(super) struct Subscriptions(tokio::sync::Mutex<HashMap<String, usize>>);

impl Subscriptions {
    /// Subscribes a new session to all that the old one was subscribed to.
    pub(super) async fn renew(&self, link: &dyn Link) {
        for uri in self.0.lock().await.keys() {
            send(link, SUBSCRIBE, uri).await;
        }
    }
}

/// One listener's subscriptions. Dropping it ends those that no other listener has.
pub(super) struct Subscribed {
    session: Arc<Session>,
    pub(super) uris: Vec<String>,
}

impl Subscribed {
    /// Leaves out the URIs that the server refuses.
    pub(super) async fn to(
        session: Arc<Session>,
        link: &dyn Link,
        wanted: impl IntoIterator<Item = String>,
    ) -> Self {
        let mut subscribed = Self { session: session.clone(), uris: Vec::new() };
        let mut listeners = session.subscriptions.0.lock().await;
        for uri in wanted {
            if listeners.contains_key(&uri) || send(link, SUBSCRIBE, &uri).await {
                *listeners.entry(uri.clone()).or_default() += 1;
                subscribed.uris.push(uri);
            }
        }
        subscribed
    }
}

impl Drop for Subscribed {
    fn drop(&mut self) {
        if self.uris.is_empty() {
            return;
        }
        let (session, uris) = (self.session.clone(), std::mem::take(&mut self.uris));
        detach(async move {
            let mut listeners = session.subscriptions.0.lock().await;
            for uri in uris {
                if let Some(count @ 2..) = listeners.remove(&uri) {
                    listeners.insert(uri, count - 1);
                } else if let Some(link) = session.current_link() {
                    send(&*link, UNSUBSCRIBE, &uri).await;
                }
            }
        });
    }
}

async fn send(link: &dyn Link, method: &str, uri: &str) -> bool {
    let sent = handshake::request(link, method, Object::new().with("uri", uri));
    matches!(crate::time::timeout(SUBSCRIBE_TIMEOUT, sent).await, Ok(Ok(_)))
}
