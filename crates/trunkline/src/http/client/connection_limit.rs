//! Keeps the requests to one server from taking all of the process's file descriptors.

use antidote::Mutex;

use crate::endpoint::Principal;
use crate::http::descriptors::{descriptor_limit, raise_descriptor_limit};
use crate::transport::link::Label;
use crate::{Error, Outcome, Result, Share, Shares};

/// A proxy also has a client's connection for each request, and needs the rest for other servers.
const DESCRIPTORS_FOR_EACH: usize = 3;

/// Counts the requests whose responses haven't ended, each of which has a connection.
pub(super) struct ConnectionLimit(Mutex<(usize, Shares)>);

impl ConnectionLimit {
    pub(super) fn new() -> Self {
        let limit = descriptor_limit() / DESCRIPTORS_FOR_EACH;
        Self(Mutex::new((limit, Shares::new(limit))))
    }

    pub(super) fn take_anyway(&self, principal: &Principal) -> Share {
        self.0.lock().1.take_anyway(principal, 1)
    }

    pub(super) fn take(&self, principal: &Principal, label: &Label) -> Result<Share> {
        self.take_within(principal, raise_descriptor_limit).map_err(|limit| {
            let message = format!(
                "Your share of the {limit} connections to {label} is in use, so this request wasn't \
                 sent. The limit is a third of the open files (ulimit -n). Try again in a moment."
            );
            Error::new(Outcome::Denied, message)
        })
    }

    fn take_within(
        &self,
        principal: &Principal,
        descriptors: fn() -> usize,
    ) -> Result<Share, usize> {
        let (limit, shares) = &mut *self.0.lock();
        shares.take(principal, 1).or_else(|_| {
            // Raised only when it is needed, since child processes inherit it.
            let current = descriptors() / DESCRIPTORS_FOR_EACH;
            if current > *limit {
                (*limit, *shares) = (current, Shares::new(current));
            }
            shares.take(principal, 1).map_err(|_| *limit)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_gets_a_third_of_the_descriptors_and_no_user_all_of_those() {
        let limit = ConnectionLimit(Mutex::new((0, Shares::new(0))));
        let take = |name: &str| limit.take_within(&Principal::new(name, []), || 48).ok();
        let held = Vec::from_iter(std::iter::from_fn(|| take("ann")));
        assert_eq!(held.len(), 14);
        let others = ["bob", "cy", "dee"].map(take);
        assert!(matches!(others, [Some(_), Some(_), None]));
        assert!(limit.take_within(&Principal::new("ann", []), || 1024).is_ok());
    }
}
