//! A legacy server's sessions, each of which may list what the others don't.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::{join, join_all};
use trunkline::Era;
use trunkline::client::{Connection, ServerSession};
use trunkline::endpoint::Principal;
use trunkline::model::{Change, List};

use super::{Instance, Need, Upstream};

/// A list has changed in one session.
#[derive(Clone)]
pub(crate) struct SessionChange {
    pub(crate) server: String,
    session: u64,
    pub(crate) change: Change,
}

impl Upstream {
    /// The session that this caller's next call would run in, if it exists.
    pub(super) fn session_of(&self, principal: &Principal) -> Option<ServerSession> {
        if !self.has_sessions.load(Ordering::Relaxed) {
            return None;
        }
        let health = self.health.borrow();
        let instance = match health.instances.len() {
            1 => 0,
            _ => self.balancer.lock().home_of(principal)?,
        };
        health.instances.get(instance)?.connection()?.session_of(principal)
    }

    /// Passes on the changes in this connection's sessions, for as long as it is polled.
    pub(super) async fn hear_sessions(&self, connection: &Connection) -> Infallible {
        self.has_sessions.fetch_or(connection.era() == Era::Legacy, Ordering::Relaxed);
        let mut changes = connection.session_changes();
        loop {
            match changes.next().await {
                Some((session, change)) => self.changed_in(session, change),
                None => List::ALL.into_iter().for_each(|list| self.announce(list.change())),
            }
        }
    }

    /// Keeps a listener's sessions supplied with their roots, for as long as it is polled.
    pub(crate) async fn follow_roots(&self, listener: &Principal) -> Infallible {
        let mut health = self.health.subscribe();
        loop {
            let connections = Vec::from_iter(
                health
                    .borrow_and_update()
                    .instances
                    .iter()
                    .filter_map(Instance::connection)
                    .cloned(),
            );
            let following = join_all(connections.iter().map(|it| it.follow_roots(listener)));
            tokio::select! {
                (_, never) = join(following, pending()) => return never,
                _ = health.changed() => {}
            }
        }
    }

    /// Nothing says whether the change is that session's alone, so everyone's copy is in doubt too.
    pub(super) fn changed_in(&self, session: u64, change: Change) {
        lists_of(&change).for_each(|list| self.expire(list));
        self.announce_in(session, change);
    }

    pub(super) fn announce_in(&self, session: u64, change: Change) {
        let change = SessionChange { server: self.name().into(), session, change };
        let _nobody_listens = self.shared.session_changes.send(change);
    }

    /// Whether a change is in this listener's own session. For one who has none, it finds out
    /// whether the list has changed for everyone, and if so that is announced.
    pub(crate) async fn is_for(self: &Arc<Self>, it: &SessionChange, listener: &Principal) -> bool {
        if let Some(own) = self.session_of(listener) {
            return own.id() == it.session;
        }
        for list in lists_of(&it.change).filter(|list| self.inventory(*list, listener).is_some()) {
            self.refresh(list, listener, Need::FreshIfQuick).await;
        }
        false
    }
}

fn lists_of(change: &Change) -> impl Iterator<Item = List> {
    List::ALL.into_iter().filter(move |list| list.change() == *change)
}
