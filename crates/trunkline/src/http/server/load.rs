//! Counts what a listener's connections hold together, and evicts clients when a limit is passed.
//!
//! A request only takes its shares. The list of connections is locked when one opens or closes, and
//! when a limit is passed. The shared buffers are locked when a large response stalls.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use antidote::Mutex;

use super::eviction::candidates;
use super::http1::Monitor;
use crate::{Limits, Shares};

/// A limit on descriptors that leaves fewer connections than this is reported.
const FEW_CONNECTIONS: usize = 1024;

#[derive(Debug)]
pub(super) struct Load {
    pub(super) limits: Limits,
    pub(super) requests: Shares,
    /// The retries that found no room among the requests.
    pub(super) retries: Shares,
    pub(super) subscriptions: Shares,
    pub(super) busy_connections: Shares,
    /// Of the requests that have arrived. With `receiving`, they are within `receive_memory`.
    pub(super) request_bytes: Shares,
    /// Of the requests that found no room there, and may finish an earlier call.
    pub(super) extra_bytes: Shares,
    pub(super) receiving: Gauge,
    pub(super) sending: Gauge,
    /// The read buffers that a large request has left larger than the minimum.
    pub(super) read_buffers: Gauge,
    /// The connections that are evicted, and not yet closed.
    pub(super) evicted: Gauge,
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
        format!("at its limit of {}", self.value(limits))
    }

    pub(super) fn value(self, limits: &Limits) -> String {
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
        format!("{value} {what}")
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
    /// Keeps a quarter of `descriptors` for other uses, or `reserved` if that is more, and an eighth
    /// of the connections for requests that aren't subscriptions.
    pub(super) fn new(mut limits: Limits, descriptors: usize, reserved: usize) -> Arc<Self> {
        let available = descriptors.saturating_sub(reserved);
        let available = available.saturating_sub(max_closing(available));
        let available = available.clamp(descriptors / 8, descriptors - descriptors / 4);
        if available < limits.connections.min(FEW_CONNECTIONS) {
            tracing::warn!(
                "only {available} clients can be connected at once, since the process may open \
                 {descriptors} files and keeps the rest for its own use: raise the hard limit \
                 (`ulimit -n`, or LimitNOFILE under systemd)"
            );
        }
        limits.connections = limits.connections.min(available);
        let for_subscriptions = limits.connections - limits.connections.div_ceil(8);
        limits.subscriptions = limits.subscriptions.min(for_subscriptions.max(1));
        limits.header_size = limits.header_size.max(Limits::MIN_HEADER_SIZE);
        Arc::new(Self {
            limits,
            requests: Shares::new(limits.concurrent_requests),
            retries: Shares::new(limits.concurrent_requests),
            subscriptions: Shares::new(limits.subscriptions),
            busy_connections: Shares::new(limits.connections),
            request_bytes: Shares::new(limits.receive_memory),
            extra_bytes: Shares::new(largest_request(&limits).saturating_mul(2)),
            receiving: Gauge::default(),
            sending: Gauge::default(),
            read_buffers: Gauge::default(),
            evicted: Gauge::default(),
            shared_buffers: Mutex::default(),
            open: Mutex::default(),
        })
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
            self.make_room(&open);
        }
        Registration { monitor, number }
    }

    pub(super) fn stop(&self) {
        let mut open = self.open.lock();
        open.is_stopping = true;
        open.connections.values().for_each(|it| it.stop());
    }

    /// Whether another connection may be accepted. An evicted one counts until it is closed.
    pub(super) fn has_room(&self) -> bool {
        let (open, max) = (self.open.lock(), self.limits.connections);
        let has_room = open.connections.len() < max.saturating_add(max_closing(max));
        if !has_room {
            // One whose request came just in time has stayed, so another may have to go.
            self.make_room(&open);
        }
        has_room
    }

    /// Whether an evicted connection may keep its descriptor for a moment.
    pub(super) fn has_spare_descriptors(&self) -> bool {
        let over = self.open.lock().connections.len().saturating_sub(self.limits.connections);
        over <= max_closing(self.limits.connections) / 2
    }

    /// A read buffer never shrinks, so past this a connection that has a large one isn't kept.
    pub(super) fn has_too_many_read_buffers(&self) -> bool {
        self.read_buffers.get() > self.limits.receive_memory / 4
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

    /// Evicts connections until the memory is within `limit`.
    pub(super) fn free_memory(&self, limit: Limit) {
        let is_for_sending = limit == Limit::SendMemory;
        let max = if is_for_sending { self.limits.send_memory } else { self.limits.receive_memory };
        let used = || match is_for_sending {
            true => self.sending.get(),
            false => self.receiving.get() + self.request_bytes.total(),
        };
        if used() <= max {
            return;
        }
        for candidate in candidates(&self.open.lock().connections, limit, self) {
            if used() <= if candidate.is_expendable { max - max / 8 } else { max } {
                break;
            }
            candidate.connection.evict(limit);
        }
    }

    /// The new connection is itself evicted only if every other one is being answered.
    fn make_room(&self, open: &OpenConnections) {
        let (max, limit) = (self.limits.connections, Limit::Connections);
        let needed = open.connections.len().saturating_sub(self.evicted.get()).saturating_sub(max);
        if needed == 0 {
            return;
        }
        let first = candidates(&open.connections, limit, self).into_iter().take(needed + max / 64);
        for (count, candidate) in first.enumerate() {
            if count < needed || candidate.is_expendable {
                candidate.connection.evict(limit);
            }
        }
    }
}

pub(super) fn largest_request(limits: &Limits) -> usize {
    limits.message_size.saturating_add(limits.header_size)
}

/// How many connections may be open beyond a limit of `connections`, while evicted ones close.
fn max_closing(connections: usize) -> usize {
    4 + (connections / 8).min(256)
}

/// Keeps a connection in the list until it is dropped.
#[derive(Debug)]
pub(super) struct Registration {
    pub(super) monitor: Arc<Monitor>,
    number: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.monitor.load.open.lock().connections.remove(&self.number);
        self.monitor.forget_eviction();
    }
}

#[derive(Debug, Default)]
pub(super) struct Gauge(AtomicUsize);

impl Gauge {
    pub(super) fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    /// Sets one connection's part of the total. Returns whether it grew.
    pub(super) fn adjust(&self, share: &mut usize, new: usize) -> bool {
        let old = std::mem::replace(share, new);
        if new != old {
            self.0.fetch_add(new.wrapping_sub(old), Ordering::Relaxed);
        }
        new > old
    }
}
