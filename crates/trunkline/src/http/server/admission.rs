//! Refuses a request with 503, without running it, when the listener is stopping, or when the
//! caller would pass one of its limits or their own share of one.

use std::sync::Arc;

use http::request::Parts;

use super::http1::Monitor;
use super::load::{Limit, largest_request};
use super::response::Refusal;
use crate::endpoint::Principal;
use crate::wire::{Malformed, Message, count_requests, method};
use crate::{Exceeded, Limits, Share, Shares};

/// A request that fits in the buffer which every connection has passes however full the memory is.
const MAX_UNCOUNTED_SIZE: usize = Limits::MIN_HEADER_SIZE;

/// `state` completes the sentence "The server is".
pub(super) fn not_run(state: &str) -> Refusal {
    let text = format!("The server is {state} and didn't run this request. Send it again.");
    Refusal::unavailable(text)
}

/// Whether it is an answer, a notification or a retry, and so may be what an earlier call waits for.
pub(super) fn starts_no_call(message: &Result<Message, Malformed>) -> bool {
    matches!(message, Ok(Message::Request(_, it)) if it.is_retry()) || count_requests(message) == 0
}

/// The bytes of a request's target and headers.
pub(super) fn size_of_head(head: &Parts) -> usize {
    let headers = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    head.uri.path_and_query().map_or(0, |it| it.as_str().len()) + headers.sum::<usize>()
}

/// An extension on each request from a listener, so that all its services share the limits. What a
/// request takes from them is released when its response ends, but for the bytes of its body.
#[derive(Debug, Clone)]
pub(super) struct Admission(pub(super) Arc<Monitor>);

impl Admission {
    /// Responses and notifications are always admitted, since they help running calls to end.
    pub(super) fn admit(
        &self,
        principal: &Principal,
        message: &Result<Message, Malformed>,
    ) -> Result<(), Refusal> {
        match (message, count_requests(message)) {
            (_, 0) => Ok(()),
            (Ok(Message::Request(_, it)), _) if it.method() == method::LISTEN => {
                self.admit_subscription(principal, 0)
            }
            (Ok(Message::Request(_, it)), _) => self.admit_requests(principal, 1, it.is_retry()),
            (_, count) => self.admit_requests(principal, count, false),
        }
    }

    pub(super) fn admit_requests(
        &self,
        principal: &Principal,
        count: usize,
        is_retry: bool,
    ) -> Result<(), Refusal> {
        let load = &self.0.load;
        let running = match load.requests.take(principal, count) {
            // A retry finishes earlier work, but anyone can claim to be one, so it has a limit too.
            Err(_) if is_retry => load.retries.take(principal, count),
            taken => taken,
        };
        let running = running.map_err(|why| self.refusal(Limit::Requests, why))?;
        self.0.hold(count, running, [Some(self.take_connection(principal)?), None]);
        Ok(())
    }

    /// `bytes` are those that it keeps, and that no body has counted.
    pub(super) fn admit_subscription(
        &self,
        principal: &Principal,
        bytes: usize,
    ) -> Result<(), Refusal> {
        let open = self.0.load.subscriptions.take(principal, 1);
        let open = open.map_err(|why| self.refusal(Limit::Subscriptions, why))?;
        let others = [Some(self.take_connection(principal)?), self.take_bytes(principal, bytes)?];
        self.0.hold(0, open, others);
        Ok(())
    }

    /// Fails if the principal has no room for a request of this size. One that is alone passes,
    /// however large it is.
    pub(super) fn check_bytes(&self, principal: &Principal, size: usize) -> Result<(), Refusal> {
        let (bytes, limit) = (&self.0.load.request_bytes, self.0.load.limits.receive_memory);
        if size <= MAX_UNCOUNTED_SIZE || bytes.total() == 0 {
            return Ok(());
        }
        let fits = Shares::check(limit, bytes.total(), bytes.held_by(principal), size);
        fits.map_err(|why| self.refusal(Limit::ReceiveMemory, why))
    }

    /// The same, and it takes the room.
    pub(super) fn take_bytes(
        &self,
        principal: &Principal,
        size: usize,
    ) -> Result<Option<Share>, Refusal> {
        let bytes = &self.0.load.request_bytes;
        let take = || {
            let taken = bytes.take(principal, size);
            taken.or_else(|_| {
                self.check_bytes(principal, size).map(|()| bytes.take_anyway(principal, size))
            })
        };
        (size > MAX_UNCOUNTED_SIZE).then(take).transpose()
    }

    /// Room beyond the principal's share, for one request of the largest size or several smaller
    /// ones. Without it, calls that fill the share while they wait for answers could never get them.
    pub(super) fn take_extra_bytes(&self, principal: &Principal, size: usize) -> Option<Share> {
        let extra = &self.0.load.extra_bytes;
        let own = if principal.is_local() { extra.total() } else { extra.held_by(principal) };
        let fits = own.saturating_add(size) <= largest_request(&self.0.load.limits);
        let share = fits.then(|| extra.take(principal, size).ok())??;
        self.0.body_has_its_own_room();
        Some(share)
    }

    /// A connection that is being answered can't be evicted, so nobody may have them all.
    fn take_connection(&self, principal: &Principal) -> Result<Share, Refusal> {
        let taken = self.0.load.busy_connections.take(principal, 1);
        taken.map_err(|why| self.refusal(Limit::Connections, why))
    }

    fn refusal(&self, limit: Limit, why: Exceeded) -> Refusal {
        let limits = &self.0.load.limits;
        match why {
            Exceeded::Limit => not_run(&limit.describe(limits)),
            Exceeded::Share => Refusal::unavailable(format!(
                "This caller has its share of the limit of {}, so the server didn't run this \
                 request. Send it again when one of the others has ended.",
                limit.value(limits)
            )),
        }
    }
}
