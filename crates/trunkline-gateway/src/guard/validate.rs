//! Validation: whether a call's arguments fit the schema that the catalog holds.

use trunkline::schema::Unchecked;
use trunkline::{Error, Outcome, Result};

use super::mend::Mended;
use crate::catalog::Route;

/// A request whose arguments fit their schema.
pub(super) struct Valid(Box<Route>, Unchecked);

impl Valid {
    pub(super) fn into_parts(self) -> (Box<Route>, Unchecked) {
        (self.0, self.1)
    }
}

pub(super) fn check(mended: Mended) -> Result<Valid> {
    match mended.into_parts() {
        (route, Ok(unchecked)) => Ok(Valid(route, unchecked)),
        (route, Err(fault)) => {
            let message = format!("Invalid arguments for {}: {fault}", route.request().name());
            Err(Error::new(Outcome::InvalidArguments, message))
        }
    }
}
