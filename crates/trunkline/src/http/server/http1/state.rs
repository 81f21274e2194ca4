//! What one connection is waiting for, and its share of the listener's gauges.

use tokio::time::Instant;

use crate::endpoint::Principal;
use crate::http::server::eviction::Holding;
use crate::http::server::load::{Limit, Load, SharedBuffer};
use crate::{Limits, Share};

#[derive(Debug)]
pub(super) struct ConnectionState {
    pub(super) phase: Phase,
    /// Who last signed in on it.
    pub(super) owner: Option<Principal>,
    /// When the request began, or the last response ended.
    pub(super) since: Instant,
    /// Bytes of the request so far.
    pub(super) received: usize,
    /// Whether those bytes count elsewhere than in the gauge.
    pub(super) has_own_room: bool,
    /// About the size of the read buffer, once a large request has made it grow.
    pub(super) read_buffer: usize,
    /// Bytes of the response that wait in its body, and in the connection's buffer.
    pub(super) unwritten: usize,
    pub(super) buffered: usize,
    /// The last large buffer among those buffered.
    pub(super) shared_buffer: Option<SharedBuffer>,
    pub(super) stall: Option<Stall>,
    pub(super) last_was_refused: bool,
    pub(super) stopping_since: Option<Instant>,
    pub(super) evicted_for: Option<Limit>,
    pub(super) admitted: Admitted,
    counted: GaugeShares,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Idle,
    Headers,
    Body,
    Busy,
}

/// The client isn't reading as fast as we write.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stall {
    pub(super) since: Instant,
    pub(super) last_progress: Instant,
}

/// What the request holds until its response ends.
#[derive(Debug, Default)]
pub(super) struct Admitted {
    /// Zero for a subscription.
    pub(super) requests: usize,
    /// The share of the requests or the subscriptions.
    pub(super) running: Option<Share>,
    pub(super) _others: [Option<Share>; 2],
}

/// This connection's part of each of the listener's gauges.
#[derive(Debug, Default)]
struct GaugeShares {
    evicted: usize,
    read_buffer: usize,
    receiving: usize,
    sending: usize,
    shared_buffer: Option<SharedBuffer>,
}

impl ConnectionState {
    pub(super) fn new() -> Self {
        Self {
            phase: Phase::Headers,
            since: Instant::now(),
            owner: None,
            received: 0,
            has_own_room: false,
            read_buffer: 0,
            unwritten: 0,
            buffered: 0,
            shared_buffer: None,
            stall: None,
            last_was_refused: false,
            stopping_since: None,
            evicted_for: None,
            admitted: Admitted::default(),
            counted: GaugeShares::default(),
        }
    }

    /// A client whose request arrives just in time isn't evicted after all.
    pub(super) fn begin_work(&mut self, limits: &Limits) {
        (self.phase, self.evicted_for) = (Phase::Busy, None);
        if self.is_large() {
            self.read_buffer = self.read_buffer.max(self.received.min(limits.header_size));
        }
    }

    pub(super) fn end_response(&mut self) {
        (self.phase, self.since, self.has_own_room) = (Phase::Idle, Instant::now(), false);
        (self.received, self.unwritten, self.admitted) = (0, 0, Admitted::default());
    }

    /// Whether nothing has been run or written for the request that is coming, if one is.
    pub(super) fn can_refuse(&self) -> bool {
        self.phase != Phase::Busy && self.stall.is_none()
    }

    /// Since when the connection has waited for its client while holding what `limit` bounds.
    pub(super) fn waiting_since(&self, limit: Limit) -> Option<Instant> {
        let stalled = self.stall.map(|stall| stall.since);
        match limit {
            _ if self.evicted_for.is_some() => None,
            Limit::ReceiveMemory => (self.counted.receiving > 0).then_some(self.since),
            Limit::SendMemory => stalled,
            _ => stalled.or((self.phase != Phase::Busy).then_some(self.since)),
        }
    }

    /// `None` if it holds nothing of what `limit` bounds.
    pub(super) fn holding(&self, limit: Limit) -> Option<Holding> {
        let GaugeShares { receiving, sending, shared_buffer, .. } = self.counted;
        let amount = match limit {
            Limit::ReceiveMemory => receiving,
            Limit::SendMemory => sending + shared_buffer.map_or(0, |it| it.length),
            _ => self.evicted_for.is_none().into(),
        };
        let waiting_since = self.waiting_since(limit);
        (amount > 0).then(|| Holding { owner: self.owner.clone(), amount, waiting_since })
    }

    /// Returns the limit on memory, if any, that the connection now holds more of.
    #[inline]
    pub(super) fn update_gauges(&mut self, load: &Load) -> Option<Limit> {
        let is_stalled = self.stall.is_some();
        // A call runs no faster than its client reads, so a stalled one doesn't count as running.
        match (&mut self.admitted, &self.owner) {
            (Admitted { requests: 1.., running, .. }, _) if is_stalled => *running = None,
            (Admitted { requests: count @ 1.., running: running @ None, .. }, Some(owner)) => {
                *running = Some(load.requests.take_anyway(owner, *count));
            }
            _ => {}
        }
        load.evicted.adjust(&mut self.counted.evicted, self.evicted_for.is_some().into());
        load.read_buffers.adjust(&mut self.counted.read_buffer, self.read_buffer);
        let GaugeShares { receiving, sending, shared_buffer, .. } = self.counted;
        let held_memory = receiving > 0 || sending > 0 || shared_buffer.is_some();
        (held_memory || is_stalled || self.is_large()).then(|| self.update_memory_gauges(load))?
    }

    /// Every connection has a buffer of the minimum size, so small requests don't count.
    fn is_large(&self) -> bool {
        self.received > Limits::MIN_HEADER_SIZE
    }

    fn update_memory_gauges(&mut self, load: &Load) -> Option<Limit> {
        let (stays, is_stalled) = (self.evicted_for.is_none(), self.stall.is_some());
        let is_receiving = matches!(self.phase, Phase::Headers | Phase::Body) && self.is_large();
        let receiving = only_if(stays && is_receiving && !self.has_own_room, self.received);
        let shared_buffer = self.shared_buffer.filter(|_| stays && is_stalled);
        let unshared = self.buffered.saturating_sub(shared_buffer.map_or(0, |it| it.length));
        let sending = only_if(stays && is_stalled, self.unwritten.saturating_add(unshared));
        let receives_more = load.receiving.adjust(&mut self.counted.receiving, receiving);
        let sends_more = load.sending.adjust(&mut self.counted.sending, sending)
            | load.hold_buffer(&mut self.counted.shared_buffer, shared_buffer);
        sends_more.then_some(Limit::SendMemory).or(receives_more.then_some(Limit::ReceiveMemory))
    }
}

fn only_if(condition: bool, count: usize) -> usize {
    if condition { count } else { 0 }
}
