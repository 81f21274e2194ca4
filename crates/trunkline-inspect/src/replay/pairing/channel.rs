//! The link, HTTP exchange and session of a message, which are the scope of its id.

use std::collections::VecDeque;
use std::sync::Arc;

use trunkline::trace::{Event, Link, Record};

use crate::protocol::header;

/// How many requests, and how many HTTP exchanges, are followed at once. Past it the oldest is
/// forgotten, so that a file of requests with no answers takes neither memory nor time.
pub(super) const MAX_OPEN: usize = 4096;

#[derive(Clone)]
pub(super) struct Channel {
    link: Arc<Link>,
    exchange: Option<u64>,
    session: Option<String>,
}

impl Channel {
    pub(super) fn shares_exchange(&self, other: &Self) -> bool {
        self.exchange.is_some() && self.exchange == other.exchange && self.link.id == other.link.id
    }

    pub(super) fn shares_session(&self, other: &Self) -> bool {
        self.session == other.session && self.link.id == other.link.id
    }

    pub(super) fn is_in_session(&self) -> bool {
        self.session.is_some()
    }

    /// Whether an `end` event on this channel also ends `other`.
    pub(super) fn contains(&self, other: &Self) -> bool {
        self.exchange.is_none_or(|_| self.exchange == other.exchange)
            && self.link.id == other.link.id
    }
}

/// The HTTP exchanges that name a session, most recently used last.
#[derive(Default)]
pub(super) struct Sessions(VecDeque<Channel>);

impl Sessions {
    pub(super) fn of(&mut self, Record { link, exchange, event, .. }: &Record) -> Channel {
        let mut channel = Channel { link: link.clone(), exchange: *exchange, session: None };
        if let Event::Request { headers, .. } = event {
            channel.session = header(headers, "mcp-session-id").map(Into::into);
        } else if exchange.is_some()
            && let Some(at) = self.0.iter().rposition(|known| known.shares_exchange(&channel))
        {
            channel = self.0.remove(at).unwrap_or(channel);
        }
        if channel.session.is_some() {
            push_bounded(&mut self.0, channel.clone());
        }
        channel
    }
}

/// Returns the item that was evicted, if any.
pub(super) fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) -> Option<T> {
    queue.push_back(item);
    (queue.len() > MAX_OPEN).then(|| queue.pop_front()).flatten()
}
