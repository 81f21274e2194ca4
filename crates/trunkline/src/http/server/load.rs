//! Counts what a listener's connections hold together, and evicts clients when a limit is passed.
//!
//! A request only adds to counters. The list of connections is locked when one opens or closes, and
//! when a limit is passed. The shared buffers are locked when a large response stalls.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use antidote::Mutex;
use tokio::time::Instant;

use super::http1::Monitor;
use crate::Limits;

/// A client that has kept us waiting this long may be evicted ahead of need.
const STALE_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Load {
    pub(super) limits: Limits,
    pub(super) requests: Gauge,
    pub(super) subscriptions: Gauge,
    pub(super) receiving: Gauge,
    pub(super) sending: Gauge,
    /// How many slow readers wait for each buffer.
    shared_buffers: Mutex<HashMap<SharedBuffer, usize>>,
    open: Mutex<OpenConnections>,
}

/// A limit on all of a listener's clients together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Limit {
    Requests,
    Subscriptions,
    Connections,
    ReceiveMemory,
    SendMemory,
}

impl Limit {
    pub(super) fn describe(self, limits: &Limits) -> String {
        let (value, what) = match self {
            Self::Requests => {
                (limits.concurrent_requests, "requests at once (concurrent_requests)")
            }
            Self::Subscriptions => (limits.subscriptions, "open subscriptions (subscriptions)"),
            Self::Connections => (limits.connections, "connections (connections)"),
            Self::ReceiveMemory => {
                (limits.receive_memory, "bytes of unfinished requests (receive_memory)")
            }
            Self::SendMemory => (limits.send_memory, "bytes of unread responses (send_memory)"),
        };
        format!("at its limit of {value} {what}")
    }
}

/// A large buffer that several responses may share, such as a cached list. It is counted once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SharedBuffer {
    address: usize,
    pub(super) length: usize,
}

impl SharedBuffer {
    pub(super) fn if_large(bytes: &[u8]) -> Option<Self> {
        let buffer = Self { address: bytes.as_ptr().addr(), length: bytes.len() };
        (buffer.length >= 64 << 10).then_some(buffer)
    }
}

#[derive(Debug, Default)]
struct OpenConnections {
    connections: HashMap<u64, Arc<Monitor>>,
    next_number: u64,
    is_stopping: bool,
}

impl Load {
    /// Reserves a quarter of `descriptors` for other uses, and a quarter of the connections for
    /// requests that aren't subscriptions.
    pub(super) fn new(mut limits: Limits, descriptors: usize) -> Arc<Self> {
        let three_quarters = |count: usize| count - count / 4;
        limits.connections = limits.connections.min(three_quarters(descriptors));
        limits.subscriptions = limits.subscriptions.min(three_quarters(limits.connections));
        limits.header_size = limits.header_size.max(Limits::MIN_HEADER_SIZE);
        Arc::new(Self { limits, ..Self::default() })
    }

    pub(super) fn register(self: &Arc<Self>) -> Registration {
        let monitor = Arc::new(Monitor::new(self.clone()));
        let mut open = self.open.lock();
        if open.is_stopping {
            monitor.stop();
        }
        let number = open.next_number;
        open.next_number += 1;
        open.connections.insert(number, monitor.clone());
        if open.connections.len() > self.limits.connections {
            open.make_room(self.limits.connections);
        }
        Registration { monitor, number }
    }

    pub(super) fn stop(&self) {
        let mut open = self.open.lock();
        open.is_stopping = true;
        open.connections.values().for_each(|it| it.stop());
    }

    /// Whether an evicted connection may keep its descriptor for a moment.
    pub(super) fn has_spare_descriptors(&self) -> bool {
        let over = self.open.lock().connections.len().saturating_sub(self.limits.connections);
        over <= 16 + self.limits.connections / 16
    }

    /// Replaces the buffer that one reader waits for. Returns whether more memory is now held.
    pub(super) fn hold_buffer(
        &self,
        held: &mut Option<SharedBuffer>,
        new: Option<SharedBuffer>,
    ) -> bool {
        if *held == new {
            return false;
        }
        let mut shared_buffers = self.shared_buffers.lock();
        if let Some(old) = std::mem::replace(held, new) {
            match shared_buffers.get_mut(&old) {
                Some(readers @ 2..) => *readers -= 1,
                _ => {
                    shared_buffers.remove(&old);
                    self.sending.adjust(&mut { old.length }, 0);
                }
            }
        }
        new.is_some_and(|new| {
            let readers = shared_buffers.entry(new).or_default();
            *readers += 1;
            *readers == 1 && self.sending.adjust(&mut 0, new.length)
        })
    }

    /// Evicts those that have held memory longest, until it is within `limit`. The newest stays.
    pub(super) fn free_memory(&self, limit: Limit) {
        let (gauge, max) = match limit {
            Limit::SendMemory => (&self.sending, self.limits.send_memory),
            _ => (&self.receiving, self.limits.receive_memory),
        };
        if gauge.get() <= max {
            return;
        }
        let open = self.open.lock();
        let mut holders = open.longest_waiting(limit);
        holders.pop();
        for (since, holder) in holders {
            // Freeing more than needed saves a search at the next read.
            let enough = if since.elapsed() < STALE_AFTER { max } else { max - max / 8 };
            if gauge.get() <= enough {
                break;
            }
            holder.evict(limit);
        }
    }
}

impl OpenConnections {
    /// The new connection is itself evicted only if every other one is being answered.
    fn make_room(&self, max: usize) {
        let staying = self.connections.values().filter(|it| !it.is_evicted()).count();
        let needed = staying.saturating_sub(max);
        if needed == 0 {
            return;
        }
        // Evicting more than needed saves a search for each of the next connections.
        let oldest = self.longest_waiting(Limit::Connections).into_iter().take(needed + max / 64);
        for (count, (since, connection)) in oldest.enumerate() {
            if count < needed || since.elapsed() >= STALE_AFTER {
                connection.evict(Limit::Connections);
            }
        }
    }

    fn longest_waiting(&self, limit: Limit) -> Vec<(Instant, &Monitor)> {
        let waiting = (self.connections.iter())
            .filter_map(|(number, it)| Some((it.holding_since(limit)?, *number, &**it)));
        let mut waiting: Vec<_> = waiting.collect();
        waiting.sort_unstable_by_key(|(since, number, _)| (*since, *number));
        waiting.into_iter().map(|(since, _, connection)| (since, connection)).collect()
    }
}

/// Keeps a connection in the list until it is dropped.
#[derive(Debug)]
pub(super) struct Registration {
    pub(super) monitor: Arc<Monitor>,
    number: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.monitor.release();
        self.monitor.load.open.lock().connections.remove(&self.number);
    }
}

#[derive(Debug, Default)]
pub(super) struct Gauge(AtomicUsize);

impl Gauge {
    fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    /// Adds `count`, unless the sum would exceed `max`.
    pub(super) fn take(&self, count: usize, max: usize) -> bool {
        let add = |held| Some(held + count).filter(|sum| *sum <= max);
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }

    /// Sets one connection's share of the total. Returns whether it grew.
    pub(super) fn adjust(&self, share: &mut usize, new: usize) -> bool {
        let old = std::mem::replace(share, new);
        if new != old {
            self.0.fetch_add(new.wrapping_sub(old), Ordering::Relaxed);
        }
        new > old
    }
}
