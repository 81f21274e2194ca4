//! Routing: which server a request is for, and what that server calls the item.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use trunkline::model::List;
use trunkline::wire::{Request, keys, method};
use trunkline::{Error, Outcome, Result, work};
use trunkline_policy::ambiguous_arguments;

use super::apps::AppSupport;
use super::route::{Route, Target};
use super::table::Row;
use super::{Catalog, Viewer, uri};
use crate::upstream::{ListEntry, Refresh, Upstream};

/// The methods that the gateway must understand before a server sees them.
const INTERPRETED: [&str; 6] = [
    method::CALL_TOOL,
    method::GET_PROMPT,
    method::READ_RESOURCE,
    method::COMPLETE,
    method::DISCOVER,
    method::LISTEN,
];

/// For the parts of a completion that the gateway reads.
const MAX_COMPLETION_BYTES: usize = 256 << 10;

/// A tool or a prompt, and the server that has it.
pub(super) type Destination = (Arc<Upstream>, Arc<ListEntry>);

impl Catalog {
    /// Waits only for the servers that the request may be for.
    pub(crate) async fn resolve(&self, mut request: Request, viewer: &Viewer) -> Result<Route> {
        let (server, target) = match request.method() {
            method::CALL_TOOL => {
                let (server, tool) = match self.find(List::Tools, request.name(), viewer).await {
                    Err(error) if error.outcome() == Outcome::UnknownTool => {
                        let apps = AppSupport::of(&request.capabilities());
                        Box::pin(self.find_app_tool(request.name(), apps, viewer)).await?
                    }
                    found => found?,
                };
                // The guard refuses a withheld tool, and this error would quote its schema.
                if !server.pins.withholds_entry(&tool) {
                    match work::try_inline(|| tool.mirrored.check(&request)) {
                        Some(checked) => checked?,
                        None => Box::pin(check_headers_elsewhere(&tool, &request, viewer)).await?,
                    }
                }
                (server, Target::Tool(tool))
            }
            method::GET_PROMPT => {
                let (server, prompt) = self.find(List::Prompts, request.name(), viewer).await?;
                (server, Target::Prompt(prompt))
            }
            method::READ_RESOURCE => {
                let asked = request.name().to_owned();
                let (server, original) = self.locate(&[List::Resources], &asked, viewer).await?;
                request.set_name(&original);
                (server, Target::Resource(asked))
            }
            method::COMPLETE => {
                let (server, prompt) =
                    Box::pin(self.resolve_reference(&mut request, viewer)).await?;
                (server, Target::Completion(prompt))
            }
            other => match self.view.only_server() {
                Some(server) if is_an_extension(other) && viewer.may_send(server, other) => {
                    (server.clone(), Target::Extension)
                }
                _ => return Err(Error::unknown_method(other)),
            },
        };
        if let Target::Tool(entry) | Target::Prompt(entry) = &target {
            request.set_name(&entry.name);
        }
        Ok(Route { server, request, target, naming: self.view.naming })
    }

    /// The server that a URI names, and that server's own spelling of it.
    pub(crate) fn named_server(&self, uri: &str) -> Option<(Arc<Upstream>, String)> {
        if let Some(server) = self.view.only_server() {
            return Some((server.clone(), uri.to_owned()));
        }
        let (name, original) = uri::unqualify(uri)?;
        Some((self.view.server(&name)?.clone(), original))
    }

    /// [`Catalog::named_server`], for a URI that the viewer may see as an item of one of `lists`.
    /// A URI that names no server goes to the one that lists it, or else to the App that has it.
    pub(crate) async fn locate(
        &self,
        lists: &[List],
        uri: &str,
        viewer: &Viewer,
    ) -> Result<(Arc<Upstream>, String)> {
        if let Some((server, original)) = self.named_server(uri) {
            for list in lists {
                if viewer.may_see(*list, &server, &original).await {
                    return Ok((server, original));
                }
            }
        }
        Box::pin(self.locate_by_lists(lists, uri, viewer)).await
    }

    async fn locate_by_lists(
        &self,
        lists: &[List],
        uri: &str,
        viewer: &Viewer,
    ) -> Result<(Arc<Upstream>, String)> {
        let missing = Error::unknown_name(method::READ_RESOURCE, uri);
        if self.view.only_server().is_some() {
            return Err(missing);
        }
        let mut tables = Vec::new();
        for list in lists {
            tables.push(self.fresh_table(*list, &viewer.principal).await);
        }
        tables.retain(|table| uri.len() <= table.longest_name);
        let mut rows = Vec::new();
        for server in &self.view.servers {
            for table in &tables {
                if let Some(row) = table.get_for(&uri::qualify(server.name(), uri), viewer).await {
                    rows.push(row);
                    break;
                }
            }
        }
        match &rows[..] {
            [] => Ok((self.locate_app_resource(uri, missing, viewer).await?, uri.into())),
            [row] => Ok((row.server.clone(), uri.to_owned())),
            rows => {
                let choices: Vec<_> = rows.iter().map(|row| &row.name).collect();
                let message =
                    format!("Several servers have this resource. Use one of {choices:?}.");
                Err(missing.with_message(message))
            }
        }
    }

