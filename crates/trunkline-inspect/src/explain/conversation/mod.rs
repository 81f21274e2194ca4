//! Following every link of a recording at once: who asked what, and what became of it.

mod asks;
mod endings;
mod http;
mod messages;

use std::collections::VecDeque;
use std::sync::Arc;

use trunkline::model::List;
use trunkline::trace::{Event, Headers, Link, Record, Side};
use trunkline::wire::{Raw, Request};

use self::http::Exchange;
use super::catalog::Catalogs;
use super::pending::Pending;
use super::steps::Turn;
use super::table::{Key, Table};
use super::{Arrow, Entry, Note, Place, brief};

const STDERR_LINES: usize = 5;

/// Turns records into [`Entry`]s. Its memory is bounded, however many it is given.
#[derive(Debug, Default)]
pub struct Explainer {
    calls: Table<Pending>,
    /// A legacy server's open requests, each with the key of the call that it belongs to.
    asks: Table<Option<Key>>,
    /// Requests that ended before their answer, which may still come.
    given_up: Table<()>,
    /// The links on which a probe succeeded.
    discovered: Table<()>,
    /// Which lists each peer declared when it was opened.
    offers: Table<[bool; List::ALL.len()]>,
    links: Table<LinkState>,
    exchanges: Table<Exchange>,
    turn: Turn,
    catalogs: Catalogs,
    ready: VecDeque<Entry>,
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
    /// The line and the id of the last answer that fitted no request.
    stray: Option<(u64, String)>,
    /// On the old SSE transport, a POST's response says nothing and the answer comes by a GET.
    is_old_sse: bool,
}

/// The circumstances of one record.
struct At {
    place: Place,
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

impl At {
    fn id(&self, id: &Raw) -> Key {
        Key::of(("id", self.scope, spelling(id)))
    }

    fn id_on_link(&self, id: &Raw) -> Key {
        id_on_link(self.link, id)
    }

    fn id_in_exchange(&self, id: &Raw) -> Option<Key> {
        self.exchange.map(|exchange| Key::of((exchange, spelling(id))))
    }

    fn ask(&self, id: &Raw) -> Key {
        ask_key(self.scope, id)
    }

    fn sender(&self) -> &str {
        if self.from == Side::Client { &self.client } else { &self.server }
    }

    fn pending(&self, request: Request) -> Pending {
        Pending {
            place: self.place,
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
    Key::of(("ask", scope, spelling(id)))
}

fn id_on_link(link: Key, id: &Raw) -> Key {
    Key::of(("id on link", link, spelling(id)))
}

/// A string is the same id whatever its escapes, and never the same as a number.
fn spelling(id: &Raw) -> Key {
    id.text().map_or_else(|| Key::of((false, id.json())), |text| Key::of((true, text)))
}

impl Explainer {
    /// Takes the next record. `line` is its number, for [`Place`].
    pub fn push(&mut self, record: &Record, line: u64) {
        self.push_at(record, Place { line, time: Some(record.time) });
    }

    /// The next entry that is ready. Take them all after each record.
    pub fn pop(&mut self) -> Option<Entry> {
        self.ready.pop_front()
    }

    /// Ends the calls that are still open, since no more records will come.
    pub fn finish(&mut self) {
        while let Some(call) = self.calls.take_oldest() {
            self.abandon(call, "The file ends with no answer to it");
        }
    }

    pub(super) fn push_at(&mut self, record: &Record, place: Place) {
        let at = self.locate(record, place);
        match &record.event {
            Event::Open { target, .. } => {
                self.state(&at, |link| link.target = Some(Key::of(target)));
            }
            Event::Request { method, headers, .. } => self.request_head(&at, method, headers),
            Event::Response { status, headers } => self.response_head(&at, *status, headers),
            Event::Message(json) => self.messages(&at, json),
            Event::Text(text) => self.text(&at, text),
            Event::Stderr(text) => self.state(&at, |link| {
                link.stderr.push_back(brief(text));
                if link.stderr.len() > STDERR_LINES {
                    link.stderr.pop_front();
                }
            }),
            Event::Unsent(why) => self.unsent(&at, why),
            Event::End(how) => self.end(&at, how),
            Event::Step { name, data } => {
                let parties = (&*at.client, &*at.server);
                self.ready.extend(self.turn.step(place, parties, at.from, name, data));
            }
            _ => {}
        }
    }

    fn locate(&self, record: &Record, place: Place) -> At {
        let link = link_key(&record.link);
        let exchange = record.exchange.map(|number| Key::of(("exchange", link, number)));
        let head = exchange.and_then(|key| self.exchanges.get(key));
        let headers = head.map(|it| it.headers.clone());
        let session = headers.as_deref().and_then(|it| super::header(it, "mcp-session-id"));
        let target = self.links.get(link).and_then(|it| it.target).unwrap_or(link);
        At {
            place,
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

    fn state<T>(&mut self, at: &At, change: impl FnOnce(&mut LinkState) -> T) -> T {
        if let Some(link) = self.links.get_mut(at.link) {
            return change(link);
        }
        let mut link = LinkState::default();
        let result = change(&mut link);
        self.links.set(at.link, 0, link);
        result
    }

    fn arrow(&mut self, at: &At, is_answer: bool, text: String) {
        let to = if at.from == Side::Client { &at.server } else { &at.client };
        let (from, to) = (at.sender().into(), to.clone());
        self.ready.push_back(Entry::Message(Arrow { place: at.place, from, to, is_answer, text }));
    }

    fn note(&mut self, at: &At, text: String) {
        self.ready.push_back(Entry::Note(Note {
            place: at.place,
            party: at.sender().into(),
            text,
        }));
    }
}
