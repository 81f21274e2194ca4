//! A connection to a server of any era, over any transport, as an endpoint with timeouts.

use std::fmt;
use std::sync::Arc;

use tokio::time::Instant;

use super::ConnectOptions;
use super::classify::refine;
use super::undeclared_lists::UndeclaredLists;
use crate::endpoint::{BoxFuture, Caller, Endpoint};
use crate::legacy::outbound::Established;
use crate::model::Discovery;
use crate::time::timeout_at;
use crate::wire::{Reply, Request, method};
use crate::{Era, Error, Outcome, Result};

/// A connection to a server. It answers modern requests, whichever era the server speaks, and
/// leaves asks and caching to its user. Clones share it, and dropping the last one closes it.
#[derive(Clone)]
pub struct Connection(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) server: Established,
    pub(super) options: ConnectOptions,
    pub(super) undeclared: UndeclaredLists,
}

impl Connection {
    /// What the server said about itself on connecting.
    pub fn discovery(&self) -> &Discovery {
        &self.0.server.discovery
    }

    /// The era that the server speaks.
    pub fn era(&self) -> Era {
        self.0.server.era()
    }

    /// Whether the server holds a session for this client, so that a call may depend on earlier ones.
    ///
    /// If so, a caller's later calls, and the retry after an ask, must go to this same connection
    /// and not to another instance of the server. That is true of every legacy server.
    pub fn keeps_state(&self) -> bool {
        self.0.server.pool().is_some()
    }

    /// The revision that the server speaks.
    pub fn version(&self) -> &'static str {
        self.0.server.version
    }

    /// Completes, with the reason, when no further call can succeed, as when a process has exited.
    pub async fn closed(&self) -> Error {
        self.0.server.remote.closed().await
    }

    /// Ends the connection, and waits until its processes are gone.
    pub async fn close(&self) {
        self.0.server.remote.close().await;
    }

    async fn call_with_timeouts(&self, request: Request, caller: Caller) -> Result<Reply> {
        let Inner { server, options: ConnectOptions { label, timeout, max_time, .. }, .. } =
            &*self.0;
        let started = Instant::now();
        let (mut idle_deadline, end) = (started + *timeout, started + *max_time);
        let mut call = server.remote.call(request, caller.clone());
        let message = loop {
            if let Ok(result) = timeout_at(idle_deadline.min(end), &mut call).await {
                return result;
            }
            match caller.last_progress().max(*label.held_back.lock()).map(|at| at + *timeout) {
                _ if idle_deadline >= end => {
                    break format!("{label} didn't finish within {max_time:?} (max_time)");
                }
                Some(renewed) if renewed > idle_deadline => idle_deadline = renewed,
                _ => {
                    break format!(
                        "{label} sent neither an answer nor progress for {timeout:?} (timeout)"
                    );
                }
            }
        };
        Err(Error::new(Outcome::OutcomeUnknown, message))
    }
}

impl Endpoint for Connection {
    fn call(&self, mut request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        request.meta.client = Some(self.0.options.client_info.clone());
        if request.method() == method::LISTEN {
            return self.0.server.remote.call(request, caller);
        }
        let (is_discover, names_something) =
            (request.method() == method::DISCOVER, request.may_ask());
        Box::pin(async move {
            let result = self.call_with_timeouts(request, caller).await;
            let mut reply =
                result.map_err(|error| if names_something { refine(error) } else { error })?;
            if is_discover {
                self.0.undeclared.declare(&mut reply);
            }
            Ok(reply)
        })
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("to", &self.0.options.label)
            .field("version", &self.version())
            .finish()
    }
}
