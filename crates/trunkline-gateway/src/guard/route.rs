//! Routing: whether what a request names exists for this caller, and at which server.

use trunkline::{Error, Outcome, Result};

use super::Parked;
use super::audit_entry::AuditEntry;
use super::rate::Admitted;
use crate::catalog::{Catalog, Route, Viewer};

/// A request that has found its server. It is boxed, since every step moves it.
pub(super) struct Routed(Box<Route>);

impl Routed {
    pub(super) fn into_route(self) -> Box<Route> {
        self.0
    }
}

pub(super) async fn check(
    admitted: Admitted,
    catalog: &Catalog,
    parked: &Parked,
    viewer: &Viewer,
    audit_entry: &mut AuditEntry,
) -> Result<Routed> {
    let mut request = admitted.into_request();
    parked.untag_state(&mut request)?;
    match catalog.resolve(request, viewer).await {
        Ok(route) => {
            audit_entry.set_route(&route);
            Ok(Routed(route.into()))
        }
        Err(error) => Err(match Box::pin(audit_entry.explain_hidden(catalog, viewer)).await {
            Some(reason) => Error::new(Outcome::Denied, reason),
            None => error,
        }),
    }
}
