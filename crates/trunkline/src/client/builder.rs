//! Setting up a [`Client`].

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::asks::Answerers;
use super::calls::Calls;
use super::observers::{Callback, Observers};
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
    answerers: Answerers,
    capabilities: Option<Capabilities>,
    on_notification: Option<Callback<Notification>>,
    caches: bool,
    legacy_list_ttl: Option<Duration>,
}

impl ClientBuilder {
    pub(super) fn new(target: Target) -> Self {
        Self {
            connector: Connector::new(target),
            answerers: Answerers::default(),
            capabilities: None,
            on_notification: None,
            caches: true,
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
        self.answerers.add(kinds, Arc::new(move |ask| Box::pin(answer(ask))));
        self
    }

    /// Hears every call's notifications, and changes to the server's lists. It must not block.
    pub fn on_notification(mut self, hear: impl Fn(Notification) + Send + Sync + 'static) -> Self {
        self.on_notification = Some(Arc::new(hear));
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
        self.caches = false;
        self
    }

    /// Reuses a legacy server's lists for this long, or until it announces a change. Such a server
    /// gives no `ttlMs`, so by default they are fetched each time.
    pub fn legacy_list_ttl(mut self, ttl: Duration) -> Self {
        self.legacy_list_ttl = Some(ttl);
        self
    }

    /// What errors call the server.
    pub fn name(self, name: &str) -> Self {
        Self { connector: self.connector.name(name), ..self }
    }

    /// See [`Connector::redact`].
    pub fn redact(self, redact: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self { connector: self.connector.redact(redact), ..self }
    }

    /// What the client calls itself.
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

    /// How long the server may take to start and say what it is.
    pub fn startup_timeout(self, timeout: Duration) -> Self {
        Self { connector: self.connector.startup_timeout(timeout), ..self }
    }

    /// Starts or reaches the server, and learns what it is.
    pub async fn connect(self) -> Result<Client> {
        let capabilities = self.capabilities.unwrap_or_else(|| self.answerers.capabilities());
        let (limits, timeout) = (self.connector.terms.limits, self.connector.patience.timeout);
        let connection = self.connector.capabilities(capabilities.clone()).connect().await?;
        let legacy_list_ttl = self.legacy_list_ttl.filter(|_| connection.era() == Era::Legacy);
        let calls = Calls { connection, capabilities, answerers: self.answerers, limits, timeout };
        let observers = Observers::hearing(self.on_notification);
        Ok(Client::start(calls, observers, self.caches, legacy_list_ttl).await)
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("connector", &self.connector).finish_non_exhaustive()
    }
}
