//! `resources/subscribe`, shared by every listener in a session.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::handshake;
use super::seat::Seat;
use crate::legacy::{SUBSCRIBE, UNSUBSCRIBE};
use crate::task::detach;
use crate::transport::link::Link;
use crate::wire::Object;

const PATIENCE: Duration = Duration::from_secs(10);

/// How many listeners each URI has. The lock is held while the server is told, so that it hears of
/// a subscription's end and of the next one's start in that order. No call waits for it.
#[derive(Default)]
pub(super) struct Subscriptions(tokio::sync::Mutex<HashMap<String, usize>>);

impl Subscriptions {
    /// Subscribes a new session to all that the old one was subscribed to.
    pub(super) async fn renew(&self, link: &dyn Link) {
        for uri in self.0.lock().await.keys() {
            tell(link, SUBSCRIBE, uri).await;
        }
    }
}

/// One listener's subscriptions. Dropping it ends those that no other listener has.
pub(super) struct Subscribed {
    seat: Arc<Seat>,
    pub(super) uris: Vec<String>,
}

impl Subscribed {
    /// Leaves out the URIs that the server refuses.
    pub(super) async fn to(
        seat: Arc<Seat>,
        link: &dyn Link,
        wanted: impl IntoIterator<Item = String>,
    ) -> Self {
        let mut subscribed = Self { seat: seat.clone(), uris: Vec::new() };
        let mut listeners = seat.subscriptions.0.lock().await;
        for uri in wanted {
            if listeners.contains_key(&uri) || tell(link, SUBSCRIBE, &uri).await {
                *listeners.entry(uri.clone()).or_default() += 1;
                subscribed.uris.push(uri);
            }
        }
        subscribed
    }
}

impl Drop for Subscribed {
    fn drop(&mut self) {
        let (seat, uris) = (self.seat.clone(), std::mem::take(&mut self.uris));
        detach(async move {
            let mut listeners = seat.subscriptions.0.lock().await;
            for uri in uris {
                if let Some(count @ 2..) = listeners.remove(&uri) {
                    listeners.insert(uri, count - 1);
                } else if let Some(link) = seat.current() {
                    tell(&*link, UNSUBSCRIBE, &uri).await;
                }
            }
        });
    }
}

async fn tell(link: &dyn Link, method: &str, uri: &str) -> bool {
    let told = handshake::request(link, method, Object::new().with("uri", uri));
    matches!(tokio::time::timeout(PATIENCE, told).await, Ok(Ok(_)))
}
