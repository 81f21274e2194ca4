//! The latest calls in the audit log.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use askama::Template;
use axum::extract::State;
use http::StatusCode;
use trunkline::Outcome;
use trunkline_gateway::audit::{Cursor, LogEntry, Search, SearchResults};

use super::call::Call;
use crate::access::Visitor;
use crate::site::Site;
use crate::view::{Frame, Page, Problem, Query, When, filters, render};

const PAGE: usize = 50;
/// How long one request searches. The page then goes on by itself, or offers to.
const PATIENCE: Duration = Duration::from_millis(200);
/// A record is in its file well within this of the time that it bears.
const LAG: Duration = Duration::from_secs(2);
const FILTERS: [&str; 5] = ["principal", "server", "tool", "outcome", "approval"];

#[derive(Template)]
#[template(path = "calls.html")]
struct Calls {
    frame: Frame,
    query: Query,
    is_filtered: bool,
    is_partial: bool,
    servers: Vec<String>,
    calls: Vec<Call>,
    /// The address of what is new, unless these aren't the latest, and from when to ask for that.
    news: Option<String>,
    since: u64,
    /// The address of what came before, and how far back this page has looked.
    older: Option<(String, When)>,
    is_searching: bool,
}

pub(crate) async fn list(State(site): State<Arc<Site>>, visitor: Visitor, query: Query) -> Page {
    let (search, begun) = (search(&visitor, &query)?, SystemTime::now());
    let (is_latest, is_operator, wanted) =
        (search.before.is_none(), visitor.is_operator, query.clone());
    let keep = move |entry: LogEntry| {
        let visible = if is_operator { Some(entry) } else { entry.for_caller() };
        visible.filter(|entry| fits(entry, &wanted))
    };
    let SearchResults { calls, rest, open_since, .. } =
        site.read_log(move |log| log.search(&search, keep)).await?;

    let address = |name: &str, value: &str| {
        let filters = FILTERS.map(|name| (name, query.get(name)));
        site.address("/calls", &[&filters[..], &[(name, value)]].concat())
    };
    let since = open_since.unwrap_or(begun).min(begun - LAG).duration_since(UNIX_EPOCH);
    let servers = site.gateway.config().servers.iter().map(|it| it.name.clone()).collect();
    render(&Calls {
        frame: Frame::of(&site, &visitor, "Calls").await,
        is_filtered: FILTERS.iter().any(|name| !query.get(name).is_empty()),
        is_partial: site.has_part_of_the_log(),
        servers: if is_operator { servers } else { Vec::new() },
        news: is_latest.then(|| address("since", "")),
        since: since.unwrap_or_default().as_secs(),
        is_searching: rest.is_some() && calls.len() < PAGE,
        older: rest.map(|place| (address("before", &place.to_string()), When(place.time()))),
        calls: calls.into_iter().map(|entry| Call::new(&site, entry)).collect(),
        query,
    })
}

fn search(visitor: &Visitor, query: &Query) -> Result<Search, Problem> {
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
    let mut search = Search::new(PAGE, PATIENCE);
    search.principal = match visitor.is_operator {
        true => read(query, "principal", |name| Some(name.into()))?,
        false => Some(visitor.name().into()),
    };
    search.outcome = read(query, "outcome", |name| serde_json::from_value(name.into()).ok())?;
    search.before = read(query, "before", |place| place.parse::<Cursor>().ok())?;
    let since =
        read(query, "since", |it| UNIX_EPOCH.checked_add(Duration::from_secs(it.parse().ok()?)));
    search.since = since?.unwrap_or(UNIX_EPOCH);
    Ok(search)
}

/// A tool is found by a part of its name, or by the name that a client has for it.
fn fits(LogEntry { fields, .. }: &LogEntry, wanted: &Query) -> bool {
    let text = |name| fields.text(name).unwrap_or(Cow::Borrowed(""));
    let is_or_any =
        |name| wanted.get(name).trim().is_empty() || wanted.get(name).trim() == text(name);
    let (tool, name) = (wanted.get("tool").trim().to_lowercase(), text("name").to_lowercase());
    let is_in_full = |between| tool == [&*text("server").to_lowercase(), between, &name].concat();
    is_or_any("server")
        && is_or_any("approval")
        && (name.contains(&tool) || is_in_full("__") || is_in_full("/"))
}
