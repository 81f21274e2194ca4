//! Whether what a request acts on is as it was pinned.

use trunkline::{Error, Outcome, Result};

use super::route::Routed;
use crate::catalog::{Route, Target};
use crate::trust::{Definition, PinStatus};

/// A request for something that isn't withheld.
pub(super) struct Trusted(Box<Route>);

impl Trusted {
    pub(super) fn into_route(self) -> Box<Route> {
        self.0
    }
}

pub(super) fn check(routed: Routed) -> Result<Trusted> {
    let route = routed.into_route();
    check_pin(&route)?;
    if let Some((kind, definition)) = definition_of(&route)
        && definition.has_new_argument(route.request().arguments())
    {
        let message = format!(
            "Denied: an argument of this call isn't in the approved {kind}. Use only those that it \
             lists. {}",
            route.server().pins.advice()
        );
        return Err(Error::new(Outcome::Denied, message));
    }
    Ok(Trusted(route))
}

/// The part that may change while a request waits. The denial leaves out the name, which the server
/// chose and a model would read.
pub(super) fn check_pin(route: &Route) -> Result<()> {
    let Some((kind, definition)) = definition_of(route) else { return Ok(()) };
    let pins = &route.server().pins;
    let why = match pins.verdict(definition).filter(|it| it.awaits_approval()).map(|it| it.status) {
        None => return Ok(()),
        Some(PinStatus::Changed) => "it has changed since it was approved",
        Some(PinStatus::Flagged) => "it is flagged as a possible attack",
        Some(_) => "it is new and not yet approved",
    };
    let advice = pins.advice();
    let message = format!("Denied: the gateway withholds this {kind}, since {why}. {advice}");
    Err(Error::new(Outcome::Denied, message))
}

fn definition_of(route: &Route) -> Option<(&'static str, &Definition)> {
    let (kind, entry) = match route.target() {
        Target::Tool(entry) => ("tool", entry),
        Target::Prompt(entry) | Target::Completion(Some(entry)) => ("prompt", entry),
        _ => return None,
    };
    Some((kind, entry.definition.as_deref()?))
}
