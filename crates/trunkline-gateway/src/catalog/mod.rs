//! Servers as one endpoint. The same code serves all of them merged, and one under its own names.
//!
//! Lists, discovery and subscriptions are answered here. Everything else takes two steps:
//! [`Catalog::resolve`] finds the server, the original name and the definition, and
//! [`Route::send`](route::Route::send) makes the request and maps the result back.

mod discovery;
mod forward;
mod listen;
mod lists;
mod route;
mod table;
mod uri;

use std::sync::Arc;

use trunkline::endpoint::{BoxFuture, Caller, Endpoint};
use trunkline::model::{List, ToolOutput};
use trunkline::wire::{Reply, Request, method};
use trunkline::{Error, Outcome, Result};

use self::table::Tables;
use crate::gateway::Stop;
use crate::upstream::{Shared, Upstream};

pub(crate) struct Catalog {
    servers: Vec<Arc<Upstream>>,
    naming: Naming,
    tables: [Tables; List::ALL.len()],
    running: Arc<Stop>,
}

/// What a catalog calls the things in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    /// Names have their server's prefix, and URIs their server's name.
    Merged,
    /// There is one server, and nothing is renamed.
    Own,
}

impl Endpoint for Catalog {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        match (request.method(), List::of_method(request.method())) {
            (_, Some(list)) => Box::pin(self.list(list, request, caller)),
            (method::DISCOVER, _) => Box::pin(self.discover(request, caller)),
            (method::LISTEN, _) => Box::pin(self.listen(request, caller)),
            (method::CALL_TOOL, _) => {
                Box::pin(async { self.relay(request, caller).await.or_else(as_tool_result) })
            }
            _ => Box::pin(self.relay(request, caller)),
        }
    }
}

impl Catalog {
    pub(crate) fn new(servers: Vec<Arc<Upstream>>, naming: Naming, running: Arc<Stop>) -> Self {
        Self { servers, naming, tables: Default::default(), running }
    }

    pub(crate) fn servers(&self) -> &[Arc<Upstream>] {
        &self.servers
    }

    async fn relay(&self, request: Request, caller: Caller) -> Result<Reply> {
        self.resolve(request, caller.principal()).await?.send(caller).await
    }

    /// The server, if this catalog is one under its own names.
    fn only_server(&self) -> Option<&Arc<Upstream>> {
        self.servers.first().filter(|_| self.naming == Naming::Own)
    }

    fn shared(&self) -> &Shared {
        &self.running.0
    }
}

/// A model reads a tool's result, but rarely sees a JSON-RPC error.
fn as_tool_result(error: Error) -> Result<Reply> {
    let (outcome, message) = (error.outcome(), error.message());
    let text = match outcome {
        _ if error.code().is_some() => return Err(error),
        Outcome::OutcomeUnknown => {
            format!("{}. {}", message.trim_end_matches('.'), outcome.advice())
        }
        Outcome::Transport | Outcome::Http | Outcome::Auth | Outcome::Denied => message.to_owned(),
        _ => return Err(error),
    };
    Ok(Reply::complete(ToolOutput::failure(outcome, &text)))
}
