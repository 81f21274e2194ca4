//! Whether what a request acts on is as it was pinned.

use trunkline::{Error, Outcome, Result};

use super::route::Routed;
use crate::catalog::{Route, Target};
use crate::trust::PinStatus;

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
    let (kind, entry) = match route.target() {
        Target::Tool(entry) => ("tool", entry),
        Target::Prompt(entry) | Target::Completion(Some(entry)) => ("prompt", entry),
        _ => return Ok(Trusted(route)),
    };
    let Some(definition) = &entry.definition else { return Ok(Trusted(route)) };
    let pins = &route.server().pins;
    let waiting = pins.verdict(definition).filter(|it| it.awaits_approval());
    let why = match waiting.map(|it| it.status) {
        None if definition.has_new_argument(route.request().arguments()) => {
            let message = format!(
                "Denied: an argument of this call isn't in the approved {kind}. Use only those that \
                 it lists. {}",
                pins.advice()
            );
            return Err(Error::new(Outcome::Denied, message));
        }
        None => return Ok(Trusted(route)),
        Some(PinStatus::Changed) => "it has changed since it was approved",
        Some(PinStatus::Flagged) => "it is flagged as a possible attack",
        Some(_) => "it is new and not yet approved",
    };
    let advice = pins.advice();
    let message = format!("Denied: the gateway withholds this {kind}, since {why}. {advice}");
    Err(Error::new(Outcome::Denied, message))
}
