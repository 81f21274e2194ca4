//! Standard error for a command that serves: nothing waits for it, and nobody can flood it.
//!
//! Each source of log entries has an allowance. A source is one place in the code together with the
//! server that the entry names first, as `server "NAME"`. So a flood hides neither another server's
//! entries nor what else there is to say about the same server.

use std::collections::HashMap;
use std::io;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::Level;
use tracing::callsite::Identifier;
use trunkline_inspect::LineQueue;

use crate::report::counted;

const MAX_QUEUED: usize = 1 << 20;
/// What one source may write at once, and then in each second.
const BURST_BYTES: f64 = (128 << 10) as f64;
const BYTES_PER_SECOND: f64 = (4 << 10) as f64;
/// Past this many, entries count for their place in the code alone.
const MAX_SOURCES: usize = 16_384;
const MAX_NAME_LENGTH: usize = 256;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

static QUEUE: OnceLock<LineQueue> = OnceLock::new();
static SOURCES: LazyLock<Mutex<Sources>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Sources {
    allowances: HashMap<(Identifier, Option<String>), Allowance>,
    /// The entries that were dropped since the last report, by server.
    dropped: HashMap<Option<String>, usize>,
    is_report_due: bool,
}

struct Allowance {
    bytes: f64,
    updated: Instant,
}

/// From here on, all that is written to standard error goes through the queue.
pub(crate) fn start() -> io::Result<()> {
    if is_started() {
        return Ok(());
    }
    let report = |count| {
        let lines = counted(usize::try_from(count).unwrap_or(usize::MAX), "line");
        warn(&format!("dropped {lines} of this log, because standard error wasn't being read"));
    };
    let _started_once = QUEUE.set(LineQueue::start(io::stderr(), MAX_QUEUED, report)?);
    // The default hook would wait for standard error.
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = std::backtrace::Backtrace::capture();
        let is_captured = backtrace.status() == std::backtrace::BacktraceStatus::Captured;
        let backtrace = if is_captured { format!("\n{backtrace}") } else { String::new() };
        super::note(&format!("error: {panic}{backtrace}"));
    }));
    Ok(())
}

pub(super) fn is_started() -> bool {
    QUEUE.get().is_some()
}

/// False if there is no queue.
pub(super) fn push(text: &str) -> bool {
    QUEUE.get().inspect(|queue| queue.push(text)).is_some()
}

/// Queues the entry that `render` makes of a message, unless its source has written too much.
pub(super) fn push_entry(place: Identifier, message: &str, render: impl FnOnce() -> String) {
    let Some(queue) = QUEUE.get() else { return super::write_stderr(&render()) };
    let mut sources = SOURCES.lock();
    let mut source = (place, server_in(message).map(str::to_owned));
    if sources.allowances.len() >= MAX_SOURCES && !sources.allowances.contains_key(&source) {
        source.1 = None;
    }
    let (server, now) = (source.1.clone(), Instant::now());
    let allowance =
        sources.allowances.entry(source).or_insert(Allowance { bytes: BURST_BYTES, updated: now });
    let earned = (now - allowance.updated).as_secs_f64() * BYTES_PER_SECOND;
    *allowance = Allowance { bytes: (allowance.bytes + earned).min(BURST_BYTES), updated: now };
    // The second half of the queue is kept for the sources that have been quiet.
    let kept = if queue.is_half_full() { BURST_BYTES * 0.9 } else { 0.0 };
    if allowance.bytes > kept {
        let entry = render();
        allowance.bytes -= entry.len() as f64;
        return queue.push(&entry);
    }
    allowance.bytes = allowance.bytes.min(0.0);
    *sources.dropped.entry(server).or_default() += 1;
    if !sources.is_report_due {
        sources.is_report_due = std::thread::Builder::new().spawn(report_soon).is_ok();
    }
}

/// Writes what is queued when it is dropped, unless standard error is stuck.
pub(crate) struct FlushOnExit;

impl Drop for FlushOnExit {
    fn drop(&mut self) {
        report();
        LineQueue::flush_all();
    }
}

fn report_soon() {
    std::thread::sleep(REPORT_INTERVAL);
    while QUEUE.get().is_some_and(LineQueue::is_half_full) {
        std::thread::sleep(REPORT_INTERVAL);
    }
    report();
}

fn report() {
    let mut sources = SOURCES.lock();
    sources.is_report_due = false;
    for (server, count) in sources.dropped.drain() {
        let about = server.map(|name| format!(" about server \"{name}\"")).unwrap_or_default();
        warn(&format!(
            "dropped {}{about}: the limit is 128 KiB, and then 4 KiB a second, of one kind",
            counted(count, "log line")
        ));
    }
}

fn warn(message: &str) {
    push(&super::log::render(Level::WARN, message, &[], true));
}

fn server_in(message: &str) -> Option<&str> {
    let name = message.split_once("erver \"")?.1.split_once('"')?.0;
    Some(name).filter(|name| name.len() <= MAX_NAME_LENGTH)
}
