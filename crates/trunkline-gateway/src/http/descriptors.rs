//! How many file descriptors the gateway needs for itself, and so keeps from its clients.

use trunkline::Era;

use super::metrics::MAX_CONNECTIONS as METRICS_CONNECTIONS;
use crate::config::{Config, ServerConfig, Transport};
use crate::fleet;

/// The standard streams, the runtime, the listeners, the store, the audit log, the files that are
/// read or replaced now and then, and the pipes of a process that is starting.
const BASE: usize = 48;
/// A server's three pipes, its watchdog's one, and a handle on each of the two processes.
const PER_PROCESS: usize = 6;

/// Out of so many `descriptors`. The gateway, a process for each server and forwarding always have
/// theirs. Servers are seldom all at their limits at once, so sessions and calls get at most half
/// of the rest.
pub(super) fn reserved(config: &Config, descriptors: usize) -> usize {
    let limits = &config.limits;
    let (mut each_server, mut sessions, mut calls) = (0, 0_usize, 0_usize);
    for server in &config.servers {
        let each_session = match &server.transport {
            Transport::Stdio { .. } => PER_PROCESS,
            Transport::Http { urls, .. } => {
                calls = calls.saturating_add(server.concurrent_calls);
                urls.len()
            }
            _ => 0,
        };
        each_server += each_session;
        if may_have_sessions(server) {
            sessions = sessions.saturating_add(each_session.saturating_mul(limits.legacy_sessions));
        }
    }
    // Evicted connections stay open for a moment, beyond the limit.
    let metrics = config.metrics.map_or(0, |_| 2 * METRICS_CONNECTIONS);
    let is_in_a_fleet = config.fleet.is_some() || config.store.is_some();
    let forwarded = if is_in_a_fleet { fleet::max_connections(descriptors) } else { 0 };
    let always = BASE + each_server + metrics + forwarded;
    let under_load = sessions.saturating_add(calls.min(limits.concurrent_requests));
    always + under_load.min(descriptors.saturating_sub(always) / 2)
}

fn may_have_sessions(server: &ServerConfig) -> bool {
    !server.shared && server.era != Era::Modern
}
