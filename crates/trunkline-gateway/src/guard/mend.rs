//! Repairs a client's small mistakes in the arguments, once, so that every later step and the server see
//! the same values.

use trunkline::schema::Unchecked;
use trunkline::wire::{Object, Raw};
use trunkline::{Result, work};

use super::audit_entry::AuditEntry;
use super::trust::Trusted;
use crate::catalog::{Route, Target, Viewer};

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

pub(super) async fn apply(
    trusted: Trusted,
    viewer: &Viewer,
    audit_entry: &mut AuditEntry,
) -> Mended {
    let route = trusted.into_route();
    let (owner, size) = (viewer.principal.name(), route.request().size());
    let ((converted, fit), mut route) = work::compute(owner, size, route, |it| mend(it)).await;
    if let Some(arguments) = converted {
        audit_entry.set_arguments(arguments.clone());
        route.set_arguments(arguments);
    }
    Mended { route, fit }
}

/// The arguments if any was converted, and whether they fit.
fn mend(route: &Route) -> (Option<Raw>, Result<Unchecked>) {
    let schema = match route.target() {
        Target::Tool(entry) | Target::Prompt(entry) => entry.schema.as_ref(),
        _ => None,
    };
    let Some(schema) = schema else {
        let is_a_tool = matches!(route.target(), Target::Tool(_));
        let unchecked = if is_a_tool { Unchecked::everything() } else { Unchecked::default() };
        return (None, Ok(unchecked));
    };
    let mended = match route.request().arguments() {
        Some(arguments) => schema.mend(arguments),
        None => schema.mend(&Raw::from(Object::new())),
    };
    (mended.converted, mended.fit)
}
