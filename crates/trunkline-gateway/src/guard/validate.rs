//! Whether a call fits the definition that the catalog holds.

use trunkline::wire::Raw;
use trunkline::{Error, Outcome, Result};

use crate::catalog::{Route, Subject};

/// A request whose arguments fit their schema.
pub(super) struct Valid(pub(super) Route);

pub(super) fn check(route: Route) -> Result<Valid> {
    let Subject::Tool(tool) = route.subject() else { return Ok(Valid(route)) };
    let name = &tool.name;
    match &tool.schema {
        Ok(None) => {}
        Ok(Some(schema)) => {
            let none = Raw::from(trunkline::wire::Object::new());
            schema.check(route.request().arguments().unwrap_or(&none)).map_err(|fault| {
                Error::new(
                    Outcome::InvalidArguments,
                    format!("Invalid arguments for {name}: {fault}"),
                )
            })?;
        }
        Err(reason) => {
            let message = format!(
                "The gateway withholds {name}, since it can't check its arguments: {reason}"
            );
            return Err(Error::new(Outcome::Denied, message));
        }
    }
    Ok(Valid(route))
}
