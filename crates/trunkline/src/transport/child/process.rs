//! A running child process and its pipes, and how it is stopped.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::SetOnce;
use tokio::time::sleep;

use super::group::Group;

/// How long a server has to exit after its input is closed, and again after `SIGTERM`.
const EXIT_GRACE: Duration = Duration::from_millis(1500);
/// The same, while someone waits for its place.
const HURRIED_GRACE: Duration = Duration::from_millis(200);

/// A process that [`Program::start`](super::Program::start) started. Dropping it kills the process
/// and everything that the process started.
pub struct Process {
    child: Child,
    group: Group,
}

/// The standard streams of a [`Process`].
#[derive(Debug)]
#[expect(missing_docs, reason = "the three standard streams")]
pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

impl Process {
    pub(super) fn spawn(mut command: Command) -> io::Result<(Self, Pipes)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) = Group::spawn(command)?;
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => {
                Ok((Self { child, group }, Pipes { stdin, stdout, stderr }))
            }
            _ => Err(io::Error::other("it has no pipes")),
        }
    }

    /// Its id, until it has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Waits for the process to exit. This is cancel safe.
    pub async fn wait(&mut self) -> Option<ExitStatus> {
        self.child.wait().await.ok()
    }

    /// Stops a process whose input has been closed, in the specification's order: wait, `SIGTERM`,
    /// wait, `SIGKILL`. Its descendants are killed too.
    pub async fn stop(self) -> Option<ExitStatus> {
        self.stop_sooner_if(&SetOnce::new()).await
    }

    pub(super) async fn stop_sooner_if(mut self, hurried: &SetOnce<()>) -> Option<ExitStatus> {
        if !self.exits_in_time(hurried).await {
            self.group.terminate();
            if !self.exits_in_time(hurried).await {
                let _already_gone = self.child.start_kill();
            }
        }
        let status = self.wait().await;
        self.group.kill().await;
        status
    }

    async fn exits_in_time(&mut self, hurried: &SetOnce<()>) -> bool {
        let hurried_grace = async {
            hurried.wait().await;
            sleep(HURRIED_GRACE).await;
        };
        tokio::select! {
            biased;
            _ = self.child.wait() => true,
            () = sleep(EXIT_GRACE) => false,
            () = hurried_grace => false,
        }
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Process").field(&self.child.id()).finish()
    }
}
