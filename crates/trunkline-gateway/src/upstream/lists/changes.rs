//! Announcing that a list has changed, for everyone or in one session at the server.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep_until;
use trunkline::client::Connection;
use trunkline::endpoint::Principal;
use trunkline::model::{Change, List};

use super::{Lists, Refresh};
use crate::upstream::SessionChange;
use crate::upstream::pace::Pace;

/// Each change that is passed on makes every client list again. After a burst, the changes within
/// this time are passed on together.
const ANNOUNCE_INTERVAL: Duration = Duration::from_millis(250);
const ANNOUNCE_BURST: u32 = 64;

#[derive(Default)]
pub(super) struct Announcements {
    pace: Pace,
    /// Each with the session that it is for, if not for everyone.
    waiting: HashSet<(Option<u64>, Change)>,
}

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
    pub(in crate::upstream) fn changed(self: &Arc<Self>, change: Change) {
        if lists_of(&change).inspect(|list| self.invalidate(*list)).count() > 0 {
            self.announce_paced(None, change);
        }
    }

    /// For a change that the server can cause at will. None is lost, but repeats are merged.
    pub(in crate::upstream) fn announce_paced(
        self: &Arc<Self>,
        session: Option<u64>,
        change: Change,
    ) {
        let mut announcements = self.announcements.lock();
        if !announcements.waiting.is_empty() {
            announcements.waiting.insert((session, change));
            return;
        }
        let blocked_until = announcements.pace.blocked_until(ANNOUNCE_INTERVAL * ANNOUNCE_BURST);
        announcements.pace.charge(ANNOUNCE_INTERVAL);
        let Some(until) = blocked_until else {
            drop(announcements);
            return self.announce_to(session, change);
        };
        announcements.waiting.insert((session, change));
        let lists = self.clone();
        self.instances.settings.runtime.spawn(async move {
            sleep_until(until).await;
            let waiting = std::mem::take(&mut lists.announcements.lock().waiting);
            waiting.into_iter().for_each(|(session, change)| lists.announce_to(session, change));
        });
    }

    fn announce_to(&self, session: Option<u64>, change: Change) {
        match session {
            Some(session) => self.announce_in_session(session, change),
            None => self.announce(change),
        }
    }

    /// Passes on the changes in this connection's sessions, for as long as it is polled.
    pub(in crate::upstream) async fn relay_session_changes(
        self: &Arc<Self>,
        connection: &Connection,
    ) -> Infallible {
        self.instances.expect_sessions_of(connection);
        let mut changes = connection.session_changes();
        loop {
            match changes.next().await {
                Some((session, change)) => self.session_changed(session, change),
                None => {
                    List::ALL.into_iter().for_each(|list| self.announce_paced(None, list.change()))
                }
            }
        }
    }

    /// Nothing says whether the change is that session's alone, so everyone's copy expires too.
    pub(super) fn session_changed(self: &Arc<Self>, session: u64, change: Change) {
        lists_of(&change).for_each(|list| self.expire(list));
        self.announce_paced(Some(session), change);
    }

    pub(super) fn announce_in_session(&self, session: u64, change: Change) {
        let (server, signal) = (self.instances.name().into(), change.clone());
        let _no_listeners =
            self.events.session_changes.send(SessionChange { server, session, change });
        self.events.session_signals.announce(signal);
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
