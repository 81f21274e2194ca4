//! The traits that a transport implements for a client, and a server's label. None knows of eras.

use std::fmt;
use std::sync::Arc;

use super::multiplexer::Multiplexer;
use super::pace::ReadBudget;
use crate::endpoint::{BoxFuture, Endpoint};
use crate::trace::LinkTracer;
use crate::wire::{Message, Notification, excerpt};
use crate::{Error, Result};
use antidote::Mutex;
use tokio::time::Instant;

/// A longer text would take too long to redact, and its start alone can't be redacted safely.
const MAX_QUOTED: usize = 64 << 10;

/// An endpoint behind a connection that can close.
pub(crate) trait Remote: Endpoint {
    /// Completes, with the reason, when no further call can succeed.
    fn closed(&self) -> BoxFuture<'_, Error>;

    /// Ends the connection, and waits for a process to be gone.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// A connection that sends each request untranslated. A call's notifications go to its caller.
pub(crate) trait Link: Remote {
    /// Tells when the link has ended. Holding the multiplexer doesn't keep the link open.
    fn multiplexer(&self) -> &Arc<Multiplexer>;

    /// Sends a notification or a response.
    fn send(&self, message: Message) -> BoxFuture<'_, Result<()>>;

    /// Makes the link a session of this revision: the server may then send requests of its own, and
    /// messages that belong to no call go to `stray`.
    fn begin_session(&self, _version: &'static str, stray: StrayHandler) {
        self.multiplexer().begin_session(stray);
    }

    /// Marks the session as shared by every principal.
    fn share(&self) {}

    /// Opens the stream for messages that belong to no call, if the transport needs one.
    fn listen(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Completes when the server turns out to have forgotten the session.
    fn session_expired(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::pending())
    }
}

impl<L: Link> Remote for L {
    fn closed(&self) -> BoxFuture<'_, Error> {
        Box::pin(self.multiplexer().reason())
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.multiplexer().begin_closing();
        Box::pin(async { drop(self.closed().await) })
    }
}

/// Handles a server's messages that belong to no call.
pub(crate) type StrayHandler = Arc<dyn Fn(Notification) + Send + Sync>;

/// Opens links to one server.
pub(crate) trait Dialer: Send + Sync + 'static {
    fn dial(&self) -> Result<Arc<dyn Link>>;

    /// Whether it is on a byte stream, where a request may go unanswered or end the process.
    fn is_stream(&self) -> bool {
        true
    }

    /// Another transport to the same server, to try after this one was refused.
    fn fallback(&self) -> Option<Arc<dyn Dialer>> {
        None
    }
}

impl<F: Fn() -> Result<Arc<dyn Link>> + Send + Sync + 'static> Dialer for F {
    fn dial(&self) -> Result<Arc<dyn Link>> {
        self()
    }
}

type Redact = dyn Fn(&str) -> String + Send + Sync;

/// What all links to one server share: its name in messages, the redaction of its output, the
/// tracer for its traffic, and its share of the thread.
#[derive(Clone)]
pub(crate) struct Label {
    /// Such as `server "files"`.
    pub(crate) name: Arc<str>,
    pub(crate) redact: Arc<Redact>,
    pub(crate) trace: Option<Arc<LinkTracer>>,
    pub(crate) budget: Arc<ReadBudget>,
    /// Until when its replies were left unread for want of memory. That isn't the server's silence.
    pub(crate) held_back: Arc<Mutex<Option<Instant>>>,
}

impl Label {
    pub(crate) fn closed(&self) -> Error {
        Error::transport(format!("{self} is closed"))
    }

    /// The server's text, redacted and shortened for the log.
    pub(crate) fn quote(&self, text: &str) -> String {
        if text.len() > MAX_QUOTED {
            return format!("[{} bytes, too long to show]", text.len());
        }
        excerpt(&(self.redact)(text)).into_owned()
    }
}

impl Default for Label {
    fn default() -> Self {
        let (name, redact) = ("the server".into(), Arc::new(str::to_owned));
        Self { name, redact, trace: None, budget: Arc::default(), held_back: Arc::default() }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.name, f)
    }
}
