//! The catalog of a [`View`]: its servers' items as one set of lists, and the routing of requests.
//!
//! Lists, discovery and subscriptions are answered here. For everything else
//! [`Catalog::resolve`] finds the server, the original name and the definition, the guard sends the
//! request, and [`Route::rename`] maps the result back.

mod apps;
mod cache;
mod conform;
mod discovery;
mod listen;
mod lists;
mod pages;
mod resolve;
mod route;
mod selection;
mod table;
mod tables;
mod uri;
mod view;
mod viewer;

use std::sync::Arc;

use trunkline::{Error, Outcome, Result};

pub(crate) use self::apps::AppServers;
pub(crate) use self::cache::Caches;
pub(crate) use self::route::{Route, Target};
pub(crate) use self::view::{Naming, View};
pub(crate) use self::viewer::Viewer;
use crate::upstream::Launcher;

pub(crate) struct Catalog {
    pub(crate) view: View,
    /// Tells its tables from those of the other views, and tells them when it is gone.
    identity: Arc<()>,
    caches: Arc<Caches>,
    launcher: Arc<Launcher>,
}

impl Catalog {
    pub(crate) fn new(view: View, launcher: Arc<Launcher>, caches: Arc<Caches>) -> Self {
        Self { view, identity: Arc::default(), caches, launcher }
    }

    /// Fails if this is one server's catalog, and the viewer may never use that server.
    pub(crate) fn require_visible(&self, viewer: &Viewer) -> Result<()> {
        match self.view.only_server().filter(|server| !viewer.uses(server)) {
            Some(server) => Err(no_such_server(server.name())),
            None => Ok(()),
        }
    }
}

/// Its tables would keep servers alive that a reload has removed.
impl Drop for Catalog {
    fn drop(&mut self) {
        // First, since the sweep may run on another thread at once.
        drop(std::mem::take(&mut self.identity));
        self.caches.request_sweep(0);
    }
}

pub(crate) fn no_such_server(name: &str) -> Error {
    let message = format!("there is no server named {name:?}");
    Error::invalid_params(message).with_outcome(Outcome::UnknownTool)
}
