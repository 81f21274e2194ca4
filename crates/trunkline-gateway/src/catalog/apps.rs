//! MCP Apps in a catalog: who is listed an App's tools, and where its page's requests go.
//!
//! A client confines a page to the connection that it came from, which in the merged catalog is every
//! server. And a page knows its server's tools and resources only by that server's own names.

use std::collections::HashSet;
use std::sync::Arc;

use trunkline::model::{AppMeta, Capabilities, List};
use trunkline::wire::{Object, Raw, method};
use trunkline::{Error, Result};

use super::resolve::Destination;
use super::table::Row;
use super::{Catalog, Naming, Viewer};
use crate::upstream::{ListEntry, Refresh, Upstream};

/// What a client has declared of MCP Apps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AppSupport {
    /// It would offer every tool to its model.
    Undeclared,
    /// It declares the extension for no type of page, as an operator's commands do.
    WithoutPages,
    ShowsPages,
}

impl AppSupport {
    pub(super) const COUNT: usize = 3;

    pub(super) fn of(capabilities: &Capabilities) -> Self {
        match capabilities.apps().map(|it| it.get("mimeTypes").and_then(Raw::items)) {
            None => Self::Undeclared,
            Some(Some(types)) if types.is_empty() => Self::WithoutPages,
            Some(_) => Self::ShowsPages,
        }
    }

    pub(super) fn lists(self, entry: &ListEntry) -> bool {
        self != Self::Undeclared || entry.app.is_for_model
    }
}

/// The servers that have an App, which means a tool with a page.
pub(crate) struct AppServers<'a>(HashSet<&'a str>);

impl<'a> AppServers<'a> {
    pub(crate) fn of(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let with_page = rows.into_iter().filter(|row| row.entry.app.page.is_some());
        Self(with_page.map(|row| row.server.name()).collect())
    }

    pub(crate) fn has(&self, server: &Upstream) -> bool {
        self.0.contains(server.name())
    }

    /// Marks a tool of a server with no App, so that a client refuses it to other servers' pages.
    ///
    /// A page may stay open after its tool has left the list, so a client that shows pages always
    /// gets the marks. Some show pages without declaring so, and get them while an App is listed.
    pub(super) fn confine(&self, row: &Row, definition: &mut Object, support: AppSupport) {
        if self.has(&row.server) || (self.0.is_empty() && support != AppSupport::ShowsPages) {
            return;
        }
        let visibility = Raw::from_iter(row.entry.app.is_for_model.then_some("model"));
        definition.edit("_meta", |meta| meta.edit("ui", |ui| ui.insert("visibility", visibility)));
    }
}

/// Adds the extension to a discovery's capabilities, unless it is there.
pub(super) fn declare(discovery: &mut Object) {
    let capabilities = Capabilities::from(discovery.object("capabilities").unwrap_or_default());
    if capabilities.apps().is_none() {
        discovery.insert("capabilities", capabilities.with_apps(&[AppMeta::MIME_TYPE]).to_object());
    }
}

impl Catalog {
    /// Whether the viewer is listed a tool with a page.
    pub(super) fn has_an_app(&self, viewer: &Viewer) -> bool {
        let tools = self.table(List::Tools, &viewer.principal);
        !AppServers::of(tools.listed_to(viewer)).0.is_empty()
    }

    /// The tool that a page means by a name that the catalog doesn't have.
    pub(super) async fn find_app_tool(
        &self,
        name: &str,
        support: AppSupport,
        viewer: &Viewer,
    ) -> Result<Destination> {
        let unknown = || Error::unknown_name(method::CALL_TOOL, name);
        let may_be_a_page = support == AppSupport::ShowsPages || self.has_an_app(viewer);
        if self.view.naming == Naming::Original || !may_be_a_page {
            return Err(unknown());
        }
        // Any server may have the name, so all their lists must be there.
        let principal = &viewer.principal;
        let is_listed = |server: &Arc<Upstream>| {
            !server.instances.is_starting()
                && (!server.instances.is_ready() || server.lists.can_route(List::Tools, principal))
        };
        let tools = match self.view.servers.iter().all(is_listed) {
            true => self.table(List::Tools, principal),
            false => self.fresh_table(List::Tools, principal).await,
        };
        if tools.get(name).is_some() {
            return Err(unknown());
        }
        let apps = AppServers::of(tools.listed_to(viewer));
        let is_match = |row: &&Row| {
            row.entry.name == name
                && row.entry.app.is_for_app
                && apps.has(&row.server)
                && viewer.sees(List::Tools, &row.server, name)
                && !self.has_other_prefix(name, &row.server)
        };
        // A withheld tool counts, or its page's calls would go to another App. The guard refuses it.
        let mut matches: Vec<_> = tools.rows.iter().filter(is_match).collect();
        if matches.iter().any(|row| !row.is_unapproved) {
            matches.retain(|row| !row.is_unapproved);
        }
        match matches[..] {
            [] => Err(unknown()),
            [row] => match self.find(List::Tools, &row.name, viewer).await? {
                found if found.1.name == name && found.1.app.is_for_app => Ok(found),
                _ => Err(unknown()),
            },
            _ => Err(ambiguous(unknown(), "tool", matches.iter().map(|row| &*row.server))),
        }
    }

    /// The server that a page means by a URI that no server lists: the App that names it as a page,
    /// or has a template that starts like it.
    pub(super) async fn locate_app_resource(
        &self,
        uri: &str,
        missing: Error,
        viewer: &Viewer,
    ) -> Result<Arc<Upstream>> {
        let principal = &viewer.principal;
        let tools = self.table(List::Tools, principal);
        let apps = AppServers::of(tools.listed_to(viewer));
        let mut matches = Vec::new();
        // A URI in the catalog's form is that server's, even if this viewer may not read it.
        let is_bare = self.named_server(uri).is_none();
        for server in self.view.servers.iter().filter(|server| is_bare && apps.has(server)) {
            server.lists.refresh(List::Templates, principal, Refresh::IfExpiredAndQuick).await;
            let templates = self.table(List::Templates, principal);
            let is_own = |row: &&Row| Arc::ptr_eq(&row.server, server);
            let is_its_page = |row: &Row| row.entry.app.page.as_deref() == Some(uri);
            let fits = |row: &Row| {
                let start = row.entry.name.split('{').next().unwrap_or_default();
                !start.is_empty() && uri.starts_with(start)
            };
            let has_it = tools.listed_to(viewer).filter(is_own).any(is_its_page)
                || templates.listed_to(viewer).filter(is_own).any(fits);
            if has_it && viewer.sees(List::Resources, server, uri) {
                matches.push(server);
            }
        }
        match matches[..] {
            [] => Err(missing),
            [server] => Ok(server.clone()),
            _ => Err(ambiguous(missing, "resource", matches.iter().map(|server| &***server))),
        }
    }

    /// Whether a name has another server's prefix. It is then that server's, listed or not.
    fn has_other_prefix(&self, name: &str, server: &Upstream) -> bool {
        let mut candidates = self.view.candidates(name).map(|(_, other)| other);
        candidates.any(|other| other.name() != server.name() && !other.config.prefix.is_empty())
    }
}

fn ambiguous<'a>(error: Error, kind: &str, servers: impl Iterator<Item = &'a Upstream>) -> Error {
    let servers: Vec<_> = servers.map(Upstream::name).collect();
    error.with_message(format!(
        "This name is ambiguous: the Apps of the servers {servers:?} each have such a {kind}. Use \
         its name in the catalog, or connect to each of them alone, at /mcp/NAME or with \
         `serve --stdio --server NAME`."
    ))
}
