//! A server's pipes, and what they show of its process.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use trunkline::Program;
use trunkline::client::{Pipes, Process};

use super::message::{self, Answer, MOST_BYTES, MOST_LINES, Message, quote};
use crate::doctor::report::{Check, Findings, Layer, counted};

const SLOW_START: Duration = Duration::from_secs(10);
const EXIT_TIME: Duration = Duration::from_secs(3);
/// How long to keep reading from a process that has exited, since its children may hold the pipes.
const LAST_WORDS: Duration = Duration::from_millis(250);
const STDERR_BYTES: usize = 32 << 10;
const STDERR_LINES: usize = 10;
const STRAYS_SHOWN: usize = 5;

pub(super) struct Stdio {
    process: Option<Process>,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    /// The line being read, which outlives a wait that was given up.
    line: Vec<u8>,
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_reader: JoinSet<()>,
    /// Requests whose answer may still come, although nobody waits for it.
    unanswered: Vec<u64>,
    /// From then on, an error with no id is more likely its answer to a notification.
    has_notified: bool,
    strays: Vec<String>,
    stray_count: usize,
    started: Instant,
    first_answer: Option<Duration>,
}

impl Stdio {
    pub(super) fn start(program: &Program) -> Result<Self, Check> {
        let (process, Pipes { stdin, stdout, stderr }) =
            program.start(None).map_err(not_started)?;
        let (kept, mut stderr_reader) = (Arc::default(), JoinSet::new());
        stderr_reader.spawn(keep_end(stderr, Arc::clone(&kept)));
        Ok(Self {
            process: Some(process),
            stdin: Some(stdin),
            stdout: BufReader::new(stdout),
            line: Vec::new(),
            stderr: kept,
            stderr_reader,
            unanswered: Vec::new(),
            has_notified: false,
            strays: Vec::new(),
            stray_count: 0,
            started: Instant::now(),
            first_answer: None,
        })
    }

    pub(super) async fn send(&mut self, message: &Value) {
        self.has_notified |= message.get("id").is_none();
        self.unanswered.extend(message.get("method").and(message["id"].as_u64()));
        if let Some(stdin) = &mut self.stdin {
            let _shows_as_an_exit = stdin.write_all(format!("{message}\n").as_bytes()).await;
        }
    }

    pub(super) async fn answer(&mut self, awaited: &[u64]) -> Result<(u64, Answer), Check> {
        let mut room = MOST_BYTES;
        for _ in 0..MOST_LINES {
            let Some(line) = self.next_line(room).await else { return Err(self.ending().await) };
            let Some(left) = room.checked_sub(line.len()) else { break };
            room = left;
            match message::read(&line)? {
                Message::Notification => {}
                Message::Request(reply) => self.send(&reply).await,
                Message::Text => {
                    self.note_stray(&line);
                    // Text ran into the answer, or it has several lines, so no other will come.
                    if quote(&line).contains("\"jsonrpc\"") {
                        return Err(self.strays());
                    }
                }
                Message::Response(id, answer) => {
                    let id = id.as_ref();
                    let found = message::answered(id, &answer, awaited)
                        .or_else(|| message::answered(id, &answer, &self.unanswered))
                        .filter(|_| id.is_some() || !self.has_notified)
                        .ok_or_else(|| message::wrong_id(id, awaited, &line))?;
                    self.unanswered.retain(|it| *it != found);
                    self.first_answer.get_or_insert_with(|| self.started.elapsed());
                    if awaited.contains(&found) {
                        return Ok((found, answer));
                    }
                }
            }
        }
        Err(message::flood())
    }

