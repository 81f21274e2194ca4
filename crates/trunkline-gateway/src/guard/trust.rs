//! Whether what a request acts on is as it was pinned.

use trunkline::{Error, Outcome, Result};

use super::route::Routed;
use crate::catalog::{Route, Subject};
use crate::trust::{self, Status};

/// A request for something that isn't withheld.
pub(super) struct Trusted(Box<Route>);

impl Trusted {
    pub(super) fn into_route(self) -> Box<Route> {
        self.0
    }
}

/// The denial leaves out the name, which the server chose and a model would read.
pub(super) fn check(routed: Routed) -> Result<Trusted> {
    let route = routed.into_route();
    let (kind, entry) = match route.subject() {
        Subject::Tool(entry) => ("tool", entry),
        Subject::Prompt(entry) | Subject::Completion(Some(entry)) => ("prompt", entry),
        _ => return Ok(Trusted(route)),
    };
    let (server, Some(claim)) = (route.server(), &entry.claim) else { return Ok(Trusted(route)) };
    let advice = || trust::advice(&server.shared, Some(server.name()));
    let why = match server.verdict(claim).filter(|it| it.awaits_approval()).map(|it| it.status) {
        None if claim.has_new_argument(route.request().arguments()) => {
            let message = format!(
                "Denied: an argument of this call isn't in the approved {kind}. Use only those that \
                 it lists. {}",
                advice()
            );
            return Err(Error::new(Outcome::Denied, message));
        }
        None => return Ok(Trusted(route)),
        Some(Status::Changed) => "it has changed since it was approved",
        Some(Status::Flagged) => "it is flagged as a possible attack",
        Some(_) => "it is new and not yet approved",
    };
    let advice = advice();
    let message = format!("Denied: the gateway withholds this {kind}, since {why}. {advice}");
    Err(Error::new(Outcome::Denied, message))
}
