//! Recording the traffic between a client and a server.
//!
//! A [`Tracer`] hands each [`Record`] to a function. The records may hold credentials: the crate
//! `trunkline-inspect` redacts them and writes them to a file. Give a tracer to
//! [`ClientBuilder::trace`](crate::client::ClientBuilder::trace) or
//! [`Frontend::trace`](crate::Frontend::trace).

#[cfg(feature = "http")]
mod http;
mod transcript;

use std::fmt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

#[cfg(feature = "http")]
pub(crate) use self::http::HttpRecording;
pub use self::transcript::{Framing, Transcript};
use crate::wire::{Message, Object, Raw};

/// The text that replaces a secret in a record.
pub const REDACTED: &str = "[redacted]";

/// One event on a link.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Record {
    /// When it was seen.
    pub time: SystemTime,
    /// The link that it happened on.
    pub link: Arc<Link>,
    /// The side that caused it.
    pub from: Side,
    /// On HTTP, the number that a request shares with its response.
    pub exchange: Option<u64>,
    /// What happened.
    pub event: Event,
}

/// A client and a server that talk over one pair of streams, or at one HTTP endpoint.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Link {
    /// Unique, even among the links of other processes.
    pub id: String,
    /// The client's name.
    pub client: String,
    /// The server's name.
    pub server: String,
}

/// One end of a [`Link`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the two roles of the protocol")]
pub enum Side {
    Client,
    Server,
}

/// HTTP headers in their order, with names in lower case.
pub type Headers = Vec<(String, String)>;

/// What a [`Record`] holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// The link began.
    Open {
        /// Such as `stdio` or `http`.
        transport: String,
        /// The command or the URL.
        target: String,
    },
    /// The head of an HTTP request.
    Request {
        /// Such as `POST`.
        method: String,
        /// With its query.
        path: String,
        /// Its headers.
        headers: Headers,
    },
    /// The head of an HTTP response.
    Response {
        /// Its status.
        status: u16,
        /// Its headers.
        headers: Headers,
    },
    /// A line, a body or an event that is JSON.
    Message(Raw),
    /// A line, a body or an event that isn't JSON, such as a log line or an HTML page.
    Text(String),
    /// A line of a process's standard error.
    Stderr(String),
    /// The client's request, or the link's first byte, certainly didn't reach the server.
    Unsent(String),
    /// This side ended the exchange or, with no exchange, the link. The text says how.
    End(String),
    /// A step of a party that doesn't speak MCP, such as a model.
    Step {
        /// What kind of step.
        name: String,
        /// Its details, which depend on the kind.
        data: Object,
    },
}

impl Record {
    /// A record that belongs to no HTTP exchange.
    pub fn new(time: SystemTime, link: Arc<Link>, from: Side, event: Event) -> Self {
        Self { time, link, from, exchange: None, event }
    }
}

impl Link {
    /// The link with this id between the parties of these names.
    pub fn new(id: &str, client: &str, server: &str) -> Self {
        Self { id: id.into(), client: client.into(), server: server.into() }
    }
}

impl Event {
    /// The [`Event::End`] for a process that exited with this status.
    pub fn exit(status: Option<ExitStatus>) -> Self {
        Self::End(crate::transport::describe_exit(status))
    }
}

/// Where records go. Clones share it.
#[derive(Clone)]
pub struct Tracer {
    shared: Arc<Shared>,
    client: Option<Arc<str>>,
}

struct Shared {
    sink: Box<dyn Fn(Record) + Send + Sync>,
    conceal: Box<dyn Fn(&str) + Send + Sync>,
    /// Makes link ids unique where several processes append to one file.
    run: u32,
    links: AtomicU64,
    exchanges: AtomicU64,
}

impl Tracer {
    /// `sink` runs on the thread that carries the message, before the message is passed on.
    pub fn new(sink: impl Fn(Record) + Send + Sync + 'static) -> Self {
        Self::concealing(sink, |_| {})
    }

    /// A tracer whose sink redacts. `conceal` is called with each known secret, such as the value
    /// of a header, before any record can contain it.
    pub fn concealing(
        sink: impl Fn(Record) + Send + Sync + 'static,
        conceal: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        let (sink, conceal) = (Box::new(sink), Box::new(conceal));
        let run = getrandom::u32().unwrap_or_else(|_| std::process::id());
        let (links, exchanges) = (AtomicU64::new(1), AtomicU64::new(1));
        Self { shared: Arc::new(Shared { sink, conceal, run, links, exchanges }), client: None }
    }

    /// A clone that records every new link under this client name, so that a part of a program
    /// appears as the program itself.
    #[must_use]
    pub fn on_behalf_of(&self, client: &str) -> Self {
        Self { shared: self.shared.clone(), client: Some(client.into()) }
    }

    /// Passes a secret to the function given to [`Tracer::concealing`], to be redacted everywhere.
    pub fn conceal(&self, secret: &str) {
        (self.shared.conceal)(secret);
    }

    /// Starts a new link, for traffic that you carry yourself.
    pub fn link(&self, client: &str, server: &str) -> Recorder {
        let number = self.shared.links.fetch_add(1, Ordering::Relaxed);
        let id = format!("{:08x}-{number}", self.shared.run);
        let client = self.client.as_deref().unwrap_or(client);
        let link = Arc::new(Link::new(&id, client, server));
        Recorder { tracer: self.clone(), link, exchange: None }
    }
}

impl fmt::Debug for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tracer")
    }
}

/// A tracer, with the client's and the server's names for the links that it will record.
#[derive(Debug)]
pub(crate) struct LinkTracer {
    pub(crate) tracer: Tracer,
    client: String,
    server: String,
}

impl LinkTracer {
    pub(crate) fn new(tracer: &Tracer, client: &str, server: &str) -> Arc<Self> {
        Arc::new(Self { tracer: tracer.clone(), client: client.into(), server: server.into() })
    }

    pub(crate) fn link(&self) -> Recorder {
        self.tracer.link(&self.client, &self.server)
    }

    pub(crate) fn open(&self, transport: &str, target: &str) -> Recorder {
        let link = self.link();
        let opened = Event::Open { transport: transport.into(), target: target.into() };
        link.record(Side::Client, opened);
        link
    }
}

/// Records the events of one link, or of one HTTP exchange on it. [`Tracer::link`] makes one.
#[derive(Debug, Clone)]
pub struct Recorder {
    tracer: Tracer,
    link: Arc<Link>,
    exchange: Option<u64>,
}

impl Recorder {
    /// A recorder for a new HTTP exchange on this link.
    #[must_use]
    pub fn exchange(&self) -> Self {
        let number = self.tracer.shared.exchanges.fetch_add(1, Ordering::Relaxed);
        Self { exchange: Some(number), ..self.clone() }
    }

    /// Records an event with the current time.
    pub fn record(&self, from: Side, event: Event) {
        let (link, exchange) = (self.link.clone(), self.exchange);
        (self.tracer.shared.sink)(Record { time: SystemTime::now(), link, from, exchange, event });
    }

    pub(crate) fn record_message(&self, from: Side, message: &Message) {
        let mut line = Vec::new();
        message.write_line(&mut line);
        self.record_bytes(from, &line);
    }

    /// Records one line, body or event: as a message if it is JSON, and otherwise as text.
    pub fn record_bytes(&self, from: Side, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let json = Raw::parse(&text).ok().filter(|it| it.json().starts_with(['{', '[']));
        self.record(from, json.map_or_else(|| Event::Text(text.into_owned()), Event::Message));
    }
}
