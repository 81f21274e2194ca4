//! MCP Apps in a catalog: who is listed an App's tools, and where its page's requests go.
//!
//! A client confines a page to the connection that it came from, which in the merged catalog is every
//! server. And a page knows its server's tools and resources only by that server's own names.

use std::collections::HashSet;
use std::sync::Arc;

use trunkline::model::{AppMeta, Capabilities, List};
use trunkline::wire::{Object, Raw, method};
use trunkline::{Error, Result, work};

use super::resolve::Destination;
use super::selection::Listing;
use super::table::Row;
use super::{Catalog, Naming, Viewer};
use crate::upstream::{ListEntry, Refresh, Upstream};

/// What a client has declared of MCP Apps.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum AppSupport {
    /// It would offer every tool to its model.
    Undeclared,
    /// It declares the extension for no type of page, as an operator's commands do.
    WithoutPages,
    ShowsPages,
}

impl AppSupport {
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
#[derive(Default)]
pub(crate) struct AppServers(HashSet<String>);

impl AppServers {
    pub(crate) fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let mut servers = Self::default();
        rows.into_iter().for_each(|row| servers.add(row));
        servers
    }

    pub(crate) fn has(&self, server: &Upstream) -> bool {
        self.0.contains(server.name())
    }

    pub(super) fn add(&mut self, row: &Row) {
        if row.entry.app.page.is_some() && !self.has(&row.server) {
            self.0.insert(row.server.name().into());
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|server| 64 + server.len()).sum()
    }

    /// Whether to [`confine`] this tool.
    ///
    /// A page may stay open after its tool has left the list, so a client that shows pages always
    /// gets the marks. Some show pages without declaring so, and get them while an App is listed.
    pub(super) fn confines(&self, row: &Row, support: AppSupport) -> bool {
        !self.has(&row.server) && (!self.0.is_empty() || support == AppSupport::ShowsPages)
    }
}

/// Marks a tool of a server with no App, so that a client refuses it to other servers' pages.
pub(super) fn confine(row: &Row, definition: &mut Object) {
    let visibility = Raw::from_iter(row.entry.app.is_for_model.then_some("model"));
    definition.edit("_meta", |meta| meta.edit("ui", |ui| ui.insert("visibility", visibility)));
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
    pub(super) async fn has_an_app(&self, viewer: &Viewer) -> bool {
        !self.current_listing(List::Tools, viewer).await.selection.apps.0.is_empty()
    }

    /// The tool that a page means by a name that the catalog doesn't have.
    pub(super) async fn find_app_tool(
        &self,
        name: &str,
        support: AppSupport,
        viewer: &Viewer,
    ) -> Result<Destination> {
        let unknown = || Error::unknown_name(method::CALL_TOOL, name);
        if self.view.naming == Naming::Original
            || !(support == AppSupport::ShowsPages || self.has_an_app(viewer).await)
        {
            return Err(unknown());
        }
        // Any server may have the name, so all their lists must be there.
        let principal = &viewer.principal;
        let is_listed = |server: &Arc<Upstream>| {
            !server.instances.is_starting()
                && (!server.instances.is_ready() || server.lists.can_route(List::Tools, principal))
        };
        let tools = match self.view.servers.iter().all(is_listed) {
            true => self.current_table(List::Tools, principal).await,
            false => self.fresh_table(List::Tools, principal).await,
        };
        if name.len() > tools.longest_name || tools.get(name).is_some() {
            return Err(unknown());
        }
        let (listing, own_name) = (self.listing(tools.clone(), viewer).await, name.to_owned());
        // A withheld tool counts, or its page's calls would go to another App. The guard refuses it.
        let matches = listing.compute(move |Listing { table, selection, viewer }| {
            let is_match = |row: &Row| {
                row.entry.name == own_name
                    && row.entry.app.is_for_app
                    && selection.apps.has(&row.server)
                    && viewer.sees(List::Tools, &row.server, &own_name)
            };
            let may_match = |_: &_| !selection.apps.0.is_empty() && work::spend(1).is_ok();
            let rows = table.rows.iter().enumerate().take_while(may_match);
            Vec::from_iter(rows.filter(|(_, row)| is_match(row)).map(|(at, _)| at))
        });
        let mut matches = Vec::from_iter(matches.await.into_iter().map(|at| &tools.rows[at]));
        matches.retain(|row| !self.has_other_prefix(name, &row.server));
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
        let tools = self.current_listing(List::Tools, viewer).await;
        let apps = &tools.selection.apps;
        let mut matches = Vec::new();
        // A URI in the catalog's form is that server's, even if this viewer may not read it.
        let is_bare = self.named_server(uri).is_none();
        for server in self.view.servers.iter().filter(|server| is_bare && apps.has(server)) {
            server.lists.refresh(List::Templates, principal, Refresh::IfExpiredAndQuick).await;
            let templates = self.current_listing(List::Templates, viewer).await;
            let (own, asked) = (server.clone(), uri.to_owned());
            let has_it = tools.compute(move |tools| {
                let is_own = |(_, row): &(_, &Row)| Arc::ptr_eq(&row.server, &own);
                let is_its_page = |(_, row): (_, &Row)| row.entry.app.page.as_ref() == Some(&asked);
                let fits = |(_, row): (_, &Row)| {
                    let start = row.entry.name.split('{').next().unwrap_or_default();
                    !start.is_empty() && asked.starts_with(start)
                };
                tools.rows().filter(is_own).any(is_its_page)
                    || templates.rows().filter(is_own).any(fits)
            });
            if has_it.await && viewer.may_see(List::Resources, server, uri).await {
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
