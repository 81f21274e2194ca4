//! Setting up a [`Client`].

use std::sync::Arc;
use std::time::Duration;

use super::callbacks::{AskHandlers, Callback, Callbacks};
use super::handle::Shared;
use super::{Client, Connector, Target};
use crate::model::{Answer, Ask, AskKind, Capabilities};
use crate::trace::Tracer;
use crate::wire::Notification;
use crate::{Era, Limits, Result};

/// The settings of a [`Client`] that isn't connected yet. See [`Client::builder`].
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    connector: Connector,
    ask_handlers: AskHandlers,
    capabilities: Option<Capabilities>,
    on_notification: Option<Callback<Notification>>,
    uses_cache: bool,
    legacy_list_ttl: Option<Duration>,
}

impl ClientBuilder {
    pub(super) fn new(target: Target) -> Self {
        Self {
            connector: Connector::new(target),
            ask_handlers: AskHandlers::default(),
            capabilities: None,
            on_notification: None,
            uses_cache: true,
            legacy_list_ttl: None,
        }
    }

    /// Declares that the client answers these kinds of ask, and answers them with `answer`.
    ///
    /// An error from `answer` ends the call. Where an accepted form leaves out a field that has a
    /// default, the default is sent.
    pub fn on_ask<F>(
        mut self,
        kinds: &[AskKind],
        answer: impl Fn(Ask) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Answer>> + Send + 'static,
    {
        self.ask_handlers.add(kinds, Arc::new(move |ask| Box::pin(answer(ask))));
        self
    }

    /// Receives every call's notifications, and changes to the server's lists. It must not block.
    pub fn on_notification(
        mut self,
        callback: impl Fn(Notification) + Send + Sync + 'static,
    ) -> Self {
        self.on_notification = Some(Arc::new(callback));
        self
    }

    /// Declares these capabilities, such as an extension, in place of those that
    /// [`on_ask`](Self::on_ask) implies.
    pub fn capabilities(mut self, capabilities: Capabilities) -> Self {
        self.capabilities = Some(capabilities);
        self
    }

    /// Fetches every list and resource anew, whatever the server's hints allow.
    pub fn without_cache(mut self) -> Self {
        self.uses_cache = false;
        self
    }

    /// Reuses a legacy server's lists for this long, or until it announces a change. Such a server
    /// gives no `ttlMs`, so by default they are fetched each time.
    pub fn legacy_list_ttl(mut self, ttl: Duration) -> Self {
        self.legacy_list_ttl = Some(ttl);
        self
    }

    /// The server's name in error messages.
    pub fn name(self, name: &str) -> Self {
        Self { connector: self.connector.name(name), ..self }
    }

    /// See [`Connector::redact`].
    pub fn redact(self, redact: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self { connector: self.connector.redact(redact), ..self }
    }

    /// The name and version that the client reports to the server.
    pub fn info(self, name: &str, version: &str) -> Self {
        Self { connector: self.connector.info(name, version), ..self }
    }

    /// Records the traffic and the server's stderr, on links between parties of these names.
    pub fn trace(self, tracer: &Tracer, client: &str, server: &str) -> Self {
        Self { connector: self.connector.trace(tracer, client, server), ..self }
    }

    /// Speaks one era, instead of detecting the server's.
    pub fn era(self, era: Era) -> Self {
        Self { connector: self.connector.era(era), ..self }
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { connector: self.connector.limits(limits), ..self }
    }

    /// How long a request may go without an answer or progress.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { connector: self.connector.timeout(timeout), ..self }
    }

    /// How long a request may take, whatever its progress.
    pub fn max_time(self, max_time: Duration) -> Self {
        Self { connector: self.connector.max_time(max_time), ..self }
    }

    /// How long the server may take to start and answer its first request.
    pub fn startup_timeout(self, timeout: Duration) -> Self {
        Self { connector: self.connector.startup_timeout(timeout), ..self }
    }

    /// Starts the server or connects to it, and discovers what it offers.
    pub async fn connect(self) -> Result<Client> {
        let capabilities = self.capabilities.unwrap_or_else(|| self.ask_handlers.capabilities());
        let connection = self.connector.capabilities(capabilities).connect().await?;
        let default_ttl = self.legacy_list_ttl.filter(|_| connection.era() == Era::Legacy);
        let shared = Shared {
            connection,
            ask_handlers: self.ask_handlers,
            uses_cache: self.uses_cache,
            default_ttl,
            cache: Arc::default(),
            schema_lookup: Default::default(),
            list_watcher: Default::default(),
        };
        let callbacks =
            Callbacks { any_notification: self.on_notification, ..Callbacks::default() };
        let client = Client { shared: Arc::new(shared), callbacks };
        if client.callbacks.any_notification.is_some() {
            client.watch_lists().await;
        }
        Ok(client)
    }
}

debug_struct!(ClientBuilder, connector);
