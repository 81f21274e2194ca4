//! The sessions of a legacy server, for a proxy that keeps copies of their lists.
//!
//! A call may change what its own session lists, so one caller's list is not another's.

use std::fmt;
use std::sync::{Arc, Weak};

use tokio::sync::broadcast::{self, error::RecvError};

use super::connection::Inner;
use super::{Connection, Listing};
use crate::endpoint::{Caller, Principal};
use crate::legacy::outbound::Seat;
use crate::model::{Change, List};
use crate::{Error, Result};

/// Who gets a process or session of their own at a legacy server.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sessions {
    /// Each legacy client's session. A user's other clients share one.
    #[default]
    Client,
    /// Each user.
    User,
}

/// One process or session of a legacy server. Holding this doesn't keep it open.
#[derive(Clone)]
pub struct ServerSession {
    seat: Arc<Seat>,
    connection: Weak<Inner>,
}

/// The list changes that a legacy server announces in sessions that callers have used.
#[derive(Debug)]
pub struct SessionChanges(Option<broadcast::Receiver<(u64, Change)>>);

impl Connection {
    /// The session that this caller has, or would take over with their next call. `None` if they
    /// would start afresh, and for a server that is modern or shared.
    pub fn session_of(&self, principal: &Principal) -> Option<ServerSession> {
        Some(self.session(self.0.server.pool.as_ref()?.seat_of(principal)?))
    }

    /// [`Connection::list`], as it is for a caller who has yet to change anything at the server.
    ///
    /// At a legacy server that takes a session which nobody has used. The result is `None` if there
    /// is none, and either `may_open` is false or none can be opened.
    pub async fn list_unused(
        &self,
        list: List,
        caller: &Caller,
        may_open: bool,
    ) -> Result<Option<Listing>> {
        let Some(pool) = &self.0.server.pool else {
            return self.list(list, caller).await.map(Some);
        };
        while let Some(seat) = pool.unused(may_open).await? {
            let listing = self.session(seat.clone()).list(list).await;
            // A caller may have taken it meanwhile.
            if !seat.announcer.is_used() {
                return listing.map(Some);
            }
        }
        Ok(None)
    }

    /// Subscribes to what changes in single sessions. The rest, and the changes in the session of
    /// [`Principal::local`], come with `subscriptions/listen`.
    pub fn session_changes(&self) -> SessionChanges {
        SessionChanges(self.0.server.pool.as_ref().map(|pool| pool.audience.sessions.subscribe()))
    }

    /// Tells a legacy server of this legacy client's roots as they change, without waiting for the
    /// next call. Poll it while the client listens. For any other pair it returns at once.
    pub async fn follow_roots(&self, principal: &Principal) {
        if let Some(pool) = &self.0.server.pool {
            pool.follow_roots(principal).await;
        }
    }

    fn session(&self, seat: Arc<Seat>) -> ServerSession {
        ServerSession { seat, connection: Arc::downgrade(&self.0) }
    }
}

impl ServerSession {
    /// A number that no other session in this process has.
    pub fn id(&self) -> u64 {
        self.seat.id()
    }

    /// How often the server has said that this list changed, since the session's first use.
    pub fn changes(&self, list: List) -> u64 {
        self.seat.announcer.count(&list.change())
    }

    /// Whether it is over.
    pub fn is_closed(&self) -> bool {
        self.seat.is_closed()
    }

    /// Fetches every page of one of its lists. That doesn't count as using it.
    pub async fn list(&self, list: List) -> Result<Listing> {
        let closed = || Error::transport(format!("{} is closed", self.seat.terms.label));
        let connection = Connection(self.connection.upgrade().ok_or_else(closed)?);
        connection.through(self.seat.clone()).list(list, &Caller::new(Principal::local())).await
    }
}

impl fmt::Debug for ServerSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ServerSession").field(&self.id()).finish()
    }
}

impl SessionChanges {
    /// The next change, after the [id](ServerSession::id) of its session. `None` means that some
    /// were missed. Dropping this future loses nothing.
    pub async fn next(&mut self) -> Option<(u64, Change)> {
        if let Some(changes) = &mut self.0 {
            match changes.recv().await {
                Ok(change) => return Some(change),
                Err(RecvError::Lagged(_)) => return None,
                Err(RecvError::Closed) => {}
            }
        }
        std::future::pending().await
    }
}
