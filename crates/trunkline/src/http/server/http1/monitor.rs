//! Decides when to close a connection: on a timeout, an eviction or shutdown.
//!
//! A request only updates the connection's state. One timer checks that state periodically.

use std::sync::Arc;
use std::time::Duration;

use antidote::Mutex;
use bytes::Buf;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::state::{Admitted, ConnectionState, Phase};
use crate::Share;
use crate::endpoint::Principal;
use crate::http::server::eviction::Holding;
use crate::http::server::load::{Limit, Load, SharedBuffer};
use crate::time::timeout;

/// Longer than clients and load balancers keep an idle connection, so that they close it first and
/// no request is lost in a race with our close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a client may leave a response unread.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a server that is stopping leaves an idle connection open, for a request on its way.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Monitor {
    pub(crate) load: Arc<Load>,
    state: Mutex<ConnectionState>,
    check_now: Notify,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum CloseReason {
    Timeout(&'static str),
    Evicted(Limit),
    OversizedHeaders,
    Stopping,
}

impl Monitor {
    pub(crate) fn new(load: Arc<Load>) -> Self {
        Self { load, state: Mutex::new(ConnectionState::new()), check_now: Notify::new() }
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&ConnectionState) -> T) -> T {
        read(&self.state.lock())
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut ConnectionState) -> T) -> T {
        let mut state = self.state.lock();
        let value = change(&mut state);
        let grown = state.update_gauges(&self.load);
        drop(state);
        if let Some(limit) = grown {
            self.load.free_memory(limit);
        }
        value
    }

    /// Call it when a request's headers have arrived.
    pub(super) fn begin_request(self: &Arc<Self>) -> InFlight {
        self.update(|state| state.begin_work(&self.load.limits));
        InFlight(self.clone())
    }

    pub(super) fn has_oversized_headers(&self) -> bool {
        self.read(|it| it.phase == Phase::Headers && it.received >= self.load.limits.header_size)
    }

    pub(crate) fn sign_in(&self, principal: &Principal) {
        self.state.lock().owner = Some(principal.clone());
    }

    /// Until [`Monitor::body_received`], the connection waits for its client, and may be evicted.
    pub(crate) fn receiving_body(&self) {
        self.update(|state| state.phase = Phase::Body);
    }

    /// The body counts elsewhere while it arrives, so no upload is evicted to make room for it.
    pub(crate) fn body_has_its_own_room(&self) {
        self.update(|state| state.has_own_room = true);
    }

    /// Returns whether the read buffer is larger than the minimum.
    pub(crate) fn body_received(&self) -> bool {
        self.update(|state| {
            state.begin_work(&self.load.limits);
            state.read_buffer > 0
        })
    }

    /// Holds the shares until the response ends. `running` is for so many `requests`, or with none
    /// for a subscription.
    pub(crate) fn hold(&self, requests: usize, running: Share, _others: [Option<Share>; 2]) {
        let admitted = Admitted { requests, running: Some(running), _others };
        self.update(|state| state.admitted = admitted);
    }

    pub(crate) fn stop(&self) {
        self.state.lock().stopping_since = Some(Instant::now());
        self.check_now.notify_one();
    }

    pub(crate) fn holding(&self, limit: Limit) -> Option<Holding> {
        self.state.lock().holding(limit)
    }

    /// Its memory counts as free at once, so that no other is evicted for the same bytes.
    pub(crate) fn evict(&self, limit: Limit) {
        let mut state = self.state.lock();
        if state.waiting_since(limit).is_some() {
            state.evicted_for = Some(limit);
            state.update_gauges(&self.load);
            self.check_now.notify_one();
        }
    }

    /// Releases all that it holds, so that it needn't count as evicted.
    pub(crate) fn forget_eviction(&self) {
        self.release();
        self.update(|state| state.evicted_for = None);
    }

    /// Releases its share of the gauges, once its buffers are gone.
    pub(crate) fn release(&self) {
        self.update(|state| {
            state.end_response();
            (state.stall, state.read_buffer) = (None, 0);
        });
    }

    /// Completes when the connection should be closed.
    pub(super) async fn expired(&self) -> CloseReason {
        loop {
            match self.check() {
                Ok(pause) => drop(timeout(pause, self.check_now.notified()).await),
                Err(reason) => return reason,
            }
        }
    }

    /// Returns the time until the next check.
    fn check(&self) -> Result<Duration, CloseReason> {
        let (state, limits) = (self.state.lock(), &self.load.limits);
        if let Some(limit) = state.evicted_for {
            return Err(CloseReason::Evicted(limit));
        }
        let grace = SHUTDOWN_GRACE.min(limits.drain_timeout / 4);
        let reading = match state.phase {
            Phase::Headers => Some((limits.header_timeout, "was slow with its headers")),
            Phase::Idle => Some((IDLE_TIMEOUT, "was idle")),
            Phase::Body | Phase::Busy => None,
        };
        let stopping = state.stopping_since.filter(|_| reading.is_some() && state.can_refuse());
        let waits = [
            stopping.map(|since| (since.max(state.since), grace, CloseReason::Stopping)),
            reading.map(|(allowed, what)| (state.since, allowed, CloseReason::Timeout(what))),
            state.stall.map(|it| {
                (it.last_progress, STALL_TIMEOUT, CloseReason::Timeout("stopped reading"))
            }),
        ];
        // No timeout that starts later can expire sooner than this.
        let soonest = if state.stopping_since.is_some() { grace } else { STALL_TIMEOUT };
        let mut pause = limits.header_timeout.min(soonest);
        for (since, allowed, reason) in waits.into_iter().flatten() {
            match allowed.saturating_sub(since.elapsed()) {
                Duration::ZERO => return Err(reason),
                left => pause = pause.min(left),
            }
        }
        Ok(pause)
    }
}

/// Held from a request's headers to the end of its response.
#[derive(Debug)]
pub(super) struct InFlight(Arc<Monitor>);

impl InFlight {
    /// Returns whether this must be the connection's last response.
    pub(super) fn answered(&self, is_refusal: bool, size: u64) -> bool {
        self.0.update(|state| {
            let has_unread_body = std::mem::replace(&mut state.phase, Phase::Busy) == Phase::Body;
            state.last_was_refused = is_refusal;
            state.unwritten = usize::try_from(size).unwrap_or_default();
            state.stopping_since.is_some()
                || has_unread_body
                || (state.read_buffer > 0 && self.0.load.has_too_many_read_buffers())
        })
    }

    pub(super) fn buffered(&self, data: &impl Buf) {
        let count = data.remaining();
        self.0.update(|state| {
            state.unwritten = state.unwritten.saturating_sub(count);
            state.buffered += count;
            state.shared_buffer = SharedBuffer::if_large(data.chunk()).or(state.shared_buffer);
        });
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.update(ConnectionState::end_response);
    }
}
