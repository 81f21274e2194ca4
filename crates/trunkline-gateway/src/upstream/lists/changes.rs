//! Announcing that a list has changed, for everyone or in one session at the server.

use std::convert::Infallible;
use std::sync::Arc;

use trunkline::client::Connection;
use trunkline::endpoint::Principal;
use trunkline::model::{Change, List};

use super::{Lists, Refresh};
use crate::upstream::SessionChange;

impl Lists {
    pub(crate) fn announce(&self, change: Change) {
        self.changes.announce(change.clone());
        self.events.list_changes.announce(change);
    }

    pub(crate) fn announce_all(&self) {
        for change in [Change::Tools, Change::Prompts, Change::Resources] {
            self.announce(change);
        }
    }

    /// Invalidates the lists that the server says have changed, and tells clients.
    pub(in crate::upstream) fn changed(&self, change: Change) {
        if lists_of(&change).inspect(|list| self.invalidate(*list)).count() > 0 {
            self.announce(change);
        }
    }

    /// Passes on the changes in this connection's sessions, for as long as it is polled.
    pub(in crate::upstream) async fn relay_session_changes(
        &self,
        connection: &Connection,
    ) -> Infallible {
        self.instances.expect_sessions_of(connection);
        let mut changes = connection.session_changes();
        loop {
            match changes.next().await {
                Some((session, change)) => self.session_changed(session, change),
                None => List::ALL.into_iter().for_each(|list| self.announce(list.change())),
            }
        }
    }

    /// Nothing says whether the change is that session's alone, so everyone's copy expires too.
    pub(super) fn session_changed(&self, session: u64, change: Change) {
        lists_of(&change).for_each(|list| self.expire(list));
        self.announce_in_session(session, change);
    }

    pub(super) fn announce_in_session(&self, session: u64, change: Change) {
        let change = SessionChange { server: self.instances.name().into(), session, change };
        let _no_listeners = self.events.session_changes.send(change);
    }

    /// Whether a change is in this listener's own session. For a listener without one, the list is
    /// fetched again, which announces it if it has changed for everyone.
    pub(crate) async fn concerns(
        self: &Arc<Self>,
        it: &SessionChange,
        listener: &Principal,
    ) -> bool {
        if let Some(own) = self.instances.session_of(listener) {
            return own.id() == it.session;
        }
        for list in lists_of(&it.change).filter(|list| self.cached(*list, listener).is_some()) {
            self.refresh(list, listener, Refresh::IfExpiredAndQuick).await;
        }
        false
    }
}

fn lists_of(change: &Change) -> impl Iterator<Item = List> {
    List::ALL.into_iter().filter(move |list| list.change() == *change)
}
