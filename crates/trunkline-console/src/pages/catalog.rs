//! What the visitor could use as a client, to search through.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::State;
use futures_util::future::join_all;
use trunkline::endpoint::{Caller, Endpoint};
use trunkline::model::{Capabilities, List};
use trunkline::wire::{Object, Request, code};
use trunkline::{Error, Outcome, Result};

use crate::access::Visitor;
use crate::site::Site;
use crate::view::{Frame, Page, Query, brief, filters, render};

const PAGE: usize = 100;
/// How long one server may hold up the page.
const PATIENCE: Duration = Duration::from_secs(3);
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
    frame: Frame,
    query: Query,
    servers: Vec<String>,
    /// Those of them that gave no list, or not all.
    silent: Vec<String>,
    items: Vec<Item>,
    total: usize,
    is_filtered: bool,
    more: Option<String>,
}

struct Item {
    kind: &'static str,
    server: String,
    name: String,
    about: String,
}

pub(crate) async fn search(State(site): State<Arc<Site>>, visitor: Visitor, query: Query) -> Page {
    let config = site.gateway.config();
    let of_server = |name| join_all(KINDS.map(|(list, _)| fetch(&site, &visitor, name, list)));
    let lists = join_all(config.servers.iter().map(|server| of_server(&*server.name))).await;

    let (mut servers, mut silent, mut items) = (Vec::new(), Vec::new(), Vec::new());
    let is_wanted = |name, value: &str| query.get(name).is_empty() || query.get(name) == value;
    for (server, lists) in config.servers.iter().map(|server| &server.name).zip(lists) {
        let failures = || lists.iter().filter_map(|list| list.as_ref().err());
        if failures().any(|error| error.outcome() == Outcome::UnknownTool) {
            continue;
        }
        servers.push(server.clone());
        silent.extend(failures().next().map(|_| server.clone()));
        for ((list, kind), definitions) in KINDS.into_iter().zip(lists) {
            if is_wanted("server", server) && is_wanted("kind", kind) {
                let item = |definition| Item::new(server, (list, kind), &definition);
                items.extend(definitions.into_iter().flatten().map(item));
            }
        }
    }
    let text = query.get("q").to_lowercase();
    let words: Vec<_> = text.split_whitespace().collect();
    items.retain(|it| has_all(&[&*it.server, "__", &it.name, " ", &it.about].concat(), &words));
    items.sort_by_cached_key(|item| (!has_all(&item.name, &words), item.kind != "tool"));

    let (total, first) = (
        items.len(),
        query.get("from").parse().ok().filter(|it| *it < items.len()).unwrap_or(0_usize),
    );
    let (filters, next) =
        (["q", "kind", "server"].map(|it| (it, query.get(it))), first.saturating_add(PAGE));
    let more =
        || site.address("/catalog", &[&filters[..], &[("from", &*next.to_string())]].concat());
    render(&Catalog {
        frame: Frame::of(&site, &visitor, "Catalog").await,
        servers,
        silent,
        items: items.into_iter().skip(first).take(PAGE).collect(),
        total,
        is_filtered: filters.iter().any(|(_, value)| !value.is_empty()),
        more: (next < total).then(more),
        query,
    })
}

/// One list of one server, through the guard. The outcome is `unknown_tool` for a server that
/// doesn't exist for this visitor.
pub(super) async fn fetch(
    site: &Site,
    visitor: &Visitor,
    server: &str,
    list: List,
) -> Result<Vec<Object>> {
    let endpoint = site.gateway.endpoint(Some(server))?;
    let listing = async {
        let (mut definitions, mut params) = (Vec::new(), Object::new());
        loop {
            let caller = Caller::new(visitor.principal.clone());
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
    let late = |_| Err(Error::new(Outcome::Transport, "The server hasn't answered yet."));
    tokio::time::timeout(PATIENCE, listing).await.unwrap_or_else(late)
}

fn has_all(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase();
    words.iter().all(|word| text.contains(word))
}

impl Item {
    fn new(server: &str, (list, kind): (List, &'static str), definition: &Object) -> Self {
        let about = ["title", "description"].map(|key| definition.text(key));
        Self {
            kind,
            server: server.into(),
            name: definition.text(list.identifier()).unwrap_or_default().into(),
            about: about.into_iter().flatten().collect::<Vec<_>>().join(": "),
        }
    }

    fn summary(&self) -> String {
        brief(self.about.trim().lines().next().unwrap_or_default(), 160)
    }
}
