//! The connections that carry requests to the other instances, as principals share them.

use http::Method;
use trunkline::http::Intercepted;
use trunkline::{Error, Exceeded, Outcome, Result, Share, Shares};

use super::forward::Affinity;

/// For all other instances together. Each kind has its own part, so that streams, which stay open,
/// keep out no call, and calls keep out no answer that they wait for.
pub(super) struct Connections {
    limit: usize,
    streams: Shares,
    calls: Shares,
    /// The answers, cancellations and retries that found no room among the calls.
    follow_ups: Shares,
}

/// How many of the process's `descriptors` forwarding may take. It is less than one
/// [`Sender`](trunkline::http::Sender) allows itself, so a probe always has a connection.
pub(crate) fn max_connections(descriptors: usize) -> usize {
    descriptors / 4
}

impl Connections {
    pub(super) fn new(descriptors: usize) -> Self {
        let limit = max_connections(descriptors);
        let [streams, calls, follow_ups] = [5, 2, 1].map(|it| Shares::new(limit / 8 * it));
        Self { limit, streams, calls, follow_ups }
    }

    pub(super) fn take(&self, affinity: Affinity<'_>, request: &Intercepted<'_>) -> Result<Share> {
        let take = |shares: &Shares| shares.take(request.principal(), 1);
        let taken = match affinity {
            Affinity::Session { .. } if request.head.method == Method::GET => take(&self.streams),
            Affinity::Session { .. } => take(&self.calls),
            _ => take(&self.calls).or_else(|_| take(&self.follow_ups)),
        };
        taken.map_err(|why| {
            let who = match why {
                Exceeded::Share => "this caller has its share of the limit",
                Exceeded::Limit => "no room for its kind is left in the limit",
            };
            let message = format!(
                "{who} of {} connections to other instances, a quarter of the open files (ulimit -n)",
                self.limit
            );
            Error::new(Outcome::Denied, message)
        })
    }
}
