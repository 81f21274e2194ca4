//! Opening a session's link, and replacing it when the server forgets the session or must restart.

use std::sync::Arc;

use super::adapter::LegacyServer;
use super::handshake;
use super::session::Session;
use crate::client::pool::{LIST_CHANGES, Pooled};
use crate::time::timeout;
use crate::transport::link::Link;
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
        if let Some(stale) = stale.filter(|it| !*it.multiplexer().closing.borrow()) {
            links.forget(&**stale);
        }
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
