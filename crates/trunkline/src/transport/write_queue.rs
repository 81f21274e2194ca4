//! The queue of messages for one stream. Those queued during one write are batched into the next.

use std::io::ErrorKind;
use std::time::Duration;

use antidote::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::task::wait_until;
use crate::trace::Transcript;
use crate::wire::Message;

/// Above this many unwritten bytes, senders wait.
const MAX_QUEUED: usize = 256 << 10;
/// Above this many unwritten bytes from [`WriteQueue::offer`], it fails.
const MAX_OFFERED: usize = 1 << 20;
/// A peer that has taken nothing for this long isn't reading.
const STALL_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct WriteQueue {
    pending: Mutex<Unwritten>,
    filled: Notify,
    emptied: Notify,
}

#[derive(Debug, Default)]
struct Unwritten {
    lines: Vec<u8>,
    batch_size: usize,
    closed: bool,
    /// The offered bytes in `lines`, and in the batch that is being written.
    offered: usize,
    offered_in_batch: usize,
    /// When the batch that is being written was taken, or a part of it was last written.
    last_progress: Option<Instant>,
}

impl WriteQueue {
    /// Queues a message at once. False if the stream is closed.
    pub(crate) fn push(&self, message: &Message) -> bool {
        let mut pending = self.pending.lock();
        if !pending.closed {
            self.append(&mut pending, message);
        }
        !pending.closed
    }

    /// Queues a message whose sender can't wait. False if too many such are unwritten.
    ///
    /// They are counted apart, so that a large request in the queue doesn't keep them out.
    pub(crate) fn offer(&self, message: &Message) -> bool {
        let mut pending = self.pending.lock();
        let fits = pending.offered + pending.offered_in_batch < MAX_OFFERED;
        if fits && !pending.closed {
            pending.offered += self.append(&mut pending, message);
        }
        fits
    }

    /// Waits while offered messages pile up, unless the peer isn't reading. It may be waiting for
    /// its own messages to be read.
    pub(crate) async fn wait_for_offers(&self) {
        let is_clear = || {
            let pending = self.pending.lock();
            pending.offered + pending.offered_in_batch < MAX_OFFERED / 2
                || pending.closed
                || pending.is_stalled()
        };
        while !is_clear() {
            let _stalled = Box::pin(timeout(STALL_TIME, wait_until(&self.emptied, is_clear))).await;
        }
    }

    /// The bytes that it holds, and whether the peer isn't reading them.
    pub(crate) fn backlog(&self) -> (usize, bool) {
        let pending = self.pending.lock();
        (pending.lines.len() + pending.batch_size, pending.is_stalled())
    }

    /// Waits while the queue is over its limit.
    pub(crate) async fn wait_for_room(&self) {
        wait_until(&self.emptied, || !self.is_full()).await;
    }

    /// Takes no more messages. What is queued is still written.
    pub(crate) fn close(&self) {
        self.pending.lock().closed = true;
        self.filled.notify_one();
        self.emptied.notify_waiters();
    }

    /// Moves the queued lines into `lines`. False once the queue is closed and empty.
    pub(crate) async fn take(&self, lines: &mut Vec<u8>) -> bool {
        lines.clear();
        lines.shrink_to(2 * MAX_QUEUED);
        loop {
            let closed = {
                let mut pending = self.pending.lock();
                std::mem::swap(&mut pending.lines, lines);
                pending.batch_size = lines.len();
                pending.offered_in_batch = std::mem::take(&mut pending.offered);
                pending.last_progress = (!lines.is_empty()).then(Instant::now);
                pending.closed
            };
            self.emptied.notify_waiters();
            if closed || !lines.is_empty() {
                return !lines.is_empty();
            }
            self.filled.notified().await;
        }
    }

    pub(crate) async fn write_to(
        &self,
        mut writer: impl AsyncWrite + Unpin,
        mut transcript: Option<Transcript>,
    ) -> std::io::Result<()> {
        let mut lines = Vec::new();
        while self.take(&mut lines).await {
            if let Some(transcript) = &mut transcript {
                transcript.feed(&lines);
            }
            let mut rest = &lines[..];
            while !rest.is_empty() {
                if writer.write_buf(&mut rest).await? == 0 {
                    return Err(ErrorKind::WriteZero.into());
                }
                if !rest.is_empty() {
                    self.pending.lock().last_progress = Some(Instant::now());
                }
            }
            writer.flush().await?;
        }
        writer.shutdown().await
    }

    /// Returns the length of the message's line.
    fn append(&self, pending: &mut Unwritten, message: &Message) -> usize {
        let before = pending.lines.len();
        if before == 0 {
            self.filled.notify_one();
        }
        message.write_line(&mut pending.lines);
        pending.lines.len() - before
    }

    fn is_full(&self) -> bool {
        let pending = self.pending.lock();
        pending.lines.len() > MAX_QUEUED && !pending.closed
    }
}

impl Unwritten {
    fn is_stalled(&self) -> bool {
        self.last_progress.is_some_and(|at| at.elapsed() >= STALL_TIME)
    }
}
