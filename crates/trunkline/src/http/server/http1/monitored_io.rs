//! Wraps a socket, and reports its reads and stalled writes to the connection's monitor.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

use super::monitor::Monitor;
use super::state::{Phase, Stall};

pub(super) struct MonitoredIo<'a, Io> {
    io: &'a mut Io,
    monitor: &'a Monitor,
    is_stalled: bool,
    has_written: bool,
}

impl<'a, Io: AsyncWrite + Unpin> MonitoredIo<'a, Io> {
    pub(super) fn new(io: &'a mut Io, monitor: &'a Monitor) -> Self {
        Self { io, monitor, is_stalled: false, has_written: false }
    }

    fn write(
        &mut self,
        write: impl FnOnce(Pin<&mut Io>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        // hyper's own 431 doesn't name the limit, so its write fails and ours is sent instead.
        if !self.has_written && self.monitor.has_oversized_headers() {
            return Poll::Ready(Err(io::ErrorKind::InvalidData.into()));
        }
        self.has_written = true;
        let written = write(Pin::new(self.io));
        if self.is_stalled || written.is_pending() {
            self.record_stall(written.is_ready());
        }
        written
    }

    fn record_stall(&mut self, has_progressed: bool) {
        self.is_stalled = true;
        let now = Instant::now();
        self.monitor.update(|state| {
            let stall = state.stall.get_or_insert(Stall { since: now, last_progress: now });
            if has_progressed {
                stall.last_progress = now;
                // The end of a response may still be going out after its body was dropped.
                if state.phase == Phase::Idle {
                    state.since = now;
                }
            }
        });
    }
}

impl<Io: AsyncRead + Unpin> AsyncRead for MonitoredIo<'_, Io> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut *self.io).poll_read(cx, buffer))?;
        self.monitor.update(|state| {
            if state.phase == Phase::Idle {
                (state.phase, state.since) = (Phase::Headers, Instant::now());
            }
            state.received = state.received.saturating_add(buffer.filled().len() - before);
        });
        Poll::Ready(Ok(()))
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for MonitoredIo<'_, Io> {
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
            self.record_stall(false);
        } else if std::mem::take(&mut self.has_written) {
            self.is_stalled = false;
            self.monitor.update(|state| {
                (state.buffered, state.shared_buffer, state.stall) = (0, None, None)
            });
        }
        flushed
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.io).poll_shutdown(cx)
    }
}
