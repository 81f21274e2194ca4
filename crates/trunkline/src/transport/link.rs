//! A way to a server, below the question of which era it speaks.

use std::sync::Arc;

pub(crate) use super::label::Label;
use super::multiplexer::Multiplexer;
use crate::endpoint::{BoxFuture, Endpoint};
use crate::wire::{Message, Notification};
use crate::{Error, Result};

/// An endpoint at the far end of something that can break.
pub(crate) trait Remote: Endpoint {
    /// Completes, with the reason, when no further call can succeed.
    fn closed(&self) -> BoxFuture<'_, Error>;

    /// Ends the connection, and waits for a process to be gone.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// Sends each request as it is. What comes back for a call besides its result goes to its caller.
pub(crate) trait Link: Remote {
    /// Knows when the link has ended. Holding it doesn't keep the link open.
    fn multiplexer(&self) -> &Arc<Multiplexer>;

    /// Sends a notification or a response.
    fn send(&self, message: Message) -> BoxFuture<'_, Result<()>>;

    /// Turns the link into a session of this revision: the server may now send requests of its own,
    /// and whatever names no call goes to `stray`.
    fn begin_session(&self, version: &'static str, stray: Stray);

    /// Notes that every principal will call in this session.
    fn share(&self) {}

    /// Opens the way for messages that belong to no call, where that takes a step.
    fn listen(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Completes when the server turns out to have forgotten the session.
    fn lapsed(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::pending())
    }
}

pub(crate) type Stray = Arc<dyn Fn(Notification) + Send + Sync>;

/// Opens links to one server.
pub(crate) trait Dialer: Send + Sync + 'static {
    fn dial(&self) -> Result<Arc<dyn Link>>;

    /// Whether the server is a stream, on which a request can meet silence or end the process.
    fn is_stream(&self) -> bool {
        true
    }

    /// Another way to the same server, to try after this one was refused.
    fn fallback(&self) -> Option<Arc<dyn Dialer>> {
        None
    }
}
