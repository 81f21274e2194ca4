//! Noticing a connection whose client has stopped doing its part.
//!
//! Requests only note what the connection is waiting for. One timer looks at the notes now and then.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

/// Longer than clients and load balancers keep an idle connection, so that they close it first and
/// no request is lost in a race with our close.
const IDLE: Duration = Duration::from_secs(120);
/// How long a client may leave a response unread.
const STALL: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Watchdog {
    header_timeout: Duration,
    notes: Arc<Mutex<Notes>>,
}

#[derive(Debug)]
struct Notes {
    phase: Phase,
    stalled_since: Option<Instant>,
    last_was_refused: bool,
}

#[derive(Debug, Clone, Copy)]
enum Phase {
    Idle(Instant),
    Headers(Instant),
    Busy,
}

impl Watchdog {
    pub(super) fn new(header_timeout: Duration) -> Self {
        let phase = Phase::Headers(Instant::now());
        let notes = Notes { phase, stalled_since: None, last_was_refused: false };
        Self { header_timeout, notes: Arc::new(Mutex::new(notes)) }
    }

    pub(super) fn watch<'a>(&'a self, stream: &'a mut TcpStream) -> Watched<'a> {
        Watched { stream, notes: &self.notes, is_stalled: false }
    }

    /// A request's headers have come.
    pub(super) fn busy(&self) -> Busy {
        self.notes.lock().phase = Phase::Busy;
        Busy(self.notes.clone())
    }

    pub(super) fn ended_with_refusal(&self) -> bool {
        self.notes.lock().last_was_refused
    }

    /// Completes when the connection should be closed, with what it did wrong.
    pub(super) async fn expired(&self) -> &'static str {
        loop {
            // No wait that begins later can run out sooner than this.
            let mut pause = self.header_timeout.min(STALL);
            for (since, allowed, fault) in self.waits().into_iter().flatten() {
                match allowed.saturating_sub(since.elapsed()) {
                    Duration::ZERO => return fault,
                    left => pause = pause.min(left),
                }
            }
            sleep(pause).await;
        }
    }

    fn waits(&self) -> [Option<(Instant, Duration, &'static str)>; 2] {
        let notes = self.notes.lock();
        let reading = match notes.phase {
            Phase::Headers(since) => {
                Some((since, self.header_timeout, "was slow with its headers"))
            }
            Phase::Idle(since) => Some((since, IDLE, "was idle")),
            Phase::Busy => None,
        };
        [reading, notes.stalled_since.map(|since| (since, STALL, "stopped reading"))]
    }
}

/// Held from a request's headers to the end of its response.
#[derive(Debug)]
pub(super) struct Busy(Arc<Mutex<Notes>>);

impl Busy {
    pub(super) fn answered(&self, status: StatusCode) {
        self.0.lock().last_was_refused = status.is_client_error();
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.lock().phase = Phase::Idle(Instant::now());
    }
}

/// A stream that keeps the notes up to date.
#[derive(Debug)]
pub(super) struct Watched<'a> {
    stream: &'a mut TcpStream,
    notes: &'a Mutex<Notes>,
    is_stalled: bool,
}

impl Watched<'_> {
    fn note_write(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if self.is_stalled != written.is_pending() {
            self.is_stalled = written.is_pending();
            let mut notes = self.notes.lock();
            notes.stalled_since = self.is_stalled.then(Instant::now);
            // The end of a response may still be going out after its body was dropped.
            if let Phase::Idle(since) = &mut notes.phase {
                *since = Instant::now();
            }
        }
        written
    }
}

impl AsyncRead for Watched<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut *self.stream).poll_read(cx, buffer))?;
        let mut notes = self.notes.lock();
        if let Phase::Idle(_) = notes.phase {
            notes.phase = Phase::Headers(Instant::now());
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.stream).poll_write(cx, bytes);
        self.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.stream).poll_write_vectored(cx, slices);
        self.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(cx)
    }
}
