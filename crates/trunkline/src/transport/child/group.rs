//! A child process with all its descendants, since launchers such as `npx` start further processes.

#[cfg(unix)]
pub(super) use self::unix::Group;
#[cfg(windows)]
pub(super) use self::windows::Group;

#[cfg(unix)]
mod unix {
    use std::io;
    use std::process::Stdio;

    use rustix::process::{Pid, Signal, kill_process_group};
    use tokio::process::{Child, Command};

    /// Waits until this process is gone, even by `kill -9`, and then kills its own process group.
    const WATCHDOG_SCRIPT: &str =
        "trap '' TERM; read _; sleep 1; kill -TERM 0; sleep 1; kill -KILL 0";

    /// A process group. A small shell in it outlives the server, so that the group's id isn't
    /// reused while we may still signal it.
    pub(in super::super) struct Group {
        id: Option<Pid>,
        watchdog: Option<Child>,
    }

    impl Group {
        pub(in super::super) fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
            let child = command.process_group(0).spawn()?;
            let id = child.id().and_then(|id| i32::try_from(id).ok()).and_then(Pid::from_raw);
            // Without a shell, only the cleanup after a `kill -9` is lost.
            let watchdog = id.and_then(|id| {
                let mut watchdog = Command::new("/bin/sh");
                watchdog.args(["-c", WATCHDOG_SCRIPT]).current_dir("/");
                watchdog.env_clear().env("PATH", "/usr/bin:/bin");
                watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
                watchdog.process_group(id.as_raw_pid()).spawn().ok()
            });
            Ok((child, Self { id, watchdog }))
        }

        pub(in super::super) fn terminate(&self) {
            self.signal(Signal::TERM);
        }

        pub(in super::super) async fn kill(mut self) {
            self.signal(Signal::KILL);
            self.id = None;
            if let Some(watchdog) = &mut self.watchdog {
                let _status = watchdog.wait().await;
            }
        }

        fn signal(&self, signal: Signal) {
            if let Some(id) = self.id {
                let _already_gone = kill_process_group(id, signal);
            }
        }
    }

    impl Drop for Group {
        fn drop(&mut self) {
            self.signal(Signal::KILL);
        }
    }
}

#[cfg(windows)]
mod windows {
    use std::io;

    use tokio::process::{Child, Command};
    use win32job::{ExtendedLimitInfo, Job};

    /// Keeps Ctrl-C from the child, which is stopped by closing its input.
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

    /// A job object. Its processes end when its handle is closed, even if we are killed.
    pub(in super::super) struct Group(Job);

    impl Group {
        pub(in super::super) fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
            let job =
                Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
            let mut child = command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()?;
            // Assigning fails for a process that has exited, whose status is the better error.
            if let Some(handle) = child.raw_handle()
                && let Err(error) = job.assign_process(handle as isize)
                && child.try_wait()?.is_none()
            {
                return Err(error.into());
            }
            Ok((child, Self(job)))
        }

        /// Windows has no signal that asks a process to end.
        pub(in super::super) fn terminate(&self) {}

        pub(in super::super) async fn kill(self) {
            drop(self.0);
        }
    }
}
