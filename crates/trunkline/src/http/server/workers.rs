//! The threads that serve a listener's connections.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio::sync::oneshot;
use tokio::time::sleep;

const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// Single-threaded runtimes, used round-robin. Their threads outlive this by [`SHUTDOWN_GRACE`],
/// since a call may have started a task there that has yet to stop cleanly, such as the one that
/// supervises a child process.
#[derive(Default)]
pub(super) struct Workers {
    runtimes: Vec<Handle>,
    last: usize,
    _keep_running: Vec<oneshot::Sender<Infallible>>,
}

impl Workers {
    pub(super) async fn start(count: usize) -> io::Result<Self> {
        let mut workers = Self::default();
        let own = Some(Handle::current());
        workers
            .runtimes
            .extend(own.filter(|it| it.runtime_flavor() == RuntimeFlavor::CurrentThread));
        while workers.runtimes.len() < count {
            let (started, runtime) = oneshot::channel();
            let (keep_running, stopped) = oneshot::channel();
            std::thread::Builder::new().name("trunkline-http".into()).spawn(move || {
                match Builder::new_current_thread().enable_all().build() {
                    Ok(runtime) => {
                        let _ = started.send(Ok(runtime.handle().clone()));
                        runtime.block_on(stopped.then(|_| sleep(SHUTDOWN_GRACE)));
                    }
                    Err(error) => drop(started.send(Err(error))),
                }
            })?;
            workers.runtimes.push(runtime.await.map_err(io::Error::other)??);
            workers._keep_running.push(keep_running);
        }
        Ok(workers)
    }

    pub(super) fn next(&mut self) -> &Handle {
        self.last = (self.last + 1) % self.runtimes.len();
        &self.runtimes[self.last]
    }
}
