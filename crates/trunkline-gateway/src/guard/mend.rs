//! Repairs a client's small mistakes in the arguments, once, so that every later step and the server see
//! the same values.

use trunkline::Result;
use trunkline::schema::Unchecked;
use trunkline::wire::{Object, Raw};

use super::audit_entry::AuditEntry;
use super::trust::Trusted;
use crate::catalog::{Route, Target};

/// A request with the arguments that its server would get.
pub(super) struct Mended {
    route: Box<Route>,
    /// Mending starts by checking them, and a valid call is checked only that once.
    fit: Result<Unchecked>,
}

impl Mended {
    pub(super) fn into_parts(self) -> (Box<Route>, Result<Unchecked>) {
        (self.route, self.fit)
    }
}

pub(super) fn apply(trusted: Trusted, audit_entry: &mut AuditEntry) -> Mended {
    let mut route = trusted.into_route();
    let schema = match route.target() {
        Target::Tool(entry) | Target::Prompt(entry) => entry.schema.as_ref(),
        _ => None,
    };
    let Some(schema) = schema else {
        let is_a_tool = matches!(route.target(), Target::Tool(_));
        let unchecked = if is_a_tool { Unchecked::everything() } else { Unchecked::default() };
        return Mended { route, fit: Ok(unchecked) };
    };
    let mended = match route.request().arguments() {
        Some(arguments) => schema.mend(arguments),
        None => schema.mend(&Raw::from(Object::new())),
    };
    if let Some(arguments) = mended.converted {
        audit_entry.set_arguments(arguments.clone());
        route.set_arguments(arguments);
    }
    Mended { route, fit: mended.fit }
}