    /// At most one byte more than `room`. `None` once the process or its output has ended.
    async fn next_line(&mut self, room: usize) -> Option<Vec<u8>> {
        let process = self.process.as_mut()?;
        let mut bounded =
            (&mut self.stdout).take((room + 1).saturating_sub(self.line.len()) as u64);
        tokio::select! {
            biased;
            _ = bounded.read_until(b'\n', &mut self.line) => {}
            () = async { process.wait().await; sleep(LAST_WORDS).await } => {}
        }
        Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty())
    }

    fn note_stray(&mut self, line: &[u8]) {
        if !line.trim_ascii().is_empty() {
            self.stray_count += 1;
            if self.strays.len() < STRAYS_SHOWN {
                self.strays.push(format!("stdout: {}", quote(line)));
            }
        }
    }

    async fn ending(&mut self) -> Check {
        let how = match self.exit().await {
            Some(status) => match status.code() {
                Some(code) => format!("exited with status {code}"),
                None => format!("was ended by {status}"),
            },
            None => "closed its standard output".into(),
        };
        let _held_open = timeout(LAST_WORDS, self.stderr_reader.join_next()).await;
        let evidence = [self.strays.clone(), self.last_stderr()].concat();
        let advice = match evidence.is_empty() {
            true => "Run the command by hand. A server must keep reading its standard input.",
            false => {
                "Fix what it reports. A variable that it needs goes in its entry's `env`, since a \
                 desktop client doesn't have your shell's."
            }
        };
        let check = Layer::Process.fail("exited", format!("It {how} before answering"));
        check.showing(evidence).advising(advice)
    }

    async fn exit(&mut self) -> Option<ExitStatus> {
        timeout(EXIT_TIME, self.process.as_mut()?.wait()).await.ok()?
    }

    pub(super) fn silence(&self, summary: String) -> Check {
        if self.line.trim_ascii_start().starts_with(b"{") {
            let advice = "End each message with a line break, and flush.";
            let check = Layer::Framing.fail("unterminated", "A message has no line break after it");
            return check.showing([quote(&self.line)]).advising(advice);
        }
        let unfinished = (!self.line.is_empty()).then(|| format!("stdout: {}", quote(&self.line)));
        let advice = "Check that it serves stdio and not HTTP, flushes after each line, and isn't \
            waiting for a person. If it is still installing, give it longer: --timeout 2m.";
        let check = Layer::Process.fail("silent", summary + ", and it is still running");
        check.showing(&self.strays).showing(unfinished).showing(self.last_stderr()).advising(advice)
    }

    pub(super) fn report(&self, findings: &mut Findings) {
        findings.add(Layer::Process.pass(match self.first_answer {
            Some(time) => format!("Started, and answered after {} ms", time.as_millis()),
            None => "Started".into(),
        }));
        if let Some(time) = self.first_answer.filter(|time| *time > SLOW_START) {
            let summary = format!("Its first answer took {} seconds", time.as_secs());
            let advice = "Install it instead of fetching it at each start, and put off slow work \
                until a tool needs it. Or raise the client's startup timeout.";
            findings.add_first(Layer::Process.warn("slow", summary).advising(advice));
        }
        if self.stray_count > 0 {
            findings.add_first(self.strays());
        }
    }

    fn strays(&self) -> Check {
        let lines = counted(self.stray_count, "line");
        let summary = format!("It wrote {lines} on stdout that a client can't read as JSON-RPC");
        let advice = "Log to stderr: console.error, or print(…, file=sys.stderr). Stdout is for \
            messages alone, each on one line.";
        Layer::Framing.fail("stdout", summary).showing(&self.strays).advising(advice)
    }

    /// Closes its input as a client does, and then ends whatever is left.
    pub(super) async fn stop(&mut self, findings: &mut Findings) {
        self.stdin = None;
        if self.first_answer.is_none() || findings.failed().is_some() {
            if let Some(process) = self.process.take() {
                process.stop().await;
            }
            return;
        }
        // A log that was buffered comes out only now.
        let draining = async {
            while let Some(line) = self.next_line(MOST_BYTES).await {
                if matches!(message::read(&line), Ok(Message::Text)) {
                    self.note_stray(&line);
                }
            }
            self.exit().await
        };
        let exited = timeout(EXIT_TIME, draining).await.ok().flatten();
        let summary =
            format!("Still running {} seconds after its input ended", EXIT_TIME.as_secs());
        let advice = "Exit when standard input ends. Otherwise each client that quits or crashes \
            may leave a copy running.";
        findings.add(match exited {
            Some(_) => Layer::Shutdown.pass("Exits when its input ends"),
            None => Layer::Shutdown.warn("ignores-eof", summary).advising(advice),
        });
        if let Some(process) = self.process.take() {
            process.stop().await;
        }
    }

    fn last_stderr(&self) -> Vec<String> {
        let kept = self.stderr.lock();
        let text = String::from_utf8_lossy(&kept);
        // The first line may have lost the start of a secret.
        let whole = text.lines().skip(usize::from(kept.len() == STDERR_BYTES));
        let mut lines: Vec<_> = whole.filter(|line| !line.trim().is_empty()).collect();
        // Node, Java and .NET give the cause first, and the frames under it would push it out.
        let is_frame = |line: &str| line.starts_with([' ', '\t']) && line.trim().starts_with("at ");
        lines.dedup_by(|line, previous| is_frame(line) && is_frame(previous));
        let last = &lines[lines.len().saturating_sub(STDERR_LINES)..];
        last.iter().map(|line| format!("stderr: {line}")).collect()
    }
}

fn not_started(error: trunkline::Error) -> Check {
    let help = error.details().find(|(label, _)| *label == "help").map_or("", |(_, help)| help);
    let cause = error.message().split_once(": ").map_or(error.message(), |(_, cause)| cause);
    let summary = format!("It couldn't start: {cause}");
    match cause.ends_with("was not found") {
        true => Layer::Process.fail("not-found", summary).advising(
            "Install it, or give its full path: a desktop client has a shorter PATH than your \
             shell. Arguments go in `args`, not in the command.",
        ),
        false => {
            Layer::Process.fail("not-started", summary).advising(super::refusal::sentence(help))
        }
    }
}

async fn keep_end(mut stderr: ChildStderr, kept: Arc<Mutex<Vec<u8>>>) {
    let mut piece = vec![0; STDERR_BYTES];
    while let Ok(length @ 1..) = stderr.read(&mut piece).await {
        let mut kept = kept.lock();
        kept.extend(&piece[..length]);
        let excess = kept.len().saturating_sub(STDERR_BYTES);
        kept.drain(..excess);
    }
}
