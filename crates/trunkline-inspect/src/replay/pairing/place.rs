//! Where a message travelled, which decides whose id it may be using.

use std::collections::VecDeque;
use std::sync::Arc;

use trunkline::trace::{Event, Link, Record};

/// How many requests, and how many HTTP exchanges, are followed at once. Past it the oldest is
/// forgotten, so that a file of requests with no answers takes neither memory nor time.
pub(super) const MOST_OPEN: usize = 4096;

#[derive(Clone)]
pub(super) struct Place {
    link: Arc<Link>,
    exchange: Option<u64>,
    session: Option<String>,
}

impl Place {
    pub(super) fn shares_exchange(&self, other: &Self) -> bool {
        self.exchange.is_some() && self.exchange == other.exchange && self.link.id == other.link.id
    }

    pub(super) fn shares_session(&self, other: &Self) -> bool {
        self.session == other.session && self.link.id == other.link.id
    }

    pub(super) fn is_in_session(&self) -> bool {
        self.session.is_some()
    }

    /// Whether an `end` here is also the end of `other`.
    pub(super) fn holds(&self, other: &Self) -> bool {
        self.exchange.is_none_or(|_| self.exchange == other.exchange)
            && self.link.id == other.link.id
    }
}

/// The HTTP exchanges that name a session, most recently used last.
#[derive(Default)]
pub(super) struct Places(VecDeque<Place>);

impl Places {
    pub(super) fn of(&mut self, Record { link, exchange, event, .. }: &Record) -> Place {
        let mut place = Place { link: link.clone(), exchange: *exchange, session: None };
        if let Event::Request { headers, .. } = event {
            let header = headers.iter().find(|(name, _)| name == "mcp-session-id");
            place.session = header.map(|(_, value)| value.clone());
        } else if exchange.is_some()
            && let Some(at) = self.0.iter().rposition(|known| known.shares_exchange(&place))
        {
            place = self.0.remove(at).unwrap_or(place);
        }
        if place.session.is_some() {
            push_bounded(&mut self.0, place.clone());
        }
        place
    }
}

/// Returns what had to make room.
pub(super) fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) -> Option<T> {
    queue.push_back(item);
    (queue.len() > MOST_OPEN).then(|| queue.pop_front()).flatten()
}
