//! How many file descriptors the gateway needs for itself, and so keeps from its clients.

use trunkline::Era;

use super::metrics::MAX_CONNECTIONS as METRICS_CONNECTIONS;
use crate::config::{Config, ServerConfig, Transport};

/// The standard streams, the runtime, the listeners, the store, the audit log, the files that are
/// read or replaced now and then, and the pipes of a process that is starting.
const BASE: usize = 48;
/// A server's three pipes, its watchdog's one, and a handle on each of the two processes.
const PER_PROCESS: usize = 6;
/// Connections to the other gateways of a fleet, one for each request that is forwarded.
const FORWARDED: usize = 256;

/// When every server has all the processes and calls that it may have.
pub(super) fn needed(config: &Config) -> usize {
    let limits = &config.limits;
    let (mut held, mut calls) = (BASE, 0_usize);
    for server in &config.servers {
        let sessions = if may_have_sessions(server) { limits.legacy_sessions } else { 0 };
        match &server.transport {
            Transport::Stdio { .. } => held += PER_PROCESS * (1 + sessions),
            Transport::Http { urls, .. } => {
                held += urls.len() * (1 + sessions);
                calls = calls.saturating_add(server.concurrent_calls);
            }
            _ => {}
        }
    }
    // Evicted connections stay open for a moment, beyond the limit.
    let metrics = config.metrics.map_or(0, |_| 2 * METRICS_CONNECTIONS);
    let is_in_a_fleet = config.fleet.is_some() || config.store.is_some();
    let forwarded = if is_in_a_fleet { FORWARDED } else { 0 };
    held + metrics + forwarded + calls.min(limits.concurrent_requests)
}

fn may_have_sessions(server: &ServerConfig) -> bool {
    !server.shared && server.era != Era::Modern
}
