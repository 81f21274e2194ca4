//! Splitting a byte stream into lines, without ever buffering more than the limit.

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::trace::Transcript;

const READ_SIZE: usize = 64 << 10;
/// How much is read of one line, or of blank ones, before other tasks have a turn.
const YIELD_SIZE: usize = 512 << 10;
/// Bytes kept from each end of a line that is too long, to find its id in.
const END_LENGTH: usize = 512;

pub(crate) enum Line {
    Whole(Bytes),
    TooLong { head: Bytes, tail: Bytes },
}

pub(crate) struct Lines<R> {
    reader: R,
    limit: usize,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line break, and is in the transcript.
    searched: usize,
    overlong_head: Option<Bytes>,
    ended: bool,
    transcript: Option<Transcript>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(crate) fn new(reader: R, limit: usize, transcript: Option<Transcript>) -> Self {
        Self {
            reader,
            limit,
            buffer: BytesMut::new(),
            searched: 0,
            overlong_head: None,
            ended: false,
            transcript,
        }
    }

    /// The next line that isn't blank. This is cancel safe.
    pub(crate) async fn next(&mut self) -> Option<Line> {
        let mut since_yield = 0;
        loop {
            if let Some(line) = self.buffered() {
                return Some(line);
            }
            if self.ended {
                return None;
            }
            if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 8 {
                self.buffer.reserve(READ_SIZE);
            }
            if since_yield >= YIELD_SIZE {
                since_yield = 0;
                tokio::task::yield_now().await;
            }
            if let Ok(length @ 1..) = self.reader.read_buf(&mut self.buffer).await {
                since_yield += length;
            } else {
                self.ended = true;
                // The last line needn't end with a line break.
                self.buffer.extend_from_slice(b"\n");
            }
        }
    }

    fn buffered(&mut self) -> Option<Line> {
        self.skip_blank_lines();
        while let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            self.mark_searched(self.searched + offset + 1);
            let mut line = self.buffer.split_to(self.searched).freeze();
            if line.len() > 2 * READ_SIZE {
                // What is left would keep the line's memory.
                self.buffer = BytesMut::from(&self.buffer[..]);
            }
            self.searched = 0;
            line.truncate(line.trim_ascii_end().len());
            let overlong =
                (line.len() > self.limit).then(|| line.slice(..END_LENGTH.min(line.len())));
            if let Some(head) = self.overlong_head.take().or(overlong) {
                let tail = line.slice(line.len().saturating_sub(END_LENGTH)..);
                return Some(Line::TooLong { head, tail });
            }
            if !line.is_empty() {
                return Some(Line::Whole(line));
            }
            self.skip_blank_lines();
        }
        self.mark_searched(self.buffer.len());
        let allowed = if self.overlong_head.is_some() { 0 } else { self.limit };
        if self.buffer.len() > allowed.saturating_add(END_LENGTH) {
            self.overlong_head
                .get_or_insert_with(|| Bytes::copy_from_slice(&self.buffer[..END_LENGTH]));
            self.buffer = BytesMut::from(&self.buffer[self.buffer.len() - END_LENGTH..]);
            self.searched = END_LENGTH;
        }
        None
    }

    fn skip_blank_lines(&mut self) {
        if self.searched == 0 {
            let blank = self.buffer.len() - self.buffer.trim_ascii_start().len();
            self.buffer
                .advance(memchr::memrchr(b'\n', &self.buffer[..blank]).map_or(0, |at| at + 1));
        }
    }

    /// The transcript gets one line at a time, since recording thousands at once takes long.
    fn mark_searched(&mut self, end: usize) {
        if let Some(transcript) = &mut self.transcript {
            transcript.feed(&self.buffer[self.searched..end]);
        }
        self.searched = end;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_memory_of_a_long_line_goes_with_it() {
        let text = "x".repeat(1 << 20) + "\n\n \r\n  next";
        let mut lines = Lines::new(text.as_bytes(), 2 << 20, None);
        assert!(matches!(lines.next().await, Some(Line::Whole(line)) if line.is_unique()));
        assert!(matches!(lines.next().await, Some(Line::Whole(line)) if line == "  next"));
    }
}
