//! Opening a session's link, and replacing it when the server forgets the session or must restart.

use std::sync::Arc;

use antidote::Mutex;
use futures_util::future::join_all;

use super::adapter::LegacyServer;
use super::handshake;
use super::session::Session;
use crate::client::pool::{LIST_CHANGES, Pooled};
use crate::time::timeout;
use crate::transport::link::{Dialer, Label, Link};
use crate::transport::multiplexer::Multiplexer;
use crate::{Error, Result};

impl Session {
    pub(super) fn current_link(&self) -> Option<Arc<dyn Link>> {
        self.link.borrow().clone()
    }

    /// The session's link, opened if this is its first use.
    pub(super) async fn link(&self) -> Result<Arc<dyn Link>> {
        match self.current_link() {
            Some(link) => Ok(link),
            None => Box::pin(self.reconnect(None)).await,
        }
    }

    pub(super) fn close_link(&self) -> Option<Arc<dyn Link>> {
        self.link.send_replace(None).inspect(|link| link.multiplexer().begin_closing())
    }

    /// Opens a link in place of `stale`, unless another call has done so meanwhile.
    pub(super) async fn reconnect(&self, stale: Option<&Arc<dyn Link>>) -> Result<Arc<dyn Link>> {
        let LegacyServer { options, version, links, .. } = &*self.server;
        let opening = self.opening.lock().await;
        let is_new = |link: &Arc<dyn Link>| stale.is_none_or(|stale| !Arc::ptr_eq(link, stale));
        if let Some(link) = self.current_link().filter(is_new) {
            return Ok(link);
        }
        self.ended.get().cloned().map_or(Ok(()), Err)?;
        let link = links.dial().await?;
        let opened = timeout(options.startup_timeout, async {
            let initialized = handshake::initialize(&*link, options, version).await?;
            self.begin(link.clone(), initialized.version).await
        });
        opened
            .await
            .map_err(|_| handshake::too_slow(options))?
            .map_err(handshake::not_connected)?;
        drop(opening);
        if stale.is_some() {
            // The server has probably restarted, and anything may have changed.
            self.subscriptions.renew(&*link).await;
            LIST_CHANGES.into_iter().for_each(|change| self.usage.announce(change));
        }
        Ok(link)
    }

    /// Starts over in a new process or session, with none of the old one's state.
    pub(super) async fn restart(self: &Arc<Self>) -> Result<()> {
        let (session, stale) = (self.clone(), self.close_link());
        self.parked.clear();
        // In a task, so that a caller who cancels doesn't leave the session without a link.
        let restarting = tokio::spawn(async move {
            session.reconnect(stale.as_ref()).await.inspect_err(|error| session.end(error.clone()))
        });
        let link = restarting.await.map_err(|_| self.server.options.label.closed())??;
        self.roots.catch_up(&*link).await;
        Ok(())
    }

    /// Reconnects whenever the server forgets the session, for a subscriber who makes no calls that
    /// would do so. Returns why that failed.
    pub(super) async fn keep_open(self: &Arc<Self>) -> Error {
        loop {
            let session_expired = |link: Arc<dyn Link>| async move {
                link.session_expired().await;
                link
            };
            let (link, session) = (self.on_current_link(session_expired).await, self.clone());
            // In a task, since a subscriber that stopped reading would hold the lock against every call.
            let reconnecting = tokio::spawn(async move { session.reconnect(Some(&link)).await });
            if let Ok(Err(error)) = reconnecting.await {
                return error;
            }
        }
    }

    /// Waits for `event` on the session's link, and starts over whenever the link is replaced.
    pub(super) async fn on_current_link<F: Future>(
        &self,
        event: impl Fn(Arc<dyn Link>) -> F,
    ) -> F::Output {
        let mut links = self.link.subscribe();
        loop {
            let Some(link) = links.borrow_and_update().clone() else {
                let _ = links.changed().await;
                continue;
            };
            tokio::select! {
                biased;
                _ = links.changed() => {}
                output = event(link) => return output,
            }
        }
    }
}

/// Every link to one server, so that closing leaves no process behind. A session knows only its
/// current link, and one that was evicted, replaced or abandoned in its handshake may still run.
pub(super) struct Links {
    dialer: Arc<dyn Dialer>,
    label: Label,
    opened: Mutex<LiveLinks>,
}

struct LiveLinks {
    live: Vec<Arc<Multiplexer>>,
    is_closed: bool,
}

impl Links {
    pub(super) fn new(dialer: Arc<dyn Dialer>, first: &dyn Link, label: Label) -> Self {
        let opened = LiveLinks { live: vec![first.multiplexer().clone()], is_closed: false };
        Self { dialer, label, opened: Mutex::new(opened) }
    }

    /// First waits for closing links, which may hold a lock or a port that the new one needs.
    pub(super) async fn dial(&self) -> Result<Arc<dyn Link>> {
        let mut closing = self.opened.lock().live.clone();
        closing.retain(|it| *it.closing.borrow());
        join_all(closing.iter().map(|it| it.reason())).await;
        let mut opened = self.opened.lock();
        if opened.is_closed {
            return Err(self.label.closed());
        }
        let link = self.dialer.dial()?;
        opened.live.retain(|it| it.ending().is_none());
        opened.live.push(link.multiplexer().clone());
        Ok(link)
    }

    /// Closes every link at once. The future completes when the last has ended.
    pub(super) fn close(&self) -> impl Future<Output = ()> + use<> {
        let mut opened = self.opened.lock();
        opened.is_closed = true;
        let live = opened.live.clone();
        live.iter().for_each(|it| it.begin_closing());
        async move { drop(join_all(live.iter().map(|it| it.reason())).await) }
    }
}
