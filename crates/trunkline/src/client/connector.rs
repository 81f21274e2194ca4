//! The options for connecting to a server, and connecting with them.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use super::connection::Inner;
use super::undeclared_lists::UndeclaredLists;
use super::{Connection, Sessions, Target};
use crate::model::Capabilities;
use crate::time::MAX_TIMEOUT;
use crate::trace::{LinkTracer, Tracer};
use crate::transport::link::Label;
use crate::wire::{Object, Raw, Request};
use crate::{Era, Error, Limits, Outcome, Result};

/// Opens [`Connection`]s to one server.
#[derive(Debug, Clone)]
#[must_use]
pub struct Connector {
    target: Target,
    options: ConnectOptions,
}

#[derive(Debug, Clone)]
pub(crate) struct ConnectOptions {
    pub(crate) label: Label,
    pub(crate) era: Era,
    pub(crate) capabilities: Capabilities,
    pub(crate) client_info: Raw,
    pub(crate) limits: Limits,
    pub(crate) shared: bool,
    pub(crate) sessions: Sessions,
    pub(crate) startup_timeout: Duration,
    pub(super) timeout: Duration,
    pub(super) max_time: Duration,
    finds_undeclared_lists: bool,
}

impl ConnectOptions {
    /// A request that the connection makes for itself.
    pub(crate) fn request(&self, method: &str, params: Object) -> Request {
        let mut request = Request::new(method, params);
        request.set_capabilities(self.capabilities.clone());
        request.meta.client = Some(self.client_info.clone());
        request
    }
}

impl Connector {
    /// Detects the server's era, and declares no capabilities.
    pub fn new(target: impl Into<Target>) -> Self {
        let target = target.into();
        let options = ConnectOptions {
            label: Label::default(),
            era: Era::Auto,
            capabilities: Capabilities::default(),
            client_info: Raw::NULL,
            limits: Limits::default(),
            shared: false,
            sessions: Sessions::default(),
            startup_timeout: Duration::from_secs(120),
            timeout: Duration::from_secs(120),
            max_time: Duration::from_secs(3600),
            finds_undeclared_lists: false,
        };
        let shown = target.shown.clone();
        let connector = Self { target, options }.info("trunkline", env!("CARGO_PKG_VERSION"));
        if shown.is_empty() { connector } else { connector.name(&shown) }
    }

    /// The server's name in error messages. The default is its command or its URL.
    pub fn name(mut self, name: &str) -> Self {
        self.options.label.name = format!("server {name:?}").into();
        self
    }

    /// Takes secrets out of the server's stderr, stray output and log messages before they are
    /// logged or put in an error. `redact` gets one line at a time, or a program's command line.
    pub fn redact(mut self, redact: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        self.options.label.redact = Arc::new(redact);
        self
    }

    /// Records the traffic and the server's stderr, on links between parties of these names.
    pub fn trace(mut self, tracer: &Tracer, client: &str, server: &str) -> Self {
        self.options.label.trace = Some(LinkTracer::new(tracer, client, server));
        self
    }

    /// Speaks one era only.
    pub fn era(mut self, era: Era) -> Self {
        self.options.era = era;
        self
    }

    /// The capabilities declared when connecting and listing. Any other request carries its own.
    pub fn capabilities(mut self, capabilities: Capabilities) -> Self {
        self.options.capabilities = capabilities;
        self
    }

    /// The name and version that the client reports to the server.
    pub fn info(mut self, name: &str, version: &str) -> Self {
        self.options.client_info = Object::new().with("name", name).with("version", version).into();
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.options.limits = limits;
        self
    }

    /// Lets all principals share one process or session of a legacy server, which is then offered
    /// no asks. By default each has their own.
    pub fn shared(mut self, shared: bool) -> Self {
        self.options.shared = shared;
        self
    }

    /// Who gets a process or session of their own at a legacy server that isn't shared.
    pub fn sessions(mut self, sessions: Sessions) -> Self {
        self.options.sessions = sessions;
        self
    }

    /// On connecting, asks for each list that the server doesn't declare. One that has items is
    /// added to the capabilities in its discovery. Default: off.
    pub fn find_undeclared_lists(mut self, find: bool) -> Self {
        self.options.finds_undeclared_lists = find;
        self
    }

    /// How long a call may go without progress. Default: 2 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = timeout.min(MAX_TIMEOUT);
        self
    }

    /// How long a call may take, whatever its progress. Default: 1 hour.
    pub fn max_time(mut self, max_time: Duration) -> Self {
        self.options.max_time = max_time.min(MAX_TIMEOUT);
        self
    }

    /// How long the server may take to start and answer. Default: 2 minutes.
    pub fn startup_timeout(mut self, timeout: Duration) -> Self {
        self.options.startup_timeout = timeout;
        self
    }

    /// Starts the server or connects to it, and discovers what it offers.
    pub async fn connect(&self) -> Result<Connection> {
        self.connect_until(std::future::pending()).await
    }

    /// Like [`Connector::connect`], but gives up as `cancelled` when `stop` completes. Unlike
    /// dropping the future, that waits until a process which was started is gone.
    pub async fn connect_until(&self, stop: impl Future<Output = ()>) -> Result<Connection> {
        let stop = async {
            stop.await;
            let message = format!("connecting to {} was given up", self.options.label);
            Error::new(Outcome::Cancelled, message)
        };
        let (options, mut stop) = (&self.options, pin!(stop));
        let mut server = Box::pin(self.target.establish(options, &mut stop)).await?;
        let mut undeclared = UndeclaredLists::default();
        if options.finds_undeclared_lists {
            let found = tokio::select! {
                found = Box::pin(UndeclaredLists::find(&server, options, self.target.is_http)) => Ok(found),
                error = &mut stop => Err(error),
            };
            // Some servers exit on a method that they don't know.
            if found.is_err() || server.remote.closed().now_or_never().is_some() {
                server.remote.close().await;
                undeclared = found?;
                server = Box::pin(self.target.establish(options, &mut stop)).await?;
            } else {
                undeclared = found?;
            }
        }
        undeclared.declare(&mut server.discovery.0);
        Ok(Connection(Arc::new(Inner { server, options: options.clone(), undeclared })))
    }
}
