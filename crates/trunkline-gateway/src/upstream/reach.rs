//! Getting one request to an instance that takes it.

use tokio::sync::Notify;
use trunkline::client::Connection;
use trunkline::{Outcome, Result};

use super::Upstream;

/// A connection, and the place in the configuration of the instance that it leads to.
pub(crate) struct Way {
    pub(crate) instance: usize,
    pub(crate) connection: Connection,
}

impl Upstream {
    /// Makes a request of the first instance that takes it, `preferred` before the others. The next
    /// is tried only if nothing was sent.
    pub(crate) async fn reach<T, F: Future<Output = Result<T>>>(
        &self,
        preferred: usize,
        mut attempt: impl FnMut(Way) -> F,
    ) -> Result<T> {
        let mut ways = self.health.borrow().ways();
        ways.sort_by_key(|way| way.instance != preferred);
        let mut ways = ways.into_iter().peekable();
        while let Some(way) = ways.next() {
            let (instance, is_last) = (way.instance, ways.peek().is_none());
            let error = match attempt(way).await {
                Err(error) if error.code().is_none() => error,
                answer => return answer,
            };
            if matches!(error.outcome(), Outcome::Transport | Outcome::Http | Outcome::Auth) {
                self.doubt(instance);
            }
            if is_last || error.outcome() != Outcome::Transport {
                return Err(self.for_callers(&error));
            }
        }
        Err(self.down())
    }

    pub(super) fn doubt(&self, instance: usize) {
        self.doubts.get(instance).into_iter().for_each(Notify::notify_one);
    }
}
