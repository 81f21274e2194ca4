//! Catches the signals that stop a command, so that it can first shut down what it started.

use std::io;
use std::pin::pin;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
use trunkline::endpoint::BoxFuture;
use trunkline::{Error, Outcome, Result};

/// The number of the signal that Ctrl-C sends.
pub(crate) const SIGINT: i32 = 2;

/// Catches SIGINT, SIGTERM and SIGHUP from the moment that it is made.
#[cfg(unix)]
pub(crate) struct Signals(Vec<(SignalKind, Signal)>);

#[cfg(unix)]
impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        kinds.extend(is_ended_by_hangup().then(SignalKind::hangup));
        kinds.into_iter().map(|kind| Ok((kind, signal(kind)?))).collect::<io::Result<_>>().map(Self)
    }

    /// Makes SIGHUP request a reload, unless it comes because the terminal is gone.
    pub(crate) fn reload_on_hangup(&mut self) -> io::Result<Hangups> {
        let caught = self.0.len();
        self.0.retain(|(kind, _)| *kind != SignalKind::hangup());
        let ends_with_terminal = self.0.len() < caught && has_terminal();
        Ok(Hangups(Some((signal(SignalKind::hangup())?, ends_with_terminal))))
    }

    /// The number of the next signal.
    pub(crate) async fn next(&mut self) -> i32 {
        use std::task::Poll;
        std::future::poll_fn(|cx| {
            let mut signals = self.0.iter_mut();
            let arrived =
                signals.find_map(|(kind, it)| it.poll_recv(cx).is_ready().then_some(*kind));
            arrived.map_or(Poll::Pending, |kind| Poll::Ready(kind.as_raw_value()))
        })
        .await
    }
}

/// Requests to reload. By default none ever comes.
#[derive(Default)]
pub(crate) struct Hangups(#[cfg(unix)] Option<(Signal, bool)>);

impl Hangups {
    pub(crate) async fn next(&mut self) {
        #[cfg(unix)]
        if let Some((signal, ends_with_terminal)) = &mut self.0 {
            use rustix::process::{Signal, getpid, kill_process};
            signal.recv().await;
            if !*ends_with_terminal || has_terminal() {
                return;
            }
            let _cannot_fail = kill_process(getpid(), Signal::TERM);
        }
        std::future::pending().await
    }
}

#[cfg(unix)]
fn has_terminal() -> bool {
    std::fs::File::open("/dev/tty").is_ok()
}

/// Catching SIGHUP would undo `nohup`. Where the system doesn't say whether it is ignored, it is
/// left alone, and each server's process group ends itself once this process is gone.
#[cfg(unix)]
fn is_ended_by_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    ignored
        .and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|it| it & 1 == 0)
}

/// Catches Ctrl-C from the moment that it is made.
#[cfg(windows)]
pub(crate) struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub(crate) fn reload_on_hangup(&mut self) -> io::Result<Hangups> {
        Ok(Hangups::default())
    }

    pub(crate) async fn next(&mut self) -> i32 {
        self.0.recv().await;
        SIGINT
    }
}

impl Signals {
    /// Runs `work` to its end, or drops it when a signal comes.
    pub(crate) async fn interrupting<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.next() => None,
            value = work => Some(value),
        }
    }

    /// [`Signals::interrupting`], with an error for the signal.
    pub(crate) async fn cancellable<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        self.interrupting(work).await.ok_or_else(interrupted)
    }

    /// Runs a server. A signal tells it to let its calls finish, and another drops it.
    pub(crate) async fn serving(
        &mut self,
        serve: impl AsyncFnOnce(BoxFuture<'static, ()>) -> Result<()>,
    ) -> Result<()> {
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let mut serving = pin!(serve(Box::pin(async { drop(stopped.await) })));
        if let Some(served) = self.interrupting(&mut serving).await {
            return served;
        }
        tracing::info!("stopping when running calls finish, or at once on another signal");
        drop(stop);
        self.interrupting(serving).await.unwrap_or(Ok(()))
    }
}

pub(crate) fn interrupted() -> Error {
    Error::new(Outcome::Cancelled, "interrupted")
}
