//! Servers as one catalog. The same code serves all of them merged, and one under its own names.
//!
//! Lists, discovery and subscriptions are answered here. For everything else
//! [`Catalog::resolve`] finds the server, the original name and the definition, the guard sends the
//! request, and [`Route::rename`] maps the result back.

mod apps;
mod conform;
mod discovery;
mod listen;
mod lists;
mod rename;
mod resolve;
mod route;
mod selection;
mod sessions;
mod table;
mod uri;
mod viewer;

use std::sync::Arc;

use trunkline::model::List;
use trunkline::{Error, Outcome, Result};

pub(crate) use self::apps::AppServers;
pub(crate) use self::route::{Route, Subject};
use self::table::Tables;
pub(crate) use self::viewer::Viewer;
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

impl Catalog {
    pub(crate) fn new(servers: Vec<Arc<Upstream>>, naming: Naming, running: Arc<Stop>) -> Self {
        Self { servers, naming, tables: Default::default(), running }
    }

    pub(crate) fn servers(&self) -> &[Arc<Upstream>] {
        &self.servers
    }

    /// Fails if this is one server's catalog, and the viewer may never use that server.
    pub(crate) fn require_visible(&self, viewer: &Viewer) -> Result<()> {
        match self.only_server().filter(|server| !viewer.uses(server)) {
            Some(server) => Err(no_such_server(server.name())),
            None => Ok(()),
        }
    }

    /// The server, if this catalog is one under its own names.
    fn only_server(&self) -> Option<&Arc<Upstream>> {
        self.servers.first().filter(|_| self.naming == Naming::Own)
    }

    fn shared(&self) -> &Shared {
        &self.running.0
    }
}

pub(crate) fn no_such_server(name: &str) -> Error {
    let message = format!("there is no server named {name:?}");
    Error::invalid_params(message).with_outcome(Outcome::UnknownTool)
}
