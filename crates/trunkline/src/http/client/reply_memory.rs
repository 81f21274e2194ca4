//! Bounds the memory of the messages that are arriving from one server.
//!
//! Large messages share some bytes. One that finds none left isn't read further until it gets a
//! turn, with which it may finish whatever its size. A claim to either lapses unless its reader keeps
//! renewing it, since a call isn't polled while it is parked or its client doesn't read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use antidote::Mutex;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval};

use super::body::CHUNK_SIZE;
use crate::transport::link::Label;

/// A message of this size needs no room.
const SMALL: usize = 64 << 10;
const SHARED_BYTES: usize = 8 << 20;
/// One principal gets only one.
const TURNS: usize = 2;
const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
const CLAIM_LIFETIME: Duration = Duration::from_secs(2);
/// After this a message goes on uncounted, so that one which the server is slow to finish doesn't
/// keep the others waiting until they time out.
const MAX_HOLD: Duration = Duration::from_secs(30);

/// A principal's name. `None` is the local one.
pub(super) type Owner = Option<Arc<str>>;

pub(super) struct ReplyMemory(Arc<Mutex<Ledger>>);

/// Both maps are by ticket, so the oldest is woken first.
#[derive(Default)]
struct Ledger {
    claims: BTreeMap<u64, (Claim, Instant)>,
    waiting: BTreeMap<u64, Waker>,
    tickets: u64,
    /// Renews the timeouts of the server's calls.
    held_back: Arc<Mutex<Option<Instant>>>,
}

#[derive(PartialEq)]
enum Claim {
    Bytes(usize),
    Turn(Owner),
    /// A decoder has filled its window, and waits for room. No other may start meanwhile.
    Overdraft,
}

/// The room for one message at a time.
pub(super) struct Reservation {
    ledger: Arc<Mutex<Ledger>>,
    owner: Owner,
    /// The most that the message's decoder may hold.
    window: usize,
    /// Set once the message has needed the ledger. The timer has its reader polled.
    ticket: Option<(u64, Interval)>,
    held_since: Option<Instant>,
}

impl ReplyMemory {
    pub(super) fn new(label: &Label) -> Self {
        Self(Arc::new(Mutex::new(Ledger {
            held_back: label.held_back.clone(),
            ..Ledger::default()
        })))
    }

    pub(super) fn reserve(&self, owner: Owner, window: usize) -> Reservation {
        Reservation { ledger: self.0.clone(), owner, window, ticket: None, held_since: None }
    }
}

impl Reservation {
    /// Ready when the message may be this long. It must precede every poll of the message's body.
    pub(super) fn poll_grow(&mut self, cx: &mut Context<'_>, length: usize) -> Poll<()> {
        if (length <= SMALL && self.window == 0)
            || self.held_since.is_some_and(|since| since.elapsed() > MAX_HOLD)
        {
            return Poll::Ready(());
        }
        let (ledger, now) = (&mut *self.ledger.lock(), Instant::now());
        ledger.claims.retain(|_, (_, renewed)| now < *renewed + CLAIM_LIFETIME);
        // A decoder that hasn't filled one chunk holds no more than it has given.
        let is_small = length < CHUNK_SIZE;
        if is_small && !ledger.claims.values().any(|(it, _)| *it == Claim::Overdraft) {
            return Poll::Ready(());
        }
        let (ticket, renewal) = self.ticket.get_or_insert_with(|| {
            let mut renewal = interval(RENEWAL_INTERVAL);
            renewal.set_missed_tick_behavior(MissedTickBehavior::Delay);
            ledger.tickets += 1;
            (ledger.tickets, renewal)
        });
        while renewal.poll_tick(cx).is_ready() {}
        let size = length.saturating_add(self.window);
        if !is_small && ledger.claim(*ticket, &self.owner, size, now) {
            self.held_since.get_or_insert(now);
            return Poll::Ready(());
        }
        if !is_small && self.window > 0 {
            ledger.claims.insert(*ticket, (Claim::Overdraft, now));
        }
        self.held_since = None;
        *ledger.held_back.lock() = Some(now + RENEWAL_INTERVAL);
        ledger.waiting.insert(*ticket, cx.waker().clone());
        Poll::Pending
    }

