//! The queue of messages for one stream. Those queued during one write are batched into the next.

use antidote::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use crate::task::wait_until;
use crate::trace::Transcript;
use crate::wire::Message;

/// Above this many unwritten bytes, senders wait.
const MAX_QUEUED: usize = 256 << 10;

#[derive(Debug, Default)]
pub(crate) struct WriteQueue {
    pending: Mutex<Unwritten>,
    filled: Notify,
    emptied: Notify,
}

#[derive(Debug, Default)]
struct Unwritten {
    lines: Vec<u8>,
    closed: bool,
}

impl WriteQueue {
    /// Queues a message at once. False if the stream is closed.
    pub(crate) fn push(&self, message: &Message) -> bool {
        let mut pending = self.pending.lock();
        if pending.closed {
            return false;
        }
        if pending.lines.is_empty() {
            self.filled.notify_one();
        }
        message.write_line(&mut pending.lines);
        true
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
                pending.closed
            };
            if closed || !lines.is_empty() {
                self.emptied.notify_waiters();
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
            writer.write_all(&lines).await?;
            writer.flush().await?;
        }
        writer.shutdown().await
    }

    fn is_full(&self) -> bool {
        let pending = self.pending.lock();
        pending.lines.len() > MAX_QUEUED && !pending.closed
    }
}