    pub(super) async fn find(
        &self,
        list: List,
        name: &str,
        viewer: &Viewer,
    ) -> Result<Destination> {
        let principal = &viewer.principal;
        let table = self.routing_table(list, name, principal).await;
        let row = table.get_for(name, viewer).await;
        let row = row.filter(|row| !(row.is_withheld && row.server.pins.is_about_to_be_pinned()));
        match row.filter(|row| table.can_route(&row.server, principal)) {
            Some(row) => Ok(destination(row)),
            None => Box::pin(self.find_after_listing(list, name, viewer)).await,
        }
    }

    /// The prefix only selects whose lists to wait for. The table decides.
    async fn find_after_listing(
        &self,
        list: List,
        name: &str,
        viewer: &Viewer,
    ) -> Result<Destination> {
        let principal = &viewer.principal;
        let mut candidates = Vec::from_iter(self.view.candidates(name));
        candidates.sort_by_key(|(index, _)| *index);
        let used = viewer.used(candidates.into_iter().map(|(_, it)| it.clone()).collect()).await;
        let mut listing = FuturesUnordered::new();
        for server in &used {
            listing.push(async move {
                server.instances.settled().await;
                server.lists.refresh(list, principal, Refresh::Now).await;
                (server, server.pins.wait_for_first_pins().await)
            });
        }
        let (mut listed, mut failure) = (Vec::new(), None);
        while let Some((server, pinned)) = listing.next().await {
            if let Err(down) = pinned {
                failure = failure.or(Some(down));
                continue;
            }
            listed.push(server);
            let table = self.routing_table(list, name, principal).await;
            if let Some(row) = table.get_for(name, viewer).await
                && listed.iter().any(|server| Arc::ptr_eq(server, &row.server))
            {
                return Ok(destination(row));
            }
            // A server that has never listed may well have it.
            if server.lists.cached(list, principal).is_none() {
                failure = failure.or_else(|| server.lists.failure(list, principal));
            }
        }
        let asked_by = if list == List::Tools { method::CALL_TOOL } else { method::GET_PROMPT };
        Err(failure.unwrap_or_else(|| Error::unknown_name(asked_by, name)))
    }

    async fn resolve_reference(
        &self,
        request: &mut Request,
        viewer: &Viewer,
    ) -> Result<(Arc<Upstream>, Option<Arc<ListEntry>>)> {
        let read: &[_] =
            if viewer.policy().is_some() { &["ref", "argument", "context"] } else { &["ref"] };
        let parts = Vec::from_iter(read.iter().filter_map(|key| request.params().get(key)));
        if parts.iter().map(|part| part.json().len()).sum::<usize>() > MAX_COMPLETION_BYTES {
            return Err(Error::invalid_params(format!(
                "This completion is past the gateway's limit of {} KiB for {}. Send less.",
                MAX_COMPLETION_BYTES >> 10,
                read.join(", "),
            )));
        }
        if viewer.policy().is_some() {
            parts.into_iter().try_for_each(keys::check_all).map_err(ambiguous_arguments)?;
        }
        let reference = request.params().object("ref").unwrap_or_default();
        let (kind, name, uri) =
            (reference.text("type"), reference.text("name"), reference.text("uri"));
        let (server, key, original, prompt) =
            match (kind.as_deref(), name, uri, self.view.only_server()) {
                (Some("ref/prompt"), Some(name), ..) => {
                    let (server, prompt) = self.find(List::Prompts, &name, viewer).await?;
                    (server, "name", prompt.name.clone(), Some(prompt))
                }
                (.., Some(server)) if viewer.policy().is_none() => {
                    return Ok((server.clone(), None));
                }
                (Some("ref/resource"), _, Some(uri), _) => {
                    let lists = [List::Templates, List::Resources];
                    let (server, original) = self.locate(&lists, &uri, viewer).await?;
                    (server, "uri", original, None)
                }
                _ => {
                    let message =
                        "params.ref must be a ref/prompt with a name or a ref/resource with a uri";
                    return Err(Error::invalid_params(message));
                }
            };
        request.params_mut().insert("ref", reference.with(key, original));
        Ok((server, prompt))
    }
}

async fn check_headers_elsewhere(
    tool: &Arc<ListEntry>,
    request: &Request,
    viewer: &Viewer,
) -> Result<()> {
    let (tool, request) = (tool.clone(), request.clone());
    work::offload(viewer.principal.name(), move || tool.mirrored.check(&request)).await
}

fn destination(row: &Row) -> Destination {
    (row.server.clone(), row.entry.clone())
}

/// A lax server might take `Tools/Call` for a call, or a request for a notification, and either
/// would get past the tables. What the revision removed would act on the gateway's own session.
fn is_an_extension(name: &str) -> bool {
    let name = keys::fold_case(name.trim()).to_lowercase();
    !(INTERPRETED.contains(&&*name)
        || List::of_method(&name).is_some()
        || name.starts_with("notifications/")
        || method::is_legacy_only(&name))
}
