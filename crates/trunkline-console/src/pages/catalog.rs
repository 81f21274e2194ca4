//! Searches the tools, prompts and resources that the user would see as a client.

use std::time::Duration;

use askama::Template;
use futures_util::future::join_all;
use trunkline::endpoint::{Caller, Endpoint};
use trunkline::model::{Capabilities, List};
use trunkline::wire::{Object, Request, code};
use trunkline::{Error, Outcome, Result};

use crate::access::Session;
use crate::view::{Layout, Page, Paged, Query, filters, render, truncate};

const PAGE_SIZE: usize = 100;
/// How long one server may hold up the page.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);
/// Each list, and what the console calls one of its items.
pub(super) const KINDS: [(List, &str); 4] = [
    (List::Tools, "tool"),
    (List::Prompts, "prompt"),
    (List::Resources, "resource"),
    (List::Templates, "template"),
];

#[derive(Template)]
#[template(path = "catalog.html")]
struct Catalog {
    layout: Layout,
    query: Query,
    servers: Vec<String>,
    /// The servers of which a list failed or timed out.
    failed: Vec<String>,
    page: Paged<CatalogRow>,
    is_filtered: bool,
}

struct CatalogRow {
    kind: &'static str,
    server: String,
    name: String,
    description: String,
}

pub(crate) async fn search(session: Session, query: Query) -> Page {
    let config = session.app.gateway.config();
    let of_server = |name| join_all(KINDS.map(|(list, _)| fetch(&session, name, list)));
    let lists = join_all(config.servers.iter().map(|server| of_server(&*server.name))).await;

    let (mut servers, mut failed, mut items) = (Vec::new(), Vec::new(), Vec::new());
    let is_wanted = |name, value: &str| query.get(name).is_empty() || query.get(name) == value;
    for (server, lists) in config.servers.iter().map(|server| &server.name).zip(lists) {
        let failures = || lists.iter().filter_map(|list| list.as_ref().err());
        if failures().any(|error| error.outcome() == Outcome::UnknownTool) {
            continue;
        }
        servers.push(server.clone());
        failed.extend(failures().next().map(|_| server.clone()));
        for ((list, kind), definitions) in KINDS.into_iter().zip(lists) {
            if is_wanted("server", server) && is_wanted("kind", kind) {
                items.extend(definitions.iter().flatten().map(|definition| {
                    let name = definition.text(list.identifier()).unwrap_or_default().into();
                    let texts = ["title", "description"].map(|key| definition.text(key));
                    let description = texts.into_iter().flatten().collect::<Vec<_>>().join(": ");
                    CatalogRow { kind, server: server.clone(), name, description }
                }));
            }
        }
    }
    let text = query.get("q").to_lowercase();
    let words: Vec<_> = text.split_whitespace().collect();
    items.retain(|it| {
        has_all(&[&*it.server, "__", &it.name, " ", &it.description].concat(), &words)
    });
    items.sort_by_cached_key(|item| (!has_all(&item.name, &words), item.kind != "tool"));

    let filters = ["q", "kind", "server"].map(|name| (name, query.get(name)));
    let url = session.app.address("/catalog", &filters);
    render(&Catalog {
        layout: Layout::of(&session, "Catalog").await,
        servers,
        failed,
        is_filtered: filters.iter().any(|(_, value)| !value.is_empty()),
        page: Paged::new(items, query.get("from"), PAGE_SIZE, &url),
        query,
    })
}

/// One list of one server, through the guard. The outcome is `unknown_tool` for a server that
/// doesn't exist for this user.
pub(super) async fn fetch(session: &Session, server: &str, list: List) -> Result<Vec<Object>> {
    let endpoint = session.app.gateway.endpoint(Some(server))?;
    let listing = async {
        let (mut definitions, mut params) = (Vec::new(), Object::new());
        loop {
            let caller = Caller::new(session.principal.clone());
            let mut request = Request::new(list.method(), params);
            // So that the tools that only an App's page calls are listed too.
            request.set_capabilities(Capabilities::default().with_apps(&[]));
            let mut page = match endpoint.call(request, caller).await {
                Err(error) if error.code() == Some(code::METHOD_NOT_FOUND) => {
                    return Ok(definitions);
                }
                page => page?,
            };
            definitions.extend(page.objects::<Object>(list.key()));
            let Some(cursor) = page.remove("nextCursor") else { return Ok(definitions) };
            params = Object::new().with("cursor", cursor);
        }
    };
    let timed_out = |_| Err(Error::new(Outcome::Transport, "The server hasn't answered yet."));
    tokio::time::timeout(LIST_TIMEOUT, listing).await.unwrap_or_else(timed_out)
}

fn has_all(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase();
    words.iter().all(|word| text.contains(word))
}

impl CatalogRow {
    fn summary(&self) -> String {
        truncate(self.description.trim().lines().next().unwrap_or_default(), 160)
    }
}
