//! Splitting a byte stream into lines, without ever buffering more than the limit.

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::trace::Transcript;

const READ_SIZE: usize = 64 << 10;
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
    /// How much of the buffer is known to hold no line break.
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
            let known = self.buffer.len();
            if !matches!(self.reader.read_buf(&mut self.buffer).await, Ok(1..)) {
                self.ended = true;
                // The last line needn't end with a line break.
                self.buffer.extend_from_slice(b"\n");
            }
            if let Some(transcript) = &mut self.transcript {
                transcript.feed(&self.buffer[known..]);
            }
        }
    }

    fn buffered(&mut self) -> Option<Line> {
        while let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            let mut line = self.buffer.split_to(self.searched + offset + 1).freeze();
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
        }
        let allowed = if self.overlong_head.is_some() { 0 } else { self.limit };
        if self.buffer.len() > allowed.saturating_add(END_LENGTH) {
            self.overlong_head
                .get_or_insert_with(|| Bytes::copy_from_slice(&self.buffer[..END_LENGTH]));
            self.buffer = BytesMut::from(&self.buffer[self.buffer.len() - END_LENGTH..]);
        }
        self.searched = self.buffer.len();
        None
    }
}
