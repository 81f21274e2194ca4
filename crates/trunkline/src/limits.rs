//! Limits that keep one peer from exhausting what the others need.

use std::time::Duration;

/// How much a peer may ask for. Past a limit the request is refused, with the limit's name.
///
/// Principals [share](crate::Shares) a listener's requests, subscriptions, connections and memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in one message. Default: 16 MiB.
    pub message_size: usize,
    /// Levels of nesting in arguments or a schema, at most [`Limits::MAX_NESTING`]. Default: 128.
    pub nesting: usize,
    /// Calls running on one stdio connection. As many again may wait. Default: 1,024.
    pub concurrent_calls: usize,
    /// Pages in one list. Default: 1,000.
    pub list_pages: usize,
    /// Items in one list. Default: 50,000.
    pub list_items: usize,
    /// Rounds of asks in one call. Default: 10.
    pub ask_rounds: usize,
    /// How long sealed state, and a call that waits for an answer, stay valid. Default: 10 minutes.
    pub state_lifetime: Duration,
    /// Time for an HTTP client to send a request's headers. Default: 10 seconds.
    pub header_timeout: Duration,
    /// Processes or sessions of one legacy server, which needs one per caller. Default: 32.
    pub legacy_sessions: usize,
    /// Silence after which a legacy client's session counts as ended. What it held at a legacy
    /// server is closed after as long again. Default: 10 minutes.
    pub session_idle: Duration,
    /// Bytes in an HTTP request's headers, at least [`Limits::MIN_HEADER_SIZE`]. Default: 64 KiB.
    pub header_size: usize,
    /// Requests that one HTTP listener answers at once, subscriptions apart. Default: 4,096.
    pub concurrent_requests: usize,
    /// Subscriptions open on one listener, at most seven eighths of its connections. Default: 16,384.
    pub subscriptions: usize,
    /// Connections to one listener, at most three quarters of the process's descriptors. Default: 32,768.
    pub connections: usize,
    /// Bytes of one listener's requests, from when they arrive until they are freed. A request of
    /// up to 8 KiB doesn't count. On stdio, bytes of one client's unfinished calls. Default: 128 MiB.
    pub receive_memory: usize,
    /// Bytes of all the responses that wait for one listener's clients, or for one client on stdio,
    /// to read them. On stdio a client that keeps reading gets twice that. Default: 128 MiB.
    pub send_memory: usize,
    /// Time for an HTTP server that is stopping to finish its calls. Default: 25 seconds.
    pub drain_timeout: Duration,
}

impl Limits {
    /// The most that [`Limits::nesting`] can allow, since validation recurses on the stack.
    pub const MAX_NESTING: usize = 256;
    /// The least that [`Limits::header_size`] can be: the buffer that every connection has.
    pub const MIN_HEADER_SIZE: usize = 8 << 10;
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_size: 16 << 20,
            nesting: 128,
            concurrent_calls: 1024,
            list_pages: 1000,
            list_items: 50_000,
            ask_rounds: 10,
            state_lifetime: Duration::from_secs(600),
            header_timeout: Duration::from_secs(10),
            legacy_sessions: 32,
            session_idle: Duration::from_secs(600),
            header_size: 64 << 10,
            concurrent_requests: 4096,
            subscriptions: 16_384,
            connections: 32_768,
            receive_memory: 128 << 20,
            send_memory: 128 << 20,
            drain_timeout: Duration::from_secs(25),
        }
    }
}
