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
    let verdict = entry.claim.as_ref().and_then(|claim| route.server().verdict(claim));
    let why = match verdict.filter(|verdict| verdict.is_withheld).map(|verdict| verdict.status) {
        None => return Ok(Trusted(route)),
        Some(Status::Changed) => "it has changed since it was approved",
        Some(Status::Flagged) => "it is flagged as a possible attack",
        Some(_) => "it is new and not yet approved",
    };
    let advice = trust::advice(Some(route.server().name()));
    let message = format!("Denied: the gateway withholds this {kind}, since {why}. {advice}");
    Err(Error::new(Outcome::Denied, message))
}
