//! Reads standard input without blocking the runtime.

use std::io::{self, BufRead, Read};

use bytesize::ByteSize;

/// The longest line, and the longest input that is read whole.
const MAX_INPUT: ByteSize = ByteSize::mib(16);

/// The next line without its ending, or `None` at the end of input. On a Unix terminal, dropping
/// the future leaves no reader behind to take the line that is meant for the next question.
pub(crate) async fn line() -> io::Result<Option<String>> {
    #[cfg(unix)]
    if io::IsTerminal::is_terminal(&io::stdin()) {
        return terminal_line().await.and_then(without_ending);
    }
    let read = || {
        let mut line = Vec::new();
        io::stdin().lock().take(MAX_INPUT.as_u64() + 1).read_until(b'\n', &mut line)?;
        without_ending(line)
    };
    tokio::task::spawn_blocking(read).await?
}

/// Blocks until the input ends.
pub(crate) fn read_to_end() -> io::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_INPUT.as_u64() + 1).read_to_end(&mut bytes)?;
    text(bytes)
}

/// Discards unread input, so that it can't answer a prompt that the user hasn't seen.
pub(crate) fn discard_typed() {
    #[cfg(unix)]
    let _no_terminal =
        rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
}

/// A terminal becomes readable when a line is complete, and one read takes no more than that line.
#[cfg(unix)]
async fn terminal_line() -> io::Result<Vec<u8>> {
    // Of two readers that were woken by one line, the second would block the runtime.
    static READER: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _lock = READER.lock().await;
    let mut line = Vec::new();
    while !line.ends_with(b"\n") {
        while !tokio::task::spawn_blocking(becomes_readable).await?? {}
        let mut stdin = io::stdin().lock();
        let piece = stdin.fill_buf()?.to_vec();
        if piece.is_empty() {
            break;
        }
        stdin.consume(piece.len());
        line.extend(piece);
    }
    Ok(line)
}

/// Waits only briefly, since a thread can't be stopped.
#[cfg(unix)]
fn becomes_readable() -> io::Result<bool> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    let (stdin, timeout) = (io::stdin(), Timespec { tv_sec: 0, tv_nsec: 200_000_000 });
    match poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&timeout)) {
        Err(rustix::io::Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

fn without_ending(line: Vec<u8>) -> io::Result<Option<String>> {
    Ok(text(line)?.lines().next().map(Into::into))
}

fn text(bytes: Vec<u8>) -> io::Result<String> {
    if bytes.len() as u64 > MAX_INPUT.as_u64() {
        return Err(io::Error::other(format!("standard input is past the limit of {MAX_INPUT}")));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("standard input is not UTF-8 text"))
}
