//! The latest calls in the audit log.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use askama::Template;
use http::StatusCode;
use trunkline::Outcome;
use trunkline_gateway::audit::{Cursor, LogEntry, Search, SearchResults};

use super::call::Call;
use crate::access::Session;
use crate::view::{Layout, Page, Problem, Query, Timestamp, filters, render};

const PAGE_SIZE: usize = 50;
/// How long one request searches. The page's script then continues, or a link offers to.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(200);
/// A record reaches its file well within this time of its timestamp.
const MAX_WRITE_DELAY: Duration = Duration::from_secs(2);
const FILTERS: [&str; 5] = ["principal", "server", "tool", "outcome", "approval"];

#[derive(Template)]
#[template(path = "calls.html")]
struct Calls {
    layout: Layout,
    query: Query,
    is_filtered: bool,
    is_partial: bool,
    servers: Vec<String>,
    calls: Vec<Call>,
    /// The URL that the script polls for new calls from `since` on. Only the first page has it.
    poll_url: Option<String>,
    since: u64,
    /// The URL of older calls, and how far back this page has searched.
    older: Option<(String, Timestamp)>,
    is_searching: bool,
}

pub(crate) async fn list(session: Session, query: Query) -> Page {
    let (search, begun) = (search(&session, &query)?, SystemTime::now());
    let (is_latest, is_operator, wanted) =
        (search.before.is_none(), session.is_operator, query.clone());
    let keep = move |entry: LogEntry| {
        let visible = if is_operator { Some(entry) } else { entry.for_caller() };
        visible.filter(|entry| matches_filters(entry, &wanted))
    };
    let SearchResults { calls, rest, open_since, .. } =
        session.app.read_log(move |log| log.search(&search, keep)).await?;

    let address = |name: &str, value: &str| {
        let filters = FILTERS.map(|name| (name, query.get(name)));
        session.app.address("/calls", &[&filters[..], &[(name, value)]].concat())
    };
    let since = open_since.unwrap_or(begun).min(begun - MAX_WRITE_DELAY).duration_since(UNIX_EPOCH);
    let servers = session.app.gateway.config().servers.iter().map(|it| it.name.clone()).collect();
    render(&Calls {
        layout: Layout::of(&session, "Calls").await,
        is_filtered: FILTERS.iter().any(|name| !query.get(name).is_empty()),
        is_partial: session.app.has_partial_log(),
        servers: if is_operator { servers } else { Vec::new() },
        poll_url: is_latest.then(|| address("since", "")),
        since: since.unwrap_or_default().as_secs(),
        is_searching: rest.is_some() && calls.len() < PAGE_SIZE,
        older: rest
            .map(|cursor| (address("before", &cursor.to_string()), Timestamp(cursor.time()))),
        calls: calls.into_iter().map(|entry| Call::new(&session.app, entry)).collect(),
        query,
    })
}

fn search(session: &Session, query: &Query) -> Result<Search, Problem> {
    fn read<T>(
        query: &Query,
        name: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Problem> {
        let unreadable = || {
            let message = format!("The `{name}` in the address can't be read.");
            Problem::new(StatusCode::BAD_REQUEST, message, "Open Calls from the menu.")
        };
        let text = Some(query.get(name).trim()).filter(|text| !text.is_empty());
        text.map(|text| parse(text).ok_or_else(unreadable)).transpose()
    }
    let mut search = Search::new(PAGE_SIZE, SEARCH_TIMEOUT);
    search.principal = match session.is_operator {
        true => read(query, "principal", |name| Some(name.into()))?,
        false => Some(session.name().into()),
    };
    search.outcome = read(query, "outcome", |name| serde_json::from_value(name.into()).ok())?;
    search.before = read(query, "before", |cursor| cursor.parse::<Cursor>().ok())?;
    let since =
        read(query, "since", |it| UNIX_EPOCH.checked_add(Duration::from_secs(it.parse().ok()?)));
    search.since = since?.unwrap_or(UNIX_EPOCH);
    Ok(search)
}

/// A tool is found by a part of its name, or by the name that a client has for it.
fn matches_filters(LogEntry { fields, .. }: &LogEntry, wanted: &Query) -> bool {
    let text = |name| fields.text(name).unwrap_or(Cow::Borrowed(""));
    let is_or_any =
        |name| wanted.get(name).trim().is_empty() || wanted.get(name).trim() == text(name);
    let (tool, name) = (wanted.get("tool").trim().to_lowercase(), text("name").to_lowercase());
    let is_in_full = |between| tool == [&*text("server").to_lowercase(), between, &name].concat();
    is_or_any("server")
        && is_or_any("approval")
        && (name.contains(&tool) || is_in_full("__") || is_in_full("/"))
}