    pub(super) fn release(&mut self) {
        let Some((ticket, _)) = self.ticket.take() else { return };
        self.held_since = None;
        let mut ledger = self.ledger.lock();
        ledger.waiting.remove(&ticket);
        if ledger.claims.remove(&ticket).is_some() {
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
    /// Makes, extends or renews a claim. Without room, an earlier one is renewed as it is.
    fn claim(&mut self, ticket: u64, owner: &Owner, size: usize, now: Instant) -> bool {
        if let Some((claim, renewed)) = self.claims.get_mut(&ticket) {
            *renewed = now;
            if matches!(claim, Claim::Turn(_)) {
                return true;
            }
        }
        let (mut bytes, mut turns) = (0, Vec::new());
        for (_, (claim, _)) in self.claims.iter().filter(|(it, _)| **it != ticket) {
            match claim {
                Claim::Bytes(held) => bytes += held,
                Claim::Turn(holder) => turns.push(holder),
                Claim::Overdraft => {}
            }
        }
        let claim = if size <= SHARED_BYTES - bytes {
            Claim::Bytes(size)
        } else if turns.len() < TURNS && !turns.contains(&owner) {
            Claim::Turn(owner.clone())
        } else {
            return false;
        };
        let is_turn = matches!(claim, Claim::Turn(_));
        let before = self.claims.insert(ticket, (claim, now));
        if before.is_some_and(|(before, _)| is_turn || before == Claim::Overdraft) {
            self.wake_all();
        }
        true
    }

    fn wake_all(&mut self) {
        std::mem::take(&mut self.waiting).into_values().for_each(Waker::wake);
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    fn grows(reservation: &mut Reservation, length: usize) -> bool {
        reservation.poll_grow(&mut Context::from_waker(Waker::noop()), length).is_ready()
    }

    #[tokio::test(start_paused = true)]
    async fn large_messages_wait_for_a_turn_and_small_ones_never() {
        let memory = ReplyMemory::new(&Label::default());
        let [mut first, mut second, mut third, mut bob, mut cy] =
            ["ann", "ann", "ann", "bob", "cy"].map(|name| memory.reserve(Some(name.into()), 0));
        assert!(grows(&mut first, SHARED_BYTES) && grows(&mut second, usize::MAX));
        assert!(grows(&mut third, SMALL) && !grows(&mut third, SMALL + 1));
        assert!(grows(&mut bob, SMALL + 1) && !grows(&mut cy, SMALL + 1));

        drop(second);
        assert!(grows(&mut first, usize::MAX) && grows(&mut third, SMALL + 1));
        assert!(grows(&mut cy, SMALL + 1) && !grows(&mut cy, SHARED_BYTES));
        bob.release();
        assert!(grows(&mut cy, SHARED_BYTES));
    }

    #[tokio::test(start_paused = true)]
    async fn a_turn_passes_on_soon_if_its_call_is_not_polled_and_later_if_its_server_stalls() {
        for (is_polled, wait) in [(false, CLAIM_LIFETIME), (true, MAX_HOLD + CLAIM_LIFETIME)] {
            let (memory, start) = (ReplyMemory::new(&Label::default()), Instant::now());
            let [mut stalled, mut next] = [None, None].map(|owner| memory.reserve(owner, 0));
            assert!(grows(&mut stalled, usize::MAX));
            poll_fn(|cx| {
                assert!(!is_polled || stalled.poll_grow(cx, usize::MAX).is_ready());
                next.poll_grow(cx, usize::MAX)
            })
            .await;
            assert!(start.elapsed().abs_diff(wait) <= RENEWAL_INTERVAL, "{:?}", start.elapsed());
            assert_eq!(grows(&mut stalled, usize::MAX), is_polled);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_window_counts_once_it_may_be_full_and_only_one_waits_with_it() {
        let memory = ReplyMemory::new(&Label::default());
        let [mut slow, mut large, mut second, mut small] =
            [(); 4].map(|()| memory.reserve(None, 16 << 20));
        assert!(grows(&mut slow, 0) && grows(&mut large, CHUNK_SIZE) && grows(&mut small, 100));
        assert!(!grows(&mut second, CHUNK_SIZE) && !grows(&mut small, 100));
        drop(large);
        assert!(grows(&mut second, CHUNK_SIZE) && grows(&mut small, 100));
    }
}
