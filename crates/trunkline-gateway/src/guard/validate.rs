//! Whether a call fits the definition that the catalog holds.

use trunkline::{Error, Outcome, Result};

use super::mend::Mended;
use crate::catalog::Route;

/// A request whose arguments fit their schema.
pub(super) struct Valid(Box<Route>);

impl Valid {
    pub(super) fn into_route(self) -> Box<Route> {
        self.0
    }
}

pub(super) fn check(mended: Mended) -> Result<Valid> {
    match mended.into_parts() {
        (route, Ok(())) => Ok(Valid(route)),
        (route, Err(fault)) => {
            let message = format!("Invalid arguments for {}: {fault}", route.request().name());
            Err(Error::new(Outcome::InvalidArguments, message))
        }
    }
}
