//! Whether what a request names exists for this caller.

use trunkline::{Error, Outcome, Result};

use super::Guard;
use super::rate::Admitted;
use super::trail::Trail;
use crate::catalog::{Route, Viewer};

/// A request that has found its server. It is boxed, since every step moves it.
pub(super) struct Routed(Box<Route>);

impl Routed {
    pub(super) fn into_route(self) -> Box<Route> {
        self.0
    }
}

pub(super) async fn check(
    admitted: Admitted,
    Guard { catalog, rules }: &Guard,
    viewer: &Viewer,
    trail: &mut Trail,
) -> Result<Routed> {
    let mut request = admitted.into_request();
    rules.parked.untie(&mut request)?;
    match catalog.resolve(request, viewer).await {
        Ok(route) => {
            trail.note_route(&route);
            Ok(Routed(route.into()))
        }
        Err(error) => Err(match trail.note_hidden(catalog, viewer) {
            Some(reason) => Error::new(Outcome::Denied, reason),
            None => error,
        }),
    }
}
