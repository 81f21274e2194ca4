//! The client's stdio side: runs the server's process, and checks its output and its exit.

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

use super::message::{self, Answer, MAX_BYTES, MAX_LINES, Message, quote};
use crate::doctor::report::{Check, Findings, Layer};
use crate::text::{counted, help_of};

const SLOW_START: Duration = Duration::from_secs(10);
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long to keep reading from a process that has exited, since its children may hold the pipes.
const PIPE_GRACE: Duration = Duration::from_millis(250);
const STDERR_BYTES: usize = 32 << 10;
const STDERR_LINES: usize = 10;
const STRAYS_SHOWN: usize = 5;

pub(super) struct Stdio {
    process: Option<Process>,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    /// The partly read line, which is kept across a timeout.
    line: Vec<u8>,
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_reader: JoinSet<()>,
    /// Requests whose answer may still come, although nobody waits for it.
    unanswered: Vec<u64>,
    /// After a notification, an error with no id is probably a response to that.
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
        stderr_reader.spawn(keep_tail(stderr, Arc::clone(&kept)));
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
        let mut budget = MAX_BYTES;
        for _ in 0..MAX_LINES {
            let Some(line) = self.next_line(budget).await else { return Err(self.exited().await) };
            let Some(left) = budget.checked_sub(line.len()) else { break };
            budget = left;
            match message::read(&line)? {
                Message::Notification => {}
                Message::Request(reply) => self.send(&reply).await,
                Message::Text => {
                    self.note_stray(&line);
                    // The response is mixed with text or spans lines, so no valid one will come.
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
        Err(message::too_large())
    }

    /// Reads at most `budget` + 1 bytes. `None` once the process or its output has ended.
    async fn next_line(&mut self, budget: usize) -> Option<Vec<u8>> {
        let process = self.process.as_mut()?;
        let mut bounded =
            (&mut self.stdout).take((budget + 1).saturating_sub(self.line.len()) as u64);
        tokio::select! {
            biased;
            _ = bounded.read_until(b'\n', &mut self.line) => {}
            () = async { process.wait().await; sleep(PIPE_GRACE).await } => {}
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

    async fn exited(&mut self) -> Check {
        let how = match self.exit().await {
            Some(status) => match status.code() {
                Some(code) => format!("exited with status {code}"),
                None => format!("was ended by {status}"),
            },
            None => "closed its standard output".into(),
        };
        let _held_open = timeout(PIPE_GRACE, self.stderr_reader.join_next()).await;
        let evidence = [self.strays.clone(), self.last_stderr()].concat();
        let advice = match evidence.is_empty() {
            true => "Run the command by hand. A server must keep reading its standard input.",
            false => {
                "Fix what it reports. A variable that it needs goes in its entry's `env`, since a \
                 desktop client doesn't have your shell's."
            }
        };
        let check = Layer::Process.fail("exited", format!("It {how} before answering"));
        check.evidence(evidence).advice(advice)
    }

    async fn exit(&mut self) -> Option<ExitStatus> {
        timeout(EXIT_TIMEOUT, self.process.as_mut()?.wait()).await.ok()?
    }

    pub(super) fn timed_out(&self, summary: String) -> Check {
        if self.line.trim_ascii_start().starts_with(b"{") {
            let advice = "End each message with a line break, and flush.";
            let check = Layer::Framing.fail("unterminated", "A message has no line break after it");
            return check.evidence([quote(&self.line)]).advice(advice);
        }
        let unfinished = (!self.line.is_empty()).then(|| format!("stdout: {}", quote(&self.line)));
        let advice = "Check that it serves stdio and not HTTP, flushes after each line, and isn't \
            waiting for a person. If it is still installing, give it longer: --timeout 2m.";
        let check = Layer::Process.fail("silent", summary + ", and it is still running");
        let check = check.evidence(&self.strays);
        check.evidence(unfinished).evidence(self.last_stderr()).advice(advice)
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
            findings.add_first(Layer::Process.warn("slow", summary).advice(advice));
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
        Layer::Framing.fail("stdout", summary).evidence(&self.strays).advice(advice)
    }

    /// Closes its input as a client does, and then ends whatever is left.
    pub(super) async fn stop(&mut self, findings: &mut Findings) {
        self.stdin = None;
        if self.first_answer.is_some() && findings.failed().is_none() {
            findings.add(self.check_shutdown().await);
        }
        if let Some(process) = self.process.take() {
            process.stop().await;
        }
    }

    async fn check_shutdown(&mut self) -> Check {
        // Buffered log lines are flushed only at exit.
        let draining = async {
            while let Some(line) = self.next_line(MAX_BYTES).await {
                if matches!(message::read(&line), Ok(Message::Text)) {
                    self.note_stray(&line);
                }
            }
            self.exit().await
        };
        let exited = timeout(EXIT_TIMEOUT, draining).await.ok().flatten();
        let summary =
            format!("Still running {} seconds after its input ended", EXIT_TIMEOUT.as_secs());
        let advice = "Exit when standard input ends. Otherwise each client that quits or crashes \
            may leave a copy running.";
        match exited {
            Some(_) => Layer::Shutdown.pass("Exits when its input ends"),
            None => Layer::Shutdown.warn("ignores-eof", summary).advice(advice),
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
    let help = help_of(&error).unwrap_or_default();
    let cause = error.message().split_once(": ").map_or(error.message(), |(_, cause)| cause);
    let summary = format!("It couldn't start: {cause}");
    match cause.ends_with("was not found") {
        true => Layer::Process.fail("not-found", summary).advice(
            "Install it, or give its full path: a desktop client has a shorter PATH than your \
             shell. Arguments go in `args`, not in the command.",
        ),
        false => {
            Layer::Process.fail("not-started", summary).advice(super::http_failure::sentence(help))
        }
    }
}

async fn keep_tail(mut stderr: ChildStderr, kept: Arc<Mutex<Vec<u8>>>) {
    let mut piece = vec![0; STDERR_BYTES];
    while let Ok(length @ 1..) = stderr.read(&mut piece).await {
        let mut kept = kept.lock();
        kept.extend(&piece[..length]);
        let excess = kept.len().saturating_sub(STDERR_BYTES);
        kept.drain(..excess);
    }
}
