//! The sessions at a server that keeps state: which one is a caller's, and its roots.

use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::Ordering;

use futures_util::future::{join, join_all};
use trunkline::client::{Connection, ServerSession};
use trunkline::endpoint::Principal;

use super::Instances;

impl Instances {
    /// The session that this caller's next call would run in, if it exists.
    pub(in crate::upstream) fn session_of(&self, principal: &Principal) -> Option<ServerSession> {
        if !self.has_sessions.load(Ordering::Relaxed) {
            return None;
        }
        let health = self.health.borrow();
        let instance = match health.instances.len() {
            1 => 0,
            _ => self.balancer.lock().affinity_of(principal)?,
        };
        health.instances.get(instance)?.connection()?.session_of(principal)
    }

    /// Until this has seen a connection that keeps state, [`Instances::session_of`] takes no lock.
    pub(in crate::upstream) fn expect_sessions_of(&self, connection: &Connection) {
        self.has_sessions.fetch_or(connection.keeps_state(), Ordering::Relaxed);
    }

    /// Keeps a listener's sessions supplied with their roots, for as long as it is polled.
    pub(crate) async fn follow_roots(&self, listener: &Principal) -> Infallible {
        let mut health = self.health.subscribe();
        loop {
            let connections = Vec::from_iter(health.borrow_and_update().connections().cloned());
            let following = join_all(connections.iter().map(|it| it.follow_roots(listener)));
            tokio::select! {
                (_, never) = join(following, pending()) => return never,
                _ = health.changed() => {}
            }
        }
    }
}
