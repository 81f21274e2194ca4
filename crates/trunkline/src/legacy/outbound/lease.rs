//! What keeps a session from being closed or passed on while it is in use.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::seat::Seat;

#[derive(Default)]
pub(super) struct Leases {
    calls: AtomicUsize,
    listeners: AtomicUsize,
}

/// A running call or a subscription, until it is dropped.
pub(super) struct Lease {
    seat: Arc<Seat>,
    count: fn(&Leases) -> &AtomicUsize,
}

impl Lease {
    pub(super) fn call(seat: &Arc<Seat>) -> Self {
        Self::new(seat, |leases| &leases.calls)
    }

    pub(super) fn listener(seat: &Arc<Seat>) -> Self {
        Self::new(seat, |leases| &leases.listeners)
    }

    fn new(seat: &Arc<Seat>, count: fn(&Leases) -> &AtomicUsize) -> Self {
        count(&seat.leases).fetch_add(1, Ordering::SeqCst);
        Self { seat: seat.clone(), count }
    }
}

impl Deref for Lease {
    type Target = Arc<Seat>;

    fn deref(&self) -> &Arc<Seat> {
        &self.seat
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        (self.count)(&self.seat.leases).fetch_sub(1, Ordering::SeqCst);
    }
}

impl Seat {
    /// Running, or waiting for an answer.
    pub(super) fn has_calls(&self) -> bool {
        self.leases.calls.load(Ordering::SeqCst) > 0 || !self.parking.is_empty()
    }

    pub(super) fn has_listeners(&self) -> bool {
        self.leases.listeners.load(Ordering::SeqCst) > 0
    }
}
