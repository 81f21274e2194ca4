//! A proxy from this process's standard streams to a child server's.

use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join;
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use trunkline::client::{Pipes, Process};
use trunkline::trace::{Event, Framing, Side, Tracer, Transcript};
use trunkline::{Program, Result};

use super::{CLIENT, SERVER};

/// How long to keep reading after the server exits, since its children may hold the pipe open.
const PIPE_GRACE: Duration = Duration::from_millis(250);

/// Runs the server until it exits, and returns how it did.
///
/// `next_signal` gives the number of each signal that this process gets. The first is passed on, and
/// a second ends the server. Whatever the server started ends with it.
pub async fn stdio(
    server: &Program,
    tracer: &Tracer,
    mut next_signal: impl AsyncFnMut() -> i32,
) -> Result<Option<ExitStatus>> {
    let link = tracer.link(CLIENT, SERVER);
    let (mut process, Pipes { stdin, stdout, stderr }) = server.start(Some(&link))?;
    let exited = watch::Sender::new(false);
    let input = async {
        let lines = link.transcript(Side::Client, Framing::Lines);
        let mut stdin = stdin;
        if copy(io::stdin(), &mut stdin, lines, &exited).await.is_ok() {
            link.record(Side::Client, Event::End("closed the connection".into()));
        }
        drop(stdin);
        std::future::pending().await
    };
    let output = async {
        let lines = link.transcript(Side::Server, Framing::Lines);
        match copy(stdout, io::stdout(), lines, &exited).await {
            Ok(()) => close_stdout(),
            Err(_) => link.record(Side::Client, Event::End("stopped reading".into())),
        }
    };
    let errors =
        copy(stderr, io::stderr(), link.transcript(Side::Server, Framing::Stderr), &exited);
    let mut streams = pin!(join(output, errors).map(drop).shared());
    let lifetime = async {
        tokio::select! {
            _ = wait(&mut process, &mut next_signal) => {}
            () = input => {}
        }
        process.stop().await
    };
    let status = tokio::select! {
        status = lifetime => status,
        never = streams.clone().then(|()| std::future::pending()) => never,
    };
    exited.send_replace(true);
    tokio::select! {
        () = &mut streams => {}
        _ = next_signal() => {}
    }
    link.record(Side::Server, Event::exit(status));
    Ok(status)
}

/// Waits for the server to exit, or for a second signal.
async fn wait(process: &mut Process, next_signal: &mut impl AsyncFnMut() -> i32) {
    for _ in 0..2 {
        tokio::select! {
            _ = process.wait() => return,
            signal = next_signal() => forward_signal(signal, process),
        }
    }
}

/// Copies and records, with backpressure. Only a failed write is an error.
async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut transcript: Transcript,
    exited: &watch::Sender<bool>,
) -> io::Result<()> {
    let (mut buffer, mut exited) = (vec![0; 64 << 10], exited.subscribe());
    loop {
        let silence = exited.wait_for(|it| *it).map(drop).then(|()| tokio::time::sleep(PIPE_GRACE));
        let length = tokio::select! {
            biased;
            read = from.read(&mut buffer) => read.unwrap_or(0),
            () = silence => 0,
        };
        if length == 0 {
            return Ok(());
        }
        transcript.feed(&buffer[..length]);
        to.write_all(&buffer[..length]).await?;
        to.flush().await?;
    }
}

#[cfg(unix)]
fn forward_signal(signal: i32, process: &Process) {
    use rustix::process::{Pid, Signal, kill_process};

    let id = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    if let Some((id, signal)) = id.zip(Signal::from_named_raw(signal)) {
        let _already_gone = kill_process(id, signal);
    }
}

/// On Windows the console sends Ctrl-C to the server too.
#[cfg(not(unix))]
fn forward_signal(_signal: i32, _process: &Process) {}

/// A server may close its output and live on, and its client must see that.
fn close_stdout() {
    #[cfg(unix)]
    if let Ok(nothing) = std::fs::File::options().write(true).open("/dev/null") {
        let _closed_at_exit = rustix::stdio::dup2_stdout(nothing);
    }
}
