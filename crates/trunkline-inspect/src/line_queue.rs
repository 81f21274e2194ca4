//! Writes lines on a thread of their own, so that a reader who stops reading holds up nobody.

use std::io::{self, Write};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A pipe takes this much in one piece, so lines don't mix with those of another process.
const ATOMIC_WRITE: usize = 4 << 10;
/// A flush gives up when nothing has been written for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

static QUEUES: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// A queue of lines, bounded in bytes, in front of a pipe or a terminal. Dropping it flushes it.
#[derive(Debug)]
pub struct LineQueue(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    limit: usize,
    state: Mutex<State>,
    filled: Condvar,
    written: Condvar,
}

#[derive(Debug, Default)]
struct State {
    lines: String,
    /// Those, and what the thread has taken and not yet written.
    unwritten: usize,
    dropped: u64,
    is_reporting: bool,
    is_closed: bool,
}

impl LineQueue {
    /// `report` gets the number of dropped lines once `output` has caught up. It may push a line.
    pub fn start(
        output: impl Write + Send + 'static,
        limit: usize,
        report: impl Fn(u64) + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared { limit, ..Shared::default() });
        let writer = shared.clone();
        std::thread::Builder::new()
            .name("lines".into())
            .spawn(move || writer.run(output, report))?;
        let mut queues = QUEUES.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&shared));
        Ok(Self(shared))
    }

    /// Queues whole lines, or drops them if the limit has been reached. It never waits.
    pub fn push(&self, lines: &str) {
        let mut state = self.0.state.lock();
        if state.unwritten >= self.0.limit {
            state.dropped += 1;
        } else {
            state.lines += lines;
            state.unwritten += lines.len();
            self.0.filled.notify_one();
        }
    }

    /// Whether it is time to keep the room that is left for what matters most.
    pub fn is_half_full(&self) -> bool {
        self.0.state.lock().unwritten > self.0.limit / 2
    }

    /// Waits until every queue of this process is written, or has stalled. Call it before exiting.
    pub fn flush_all() {
        let queues = QUEUES.lock().clone();
        // The oldest comes last, since it is the log, where the others report.
        queues.iter().rev().filter_map(Weak::upgrade).for_each(|queue| queue.flush());
    }
}

impl Drop for LineQueue {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.filled.notify_one();
        self.0.flush();
    }
}

impl Shared {
    fn run(&self, mut output: impl Write, report: impl Fn(u64)) {
        let mut state = self.state.lock();
        while !(state.is_closed && state.lines.is_empty()) {
            self.filled.wait_while(&mut state, |it| it.lines.is_empty() && !it.is_closed);
            let lines = std::mem::take(&mut state.lines);
            let mut rest = lines.as_bytes();
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(piece_length(rest));
                let _nowhere_to_report_it =
                    MutexGuard::unlocked(&mut state, || output.write_all(piece));
                state.unwritten -= piece.len();
                self.written.notify_all();
            }
            if state.dropped > 0 && state.unwritten <= self.limit / 2 {
                let dropped = std::mem::take(&mut state.dropped);
                state.is_reporting = true;
                MutexGuard::unlocked(&mut state, || report(dropped));
                state.is_reporting = false;
                self.written.notify_all();
            }
        }
    }

    fn flush(&self) {
        let (started, mut state) = (Instant::now(), self.state.lock());
        while (state.unwritten > 0 || state.is_reporting) && started.elapsed() < FLUSH_TIMEOUT {
            if self.written.wait_for(&mut state, STALL_TIMEOUT).timed_out() {
                return;
            }
        }
    }
}

/// As many whole lines as fit in one atomic write, or the start of a longer line.
fn piece_length(lines: &[u8]) -> usize {
    let start = &lines[..lines.len().min(ATOMIC_WRITE)];
    start.iter().rposition(|byte| *byte == b'\n').map_or(start.len(), |at| at + 1)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn lines_past_the_limit_are_counted_and_the_rest_arrive_in_order() {
        let ((mut reader, writer), (sender, counts)) = (io::pipe().unwrap(), mpsc::channel());
        let queue = LineQueue::start(writer, 1000, move |it| sender.send(it).unwrap()).unwrap();
        (0..10_000).for_each(|number| queue.push(&format!("{number:99}\n")));
        let reading = std::thread::spawn(move || {
            let mut text = String::new();
            reader.read_to_string(&mut text).map(|_| text).unwrap()
        });
        drop(queue);
        let (text, dropped) = (reading.join().unwrap(), counts.iter().sum::<u64>());
        assert!(dropped > 0 && text.lines().is_sorted());
        assert_eq!(text.lines().count() as u64 + dropped, 10_000);
    }
}
