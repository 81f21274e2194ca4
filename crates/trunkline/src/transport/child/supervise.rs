//! Running a child process: carrying its streams, and reporting how it ended with its last stderr.

use std::collections::VecDeque;
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use tokio::io::AsyncRead;

use super::{Pipes, Process};
use crate::Error;
use crate::time::timeout;
use crate::trace::{Event, Framing, Recorder, Side, Transcript};
use crate::transport::lines::{Line, Lines};
use crate::transport::link::Label;
use crate::transport::multiplexer::Multiplexer;

/// How long to keep reading from a process that has exited, since its children may hold the pipes.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);
/// How many times as long it may take while a large message or a flood is still being read.
const MAX_DRAINS: usize = 40;
const MAX_STDERR_LINES: usize = 12;

pub(super) async fn supervise(
    mut process: Process,
    pipes: Pipes,
    stream: Arc<Multiplexer>,
    command_line: String,
    link: Option<Recorder>,
) {
    let transcript = |from, framing| link.as_ref().map(|it| it.transcript(from, framing));
    let Pipes { stdin, stdout, stderr } = pipes;
    let mut last_lines = VecDeque::new();
    let status = {
        let output_ended = tokio::sync::Notify::new();
        let reading = stream
            .read(stdout, transcript(Side::Server, Framing::Lines))
            .map(|()| output_ended.notify_one());
        let said = transcript(Side::Server, Framing::Stderr);
        let listening = keep_stderr(stderr, said, &stream.label, &mut last_lines);
        let mut output = pin!(futures_util::future::join(reading, listening).fuse());
        let mut closing = stream.closing.subscribe();
        let mut lifetime = pin!(async {
            let sent = transcript(Side::Client, Framing::Lines);
            let mut writing = pin!(stream.outgoing.write_to(stdin, sent).fuse());
            tokio::select! {
                _ = process.wait() => {}
                _ = &mut writing => {}
                _ = closing.wait_for(|closing| *closing).map(drop) => {}
                () = output_ended.notified() => {}
            }
            stream.outgoing.close();
            if let Some(link) = link.as_ref().filter(|_| *stream.closing.borrow()) {
                link.record(Side::Client, Event::End("closed the connection".into()));
            }
            tokio::select! {
                status = process.stop_sooner_if(&stream.hurried) => status,
                _ = writing.then(|_| std::future::pending::<()>()) => None,
            }
        });
        let status = tokio::select! {
            status = &mut lifetime => status,
            _ = &mut output => lifetime.await,
        };
        for _ in 0..MAX_DRAINS {
            if output.is_terminated()
                || timeout(DRAIN_TIMEOUT, &mut output).await.is_ok()
                || !stream.is_behind()
            {
                break;
            }
        }
        status
    };
    if let Some(link) = &link {
        link.record(Side::Server, Event::exit(status));
    }
    let mut reason = Error::transport(format!("{} {}", stream.label, describe_exit(status)))
        .with_detail("command", (stream.label.redact)(&command_line));
    if !last_lines.is_empty() {
        reason = reason.with_detail("stderr", Vec::from(last_lines).join("\n"));
    }
    stream.end(reason);
}

async fn keep_stderr(
    stderr: impl AsyncRead + Unpin,
    transcript: Option<Transcript>,
    label: &Label,
    last_lines: &mut VecDeque<String>,
) {
    let mut lines = Lines::new(stderr, 8 << 10, transcript);
    let mut next = async || {
        let (Line::Whole(line) | Line::TooLong { head: line, .. }) = lines.next().await?;
        let line = label.quote(&String::from_utf8_lossy(&line));
        tracing::debug!("{label} wrote: {line:?}");
        if last_lines.len() == MAX_STDERR_LINES {
            last_lines.pop_front();
        }
        last_lines.push_back(line);
        Some(())
    };
    let mut pace = label.budget.pace();
    while pace.run(pin!(next())).await.is_some() {}
}

pub(crate) fn describe_exit(status: Option<ExitStatus>) -> String {
    match (status, status.and_then(|status| status.code())) {
        (_, Some(code)) => format!("exited with status {code}"),
        (Some(status), None) => format!("was ended by {status}"),
        (None, None) => "is gone".to_owned(),
    }
}
