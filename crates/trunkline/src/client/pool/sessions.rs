//! The pool as a proxy sees it: each session of a server that keeps state, and its lists.
//!
//! A call may change what its own session lists, so one caller's list is not another's.

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use tokio::sync::broadcast::{self, error::RecvError};

use super::Pooled;
use crate::Result;
use crate::client::connection::Inner;
use crate::client::{Connection, Listing};
use crate::endpoint::{Caller, Principal};
use crate::legacy::outbound::Established;
use crate::model::{Change, List};
use crate::transport::link::Label;

/// Who gets a process or session of their own at a server that [keeps state](Connection::keeps_state).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sessions {
    /// Each legacy client's session. A user's other clients share one.
    #[default]
    Client,
    /// Each user.
    User,
}

/// One process or session of a server. Holding this doesn't keep it open.
#[derive(Clone)]
pub struct ServerSession {
    pooled: Arc<dyn Pooled>,
    label: Label,
    connection: Weak<Inner>,
}

/// The list changes that a server announces in sessions that callers have used.
#[derive(Debug)]
pub struct SessionChanges(pub(crate) Option<broadcast::Receiver<(u64, Change)>>);

impl Connection {
    /// The session that this caller has, or would take over with their next call. `None` if they
    /// would start afresh, and for a server that is shared or keeps no state.
    pub fn session_of(&self, principal: &Principal) -> Option<ServerSession> {
        Some(self.session(self.0.server.pool()?.used_by(principal)?))
    }

    /// [`Connection::list`], as a caller who hasn't changed anything at the server would see it.
    ///
    /// If the server keeps state, that needs a session which nobody has used. The result is `None` if
    /// there is none, and either `may_open` is false or none can be opened.
    pub async fn list_unused(
        &self,
        list: List,
        caller: &Caller,
        may_open: bool,
    ) -> Result<Option<Listing>> {
        let Some(pool) = self.0.server.pool() else {
            return self.list(list, caller).await.map(Some);
        };
        while let Some(pooled) = pool.unused(may_open).await? {
            let listing = self.session(pooled.clone()).list(list).await;
            // A caller may have taken it meanwhile.
            if !pooled.usage().is_used() {
                return listing.map(Some);
            }
        }
        Ok(None)
    }

    /// Subscribes to what changes in single sessions. The rest, and the changes in the session of
    /// [`Principal::local`], come with `subscriptions/listen`.
    pub fn session_changes(&self) -> SessionChanges {
        SessionChanges(self.0.server.pool().map(|pool| pool.subscribers.by_connection.subscribe()))
    }

    /// Tells a legacy server of this legacy client's roots as they change, without waiting for the
    /// next call. Poll it while the client listens. For any other pair it returns at once.
    pub async fn follow_roots(&self, principal: &Principal) {
        if let Some(adapter) = &self.0.server.adapter {
            adapter.follow_roots(principal).await;
        }
    }

    fn session(&self, pooled: Arc<dyn Pooled>) -> ServerSession {
        let label = self.0.options.label.clone();
        ServerSession { pooled, label, connection: Arc::downgrade(&self.0) }
    }
}

impl ServerSession {
    /// A number that no other session in this process has.
    pub fn id(&self) -> u64 {
        self.pooled.usage().id
    }

    /// How often the server has said that this list changed, since the session's first use.
    pub fn changes(&self, list: List) -> u64 {
        self.pooled.usage().change_count(&list.change()).map_or(0, |it| it.load(Ordering::SeqCst))
    }

    /// Whether it has closed.
    pub fn is_closed(&self) -> bool {
        self.pooled.is_closed()
    }

    /// Fetches every page of one of its lists. That doesn't count as using it.
    pub async fn list(&self, list: List) -> Result<Listing> {
        let Inner { server, options, undeclared } =
            &*self.connection.upgrade().ok_or_else(|| self.label.closed())?;
        // A copy of the connection that sends every request to this session.
        let (remote, discovery) = (self.pooled.clone(), server.discovery.clone());
        let server = Established { remote, discovery, version: server.version, adapter: None };
        let inner = Inner { server, options: options.clone(), undeclared: undeclared.clone() };
        Connection(Arc::new(inner)).list(list, &Caller::new(Principal::local())).await
    }
}

impl fmt::Debug for ServerSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ServerSession").field(&self.id()).finish()
    }
}

impl SessionChanges {
    /// The next change, with the [id](ServerSession::id) of its session. `None` means that some
    /// were missed. This is cancel safe.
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
