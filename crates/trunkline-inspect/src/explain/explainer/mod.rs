//! The state machine that follows all links of a trace, and pairs each request with its outcome.

mod asks;
mod host_steps;
mod http;
mod messages;
mod outcomes;

use std::collections::VecDeque;
use std::sync::Arc;

use trunkline::model::List;
use trunkline::trace::{Event, Headers, Link, Record, Side};
use trunkline::wire::{Raw, Request};

use self::http::Exchange;
use super::bounded_table::{BoundedTable, Key};
use super::pending_call::PendingCall;
use super::tool_lists::ToolLists;
use super::{Arrow, Note, Position, TimelineEntry, brief};
use crate::protocol::header;

const STDERR_LINES: usize = 5;

/// Turns records into [`TimelineEntry`]s. Its memory is bounded, however many it is given.
#[derive(Debug, Default)]
pub struct Explainer {
    calls: BoundedTable<PendingCall>,
    /// A legacy server's open requests, each with the key of the call that it belongs to.
    asks: BoundedTable<Option<Key>>,
    /// Requests that ended before their answer, which may still come.
    given_up: BoundedTable<()>,
    /// The links on which a probe succeeded.
    discovered: BoundedTable<()>,
    /// Which lists each peer declared in its handshake.
    offers: BoundedTable<[bool; List::ALL.len()]>,
    links: BoundedTable<LinkState>,
    exchanges: BoundedTable<Exchange>,
    /// The failures that a host has told its model of since the user last spoke.
    told_failures: Vec<String>,
    tool_lists: ToolLists,
    pub(super) ready: VecDeque<TimelineEntry>,
}

#[derive(Debug, Default)]
struct LinkState {
    target: Option<Key>,
    stderr: VecDeque<String>,
    has_answered: bool,
    has_failed: bool,
    has_client_left: bool,
    /// How the server ended.
    ending: Option<String>,
    /// The line and the id of the last response that matched no request.
    unmatched: Option<(u64, String)>,
    /// On the old SSE transport, a POST's response says nothing and the answer comes by a GET.
    is_old_sse: bool,
}

/// Who sent one record, and on which link, exchange and session.
struct Context {
    position: Position,
    client: String,
    server: String,
    from: Side,
    link: Key,
    /// The same for every link between the same names to the same target.
    peer: Key,
    exchange: Option<Key>,
    /// The link and, on HTTP, the session: where ids are unique.
    scope: Key,
    headers: Option<Arc<Headers>>,
}

impl Context {
    fn id(&self, id: &Raw) -> Key {
        Key::of(("id", self.scope, id_key(id)))
    }

    fn id_in_exchange(&self, id: &Raw) -> Option<Key> {
        self.exchange.map(|exchange| Key::of((exchange, id_key(id))))
    }

    fn arrow(&self, from: Side, is_answer: bool, text: String) -> Arrow {
        let (client, server) = (self.client.clone(), self.server.clone());
        let (from, to) = if from == Side::Client { (client, server) } else { (server, client) };
        Arrow { position: self.position, from, to, is_answer, text }
    }

    fn note(&self, party: Side, text: String) -> TimelineEntry {
        let party = if party == Side::Client { &self.client } else { &self.server };
        TimelineEntry::Note(Note { position: self.position, party: party.clone(), text })
    }

    fn pending(&self, request: Request) -> PendingCall {
        PendingCall {
            position: self.position,
            client: self.client.clone(),
            server: self.server.clone(),
            link: self.link,
            peer: self.peer,
            request,
            id: None,
            source: None,
            headers: self.headers.clone(),
            status: None,
            rounds: 1,
            evidence: Vec::new(),
            fallback: None,
        }
    }
}

fn link_key(link: &Link) -> Key {
    Key::of(("link", &link.id))
}

fn scope(link: Key, session: Option<&str>) -> Key {
    Key::of(("scope", link, session))
}

fn ask_key(scope: Key, id: &Raw) -> Key {
    Key::of(("ask", scope, id_key(id)))
}

fn id_on_link(link: Key, id: &Raw) -> Key {
    Key::of(("id on link", link, id_key(id)))
}

/// A string is the same id whatever its escapes, and never the same as a number.
fn id_key(id: &Raw) -> Key {
    id.text().map_or_else(|| Key::of((false, id.json())), |text| Key::of((true, text)))
}

impl Explainer {
    /// Takes the next record. `line` is its number, for [`Position`].
    pub fn push(&mut self, record: &Record, line: u64) {
        self.push_at(record, Position { line, time: Some(record.time) });
    }

    /// The next entry that is ready. Take them all after each record.
    pub fn pop(&mut self) -> Option<TimelineEntry> {
        self.ready.pop_front()
    }

    /// Ends the calls that are still open, since no more records will come.
    pub fn finish(&mut self) {
        while let Some(call) = self.calls.take_oldest() {
            self.abandon(call, "The file ends with no answer to it");
        }
    }

    pub(super) fn push_at(&mut self, record: &Record, position: Position) {
        let cx = self.locate(record, position);
        match &record.event {
            Event::Open { target, .. } => {
                self.update_link(&cx, |link| link.target = Some(Key::of(target)));
            }
            Event::Request { method, headers, .. } => self.on_request_head(&cx, method, headers),
            Event::Response { status, headers } => self.on_response_head(&cx, *status, headers),
            Event::Message(json) => self.on_messages(&cx, json),
            Event::Text(text) => self.on_text(&cx, text),
            Event::Stderr(text) => self.update_link(&cx, |link| {
                link.stderr.push_back(brief(text));
                if link.stderr.len() > STDERR_LINES {
                    link.stderr.pop_front();
                }
            }),
            Event::Unsent(why) => self.on_unsent(&cx, why),
            Event::End(how) => self.on_end(&cx, how),
            Event::Step { name, data } => self.on_step(&cx, name, data),
            _ => {}
        }
    }

    fn locate(&self, record: &Record, position: Position) -> Context {
        let link = link_key(&record.link);
        let exchange = record.exchange.map(|number| Key::of(("exchange", link, number)));
        let head = exchange.and_then(|key| self.exchanges.get(key));
        let headers = head.map(|it| it.headers.clone());
        let session = headers.as_deref().and_then(|it| header(it, "mcp-session-id"));
        let target = self.links.get(link).and_then(|it| it.target).unwrap_or(link);
        Context {
            position,
            client: brief(&record.link.client),
            server: brief(&record.link.server),
            from: record.from,
            link,
            peer: Key::of((&record.link.client, &record.link.server, target)),
            exchange,
            scope: scope(link, session),
            headers,
        }
    }

    fn update_link<T>(&mut self, cx: &Context, change: impl FnOnce(&mut LinkState) -> T) -> T {
        if let Some(link) = self.links.get_mut(cx.link) {
            return change(link);
        }
        let mut link = LinkState::default();
        let result = change(&mut link);
        self.links.set(cx.link, 0, link);
        result
    }

    fn arrow(&mut self, cx: &Context, is_answer: bool, text: String) {
        self.ready.push_back(TimelineEntry::Message(cx.arrow(cx.from, is_answer, text)));
    }

    fn note(&mut self, cx: &Context, text: String) {
        self.ready.push_back(cx.note(cx.from, text));
    }
}
