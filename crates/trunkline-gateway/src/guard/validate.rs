//! Whether a call fits the definition that the catalog holds.

use trunkline::wire::Raw;
use trunkline::{Error, Outcome, Result};

use super::trust::Trusted;
use crate::catalog::{Route, Subject};

/// A request whose arguments fit their schema.
pub(super) struct Valid(Box<Route>);

impl Valid {
    pub(super) fn into_route(self) -> Box<Route> {
        self.0
    }
}

pub(super) fn check(trusted: Trusted) -> Result<Valid> {
    let route = trusted.into_route();
    let (Subject::Tool(entry) | Subject::Prompt(entry)) = route.subject() else {
        return Ok(Valid(route));
    };
    let name = &entry.name;
    match &entry.schema {
        Ok(None) => {}
        Ok(Some(schema)) => {
            let none = Raw::from(trunkline::wire::Object::new());
            let arguments = route.request().arguments().unwrap_or(&none);
            let invalid = |fault: String| {
                let message = format!("Invalid arguments for {name}: {fault}");
                Error::new(Outcome::InvalidArguments, message)
            };
            schema.check(arguments).map_err(|fault| invalid(fault.to_string()))?;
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
