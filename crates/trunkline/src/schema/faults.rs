//! Formats validation errors as one message, for both validators.

use crate::wire::excerpt;

/// Faults named in one message. The rest would bury them.
pub(super) const MAX_SHOWN: usize = 10;

pub(super) const UNEXPLAINED: &str =
    "the value doesn't fit the schema, and is too large or deep to say where";

pub(super) fn list(mut faults: impl Iterator<Item = String>) -> String {
    let shown: Vec<_> =
        faults.by_ref().take(MAX_SHOWN).map(|it| excerpt(&it).into_owned()).collect();
    shown.join("; ") + if faults.next().is_some() { "; and more" } else { "" }
}

/// Joins the first fault of each branch with "or". In such a list, "must be" reads better than "is
/// not".
pub(super) fn alternatives(firsts: impl Iterator<Item = String>) -> String {
    let turn = |fault: String| excerpt(&fault).replace(" is not of type ", " must be of type ");
    let mut alternatives: Vec<_> = firsts.take(MAX_SHOWN).map(turn).collect();
    alternatives.dedup();
    alternatives.join(", or ")
}
