//! From the server's own names to the catalog's.

use trunkline::Result;
use trunkline::wire::{Notification, Reply};

use super::inspect::Inspected;
use crate::catalog::{Naming, Route};
use crate::upstream::Upstream;

pub(super) struct Renamed(Result<Reply>);

impl Renamed {
    pub(super) fn into_result(self) -> Result<Reply> {
        self.0
    }
}

pub(super) fn apply(result: Inspected<Result<Reply>>, route: &Route) -> Renamed {
    Renamed(route.rename(result.into_inner()))
}

pub(super) fn apply_to_notification(
    notification: Inspected<Notification>,
    server: &Upstream,
    naming: Naming,
) -> Notification {
    naming.rename_in(notification.into_inner(), server.name())
}
