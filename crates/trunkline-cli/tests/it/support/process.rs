//! A running program whose output can be awaited, on pipes or on a terminal.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty;
use serde_json::{Value, json};

/// Only turns a hang into a failure. No test depends on how long something takes.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Polls until `probe` succeeds. Its error says what is still missing.
#[track_caller]
pub(crate) fn eventually<T>(mut probe: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(missing) => assert!(start.elapsed() < TIMEOUT, "gave up waiting for {missing}"),
        }
        thread::sleep(Duration::from_millis(10));
    }
}

/// It is killed when dropped.
pub(crate) struct Process {
    child: Child,
    input: Option<Box<dyn Write>>,
    stdout: Captured,
    stderr: Captured,
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let (input, stderr) = (child.stdin.take().unwrap(), child.stderr.take().unwrap());
        Self::new(child, input, stderr)
    }

    /// With a terminal for standard input and standard error.
    pub(crate) fn on_terminal(command: Command) -> Self {
        Self::on_pty(command, |_| Stdio::piped())
    }

    /// With a terminal for all three streams. What it shows counts as standard error.
    pub(crate) fn on_screen(command: Command) -> Self {
        Self::on_pty(command, |terminal| terminal.try_clone().unwrap().into())
    }

    fn on_pty(mut command: Command, stdout: fn(&OwnedFd) -> Stdio) -> Self {
        let ours = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&ours, FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&ours).and_then(|()| pty::unlockpt(&ours)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs =
            rustix::fs::open(pty::ptsname(&ours, []).unwrap(), flags, Mode::empty()).unwrap();
        command.stdin(theirs.try_clone().unwrap()).stdout(stdout(&theirs)).stderr(theirs);
        let ours = File::from(ours);
        Self::new(command.spawn().unwrap(), ours.try_clone().unwrap(), ours)
    }

    fn new(
        mut child: Child,
        input: impl Write + 'static,
        stderr: impl Read + Send + 'static,
    ) -> Self {
        let stdout =
            child.stdout.take().map_or_else(|| Captured::from(io::empty()), Captured::from);
        Self { child, input: Some(Box::new(input)), stdout, stderr: Captured::from(stderr) }
    }

    pub(crate) fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.id(), signal).unwrap();
    }

    pub(crate) fn type_in(&mut self, text: &str) {
        self.input.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub(crate) fn send(&mut self, message: &Value) {
        self.type_in(&format!("{message}\n"));
    }

    /// Sends a request, and returns the next message.
    #[track_caller]
    pub(crate) fn exchange(&mut self, request: &Value) -> Value {
        self.send(request);
        serde_json::from_str(&self.stdout.read_through("\n")).unwrap()
    }

    /// Waits for `text` on standard error, and returns all up to there that wasn't yet returned.
    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> String {
        self.stderr.read_through(text)
    }

    /// The first URL on standard error.
    #[track_caller]
    pub(crate) fn url(&self) -> String {
        self.says("http://");
        format!("http://{}", self.says("/mcp"))
    }

    pub(crate) fn close_input(&mut self) {
        self.input = None;
    }

    /// Closes its input, and waits for it to end.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Finished {
        self.close_input();
        self.wait()
    }

    /// Waits for it to end with its input still open.
    #[track_caller]
    pub(crate) fn wait(mut self) -> Finished {
        let status = eventually(|| {
            self.child
                .try_wait()
                .unwrap()
                .ok_or_else(|| format!("an exit, after:\n{}", self.stderr.text()))
        });
        Finished {
            status: status.code(),
            stdout: self.stdout.read_to_end(),
            stderr: self.stderr.read_to_end(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Standard output, which must be one JSON value and nothing else.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// The JSON report of a command that ended this way.
    #[track_caller]
    pub(crate) fn outcome(self, outcome: &str, status: i32) -> Value {
        let report = self.exits(status).json();
        assert_eq!(report["outcome"], json!(outcome), "{report:#}");
        let fits = match outcome {
            "ok" => report["result"].is_object() && report.get("error").is_none(),
            _ => report["error"].is_string() && report["advice"].is_string(),
        };
        assert!(fits, "{report:#}");
        report
    }
}

/// All that has come from one stream.
struct Captured {
    bytes: Arc<Mutex<Vec<u8>>>,
    returned: std::cell::Cell<usize>,
    reader: JoinHandle<()>,
}

impl Captured {
    fn from(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = bytes.clone();
        let reader = thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { bytes, returned: 0.into(), reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    #[track_caller]
    fn read_through(&self, wanted: &str) -> String {
        let piece = eventually(|| {
            let has_ended = self.reader.is_finished();
            let text = self.text();
            let new = &text[self.returned.get()..];
            let found = new.find(wanted).map(|at| new[..at + wanted.len()].to_owned());
            assert!(found.is_some() || !has_ended, "it ended without {wanted:?}:\n{text}");
            found.ok_or_else(|| format!("{wanted:?} in:\n{text}"))
        });
        self.returned.set(self.returned.get() + piece.len());
        piece
    }

    fn read_to_end(&self) -> String {
        eventually(|| {
            self.reader.is_finished().then(|| self.text()).ok_or("a stream to end".into())
        })
    }
}
