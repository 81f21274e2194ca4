//! A stream that keeps its connection's notes up to date.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::notes::{Notes, Phase, Stall};
use super::watchdog::Watchdog;

pub(super) struct Watched<'a, Io> {
    io: &'a mut Io,
    watchdog: &'a Watchdog,
    is_stalled: bool,
    has_written: bool,
}

impl<'a, Io: AsyncWrite + Unpin> Watched<'a, Io> {
    pub(super) fn new(io: &'a mut Io, watchdog: &'a Watchdog) -> Self {
        Self { io, watchdog, is_stalled: false, has_written: false }
    }

    fn write(
        &mut self,
        write: impl FnOnce(Pin<&mut Io>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        // hyper's own refusal of such headers doesn't name the limit, so ours takes its place.
        if !self.has_written && has_long_headers(self.watchdog) {
            return Poll::Ready(Err(io::ErrorKind::InvalidData.into()));
        }
        self.has_written = true;
        let written = write(Pin::new(self.io));
        if self.is_stalled || written.is_pending() {
            self.note_stall(written.is_ready());
        }
        written
    }

    fn note_stall(&mut self, has_progressed: bool) {
        self.is_stalled = true;
        let now = Instant::now();
        self.watchdog.note(|notes| {
            let stall = notes.stall.get_or_insert(Stall { since: now, last_progress: now });
            if has_progressed {
                stall.last_progress = now;
                restart_idle_time(notes);
            }
        });
    }
}

pub(super) fn has_long_headers(watchdog: &Watchdog) -> bool {
    let most = watchdog.load.limits.header_size;
    watchdog.read(|notes| notes.phase == Phase::Headers && notes.received >= most)
}

/// The end of a response may still be going out after its body was dropped.
fn restart_idle_time(notes: &mut Notes) {
    if notes.phase == Phase::Idle {
        notes.since = Instant::now();
    }
}

impl<Io: AsyncRead + Unpin> AsyncRead for Watched<'_, Io> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut *self.io).poll_read(cx, buffer))?;
        self.watchdog.note(|notes| {
            if notes.phase == Phase::Idle {
                (notes.phase, notes.since) = (Phase::Headers, Instant::now());
            }
            notes.received = notes.received.saturating_add(buffer.filled().len() - before);
        });
        Poll::Ready(Ok(()))
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for Watched<'_, Io> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write(|io| io.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.write(|io| io.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    /// hyper flushes only once its own buffer is empty.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut *self.io).poll_flush(cx);
        if flushed.is_pending() {
            self.note_stall(false);
        } else if std::mem::take(&mut self.has_written) {
            self.is_stalled = false;
            self.watchdog
                .note(|notes| (notes.buffered, notes.piece, notes.stall) = (0, None, None));
        }
        flushed
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.io).poll_shutdown(cx)
    }
}
