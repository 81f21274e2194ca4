//! Taking this process's standard streams for the protocol alone.

use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::mpsc;

/// Moves the streams to private descriptors. From then on a stray `println!`, or a child process,
/// writes to stderr and reads nothing.
#[cfg(unix)]
pub(super) fn take() -> io::Result<(Input, impl AsyncWrite + Unpin)> {
    use std::fs::File;
    use std::os::fd::AsFd;

    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok((Input::spawn(input)?, tokio::fs::File::from_std(output)))
}

/// Elsewhere the streams can't be moved without `unsafe`.
#[cfg(not(unix))]
pub(super) fn take() -> io::Result<(Input, impl AsyncWrite + Unpin)> {
    Ok((Input::spawn(io::stdin())?, tokio::io::stdout()))
}

/// Reads on a thread of its own. Tokio's `stdin` would keep the runtime from shutting down.
pub(super) struct Input {
    chunks: mpsc::Receiver<Bytes>,
    unread: Bytes,
}

impl Input {
    fn spawn(mut source: impl Read + Send + 'static) -> io::Result<Self> {
        let (sender, chunks) = mpsc::channel(4);
        std::thread::Builder::new().name("stdin".into()).spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let chunk = match source.read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => break,
                    Ok(length) => Bytes::copy_from_slice(&buffer[..length]),
                };
                if sender.blocking_send(chunk).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self { chunks, unread: Bytes::new() })
    }
}

impl AsyncRead for Input {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            self.unread = ready!(self.chunks.poll_recv(cx)).unwrap_or_default();
        }
        let length = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}
