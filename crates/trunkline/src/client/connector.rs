//! The choices that are made before connecting.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use super::connection::Patience;
use super::undeclared::Undeclared;
use super::{Connection, Sessions, Target};
use crate::legacy::outbound::Terms;
use crate::model::Capabilities;
use crate::trace::{Parties, Tracer};
use crate::transport::link::Label;
use crate::wire::Object;
use crate::{Era, Error, Limits, Outcome, Result};

/// Longer than any program runs, and short enough to add to any instant.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Opens [`Connection`]s to one server.
#[derive(Debug, Clone)]
#[must_use]
pub struct Connector {
    pub(super) target: Target,
    pub(super) terms: Terms,
    pub(super) patience: Patience,
    finds_undeclared_lists: bool,
}

impl Connector {
    /// Detects the server's era, and declares no capabilities.
    pub fn new(target: impl Into<Target>) -> Self {
        let target = target.into();
        let terms = Terms {
            label: Label::default(),
            era: Era::Auto,
            capabilities: Capabilities::default(),
            client: Object::new()
                .with("name", "trunkline")
                .with("version", env!("CARGO_PKG_VERSION"))
                .into(),
            limits: Limits::default(),
            shared: false,
            sessions: Sessions::default(),
            startup_timeout: Duration::from_secs(120),
        };
        let patience =
            Patience { timeout: Duration::from_secs(120), max_time: Duration::from_secs(3600) };
        let shown = target.shown.clone();
        let connector = Self { target, terms, patience, finds_undeclared_lists: false };
        if shown.is_empty() { connector } else { connector.name(&shown) }
    }

    /// What errors call the server. The default is its command or its URL.
    pub fn name(mut self, name: &str) -> Self {
        self.terms.label.name = format!("server {name:?}").into();
        self
    }

    /// Takes secrets out of the server's stderr, stray output and log messages before they are
    /// logged or put in an error. `redact` gets one line at a time, or a program's command line.
    pub fn redact(mut self, redact: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        self.terms.label.redact = Arc::new(redact);
        self
    }

    /// Records the traffic and the server's stderr, on links between parties of these names.
    pub fn trace(mut self, tracer: &Tracer, client: &str, server: &str) -> Self {
        self.terms.label.trace = Some(Parties::new(tracer, client, server));
        self
    }

    /// Speaks one era only.
    pub fn era(mut self, era: Era) -> Self {
        self.terms.era = era;
        self
    }

    /// What is declared when connecting and listing. Any other request carries its own.
    pub fn capabilities(mut self, capabilities: Capabilities) -> Self {
        self.terms.capabilities = capabilities;
        self
    }

    /// What the client calls itself.
    pub fn info(mut self, name: &str, version: &str) -> Self {
        self.terms.client = Object::new().with("name", name).with("version", version).into();
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.terms.limits = limits;
        self
    }

    /// Lets all principals share one process or session of a legacy server, which is then offered
    /// no asks. By default each has their own.
    pub fn shared(mut self, shared: bool) -> Self {
        self.terms.shared = shared;
        self
    }

    /// Who gets a process or session of their own at a legacy server that isn't shared.
    pub fn sessions(mut self, sessions: Sessions) -> Self {
        self.terms.sessions = sessions;
        self
    }

    /// On connecting, asks for each list that the server doesn't declare. One that has items is
    /// added to the capabilities in its discovery. Default: off.
    pub fn find_undeclared_lists(mut self, find: bool) -> Self {
        self.finds_undeclared_lists = find;
        self
    }

    /// How long a call may go without progress. Default: 2 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.patience.timeout = timeout.min(FOREVER);
        self
    }

    /// How long a call may take, whatever its progress. Default: 1 hour.
    pub fn max_time(mut self, max_time: Duration) -> Self {
        self.patience.max_time = max_time.min(FOREVER);
        self
    }

    /// How long the server may take to start and answer. Default: 2 minutes.
    pub fn startup_timeout(mut self, timeout: Duration) -> Self {
        self.terms.startup_timeout = timeout;
        self
    }

    /// Starts or reaches the server, and learns what it offers.
    pub async fn connect(&self) -> Result<Connection> {
        self.connect_until(std::future::pending()).await
    }

    /// Like [`Connector::connect`], but gives up as `cancelled` when `stop` completes. Unlike
    /// dropping the future, that waits until a process which was started is gone.
    pub async fn connect_until(&self, stop: impl Future<Output = ()>) -> Result<Connection> {
        let stop = async {
            stop.await;
            Error::new(
                Outcome::Cancelled,
                format!("connecting to {} was given up", self.terms.label),
            )
        };
        let (terms, mut stop) = (&self.terms, pin!(stop));
        let mut server = Box::pin(self.target.establish(terms, &mut stop)).await?;
        let mut undeclared = Undeclared::default();
        if self.finds_undeclared_lists {
            let found = tokio::select! {
                found = Box::pin(Undeclared::find(&server, terms)) => Ok(found),
                error = &mut stop => Err(error),
            };
            // Some servers exit on a method that they don't know.
            if found.is_err() || server.remote.closed().now_or_never().is_some() {
                server.remote.close().await;
                undeclared = found?;
                server = Box::pin(self.target.establish(terms, &mut stop)).await?;
            } else {
                undeclared = found?;
            }
        }
        Ok(Connection::new(server, terms.clone(), undeclared, self.patience))
    }
}
