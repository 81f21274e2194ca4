//! Bounds the memory of the messages that are arriving from one server.
//!
//! Large messages share some bytes. One that finds none left isn't read further until it gets a
//! turn, with which it may finish whatever its size. So none is lost, and none waits for another
//! that is itself waiting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use antidote::Mutex;

/// A message of this size never waits.
const SMALL: usize = 64 << 10;
const SHARED_BYTES: usize = 8 << 20;
/// One principal gets only one, since a call isn't read while its client doesn't read.
const TURNS: usize = 2;

/// A principal's name. `None` is the local one.
pub(super) type Owner = Option<Arc<str>>;

#[derive(Default)]
pub(super) struct ReplyMemory(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    shared_bytes: usize,
    turns: Vec<Owner>,
    /// By ticket, so the oldest is woken first.
    waiting: BTreeMap<u64, Waker>,
    tickets: u64,
}

/// The room for one message at a time.
pub(super) struct Reservation {
    ledger: Arc<Mutex<Ledger>>,
    owner: Owner,
    shared_bytes: usize,
    has_turn: bool,
    /// Set once the message is no longer small.
    ticket: Option<u64>,
}

impl ReplyMemory {
    pub(super) fn reserve(&self, owner: Owner) -> Reservation {
        Reservation {
            ledger: self.0.clone(),
            owner,
            shared_bytes: 0,
            has_turn: false,
            ticket: None,
        }
    }
}

impl Reservation {
    /// Ready when the message may be this long.
    pub(super) fn poll_grow(&mut self, cx: &Context<'_>, length: usize) -> Poll<()> {
        if length <= SMALL.max(self.shared_bytes) || self.has_turn {
            return Poll::Ready(());
        }
        let ledger = &mut *self.ledger.lock();
        ledger.tickets += 1;
        let ticket = *self.ticket.get_or_insert(ledger.tickets);
        let of_others = ledger.shared_bytes - self.shared_bytes;
        if length <= SHARED_BYTES - of_others {
            (self.shared_bytes, ledger.shared_bytes) = (length, of_others + length);
        } else if ledger.turns.len() < TURNS && !ledger.turns.contains(&self.owner) {
            ledger.turns.push(self.owner.clone());
            (self.has_turn, self.shared_bytes, ledger.shared_bytes) = (true, 0, of_others);
            ledger.wake_all();
        } else {
            ledger.waiting.insert(ticket, cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    pub(super) fn release(&mut self) {
        let Some(ticket) = self.ticket.take() else { return };
        let mut ledger = self.ledger.lock();
        ledger.waiting.remove(&ticket);
        if self.has_turn || self.shared_bytes > 0 {
            ledger.turns.retain(|owner| !self.has_turn || *owner != self.owner);
            ledger.shared_bytes -= self.shared_bytes;
            (self.has_turn, self.shared_bytes) = (false, 0);
            ledger.wake_all();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}

impl Ledger {
    fn wake_all(&mut self) {
        std::mem::take(&mut self.waiting).into_values().for_each(Waker::wake);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_messages_wait_for_a_turn_and_small_ones_never() {
        let memory = ReplyMemory::default();
        let grows = |it: &mut Reservation, length| {
            it.poll_grow(&Context::from_waker(Waker::noop()), length).is_ready()
        };
        let [mut first, mut second, mut third, mut bob, mut cy] =
            ["ann", "ann", "ann", "bob", "cy"].map(|name| memory.reserve(Some(name.into())));
        assert!(grows(&mut first, SHARED_BYTES) && grows(&mut second, usize::MAX));
        assert!(grows(&mut third, SMALL) && !grows(&mut third, SMALL + 1));
        assert!(grows(&mut bob, SMALL + 1) && !grows(&mut cy, SMALL + 1));

        drop(second);
        assert!(grows(&mut first, usize::MAX) && grows(&mut third, SMALL + 1));
        assert!(grows(&mut cy, SMALL + 1) && !grows(&mut cy, SHARED_BYTES));
        bob.release();
        assert!(grows(&mut cy, SHARED_BYTES));
    }
}
