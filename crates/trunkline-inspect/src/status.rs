//! The status of a check, of a server or of a pasted request.

use std::fmt;

use crate::text::lowercase_name;

/// The result of a check.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// Nothing is wrong.
    Pass,
    /// It works, but not with every peer or model, or not as the specification asks.
    Warn,
    /// Peers break on it, or must refuse it.
    Fail,
    /// It wasn't checked, or doesn't apply.
    Skip,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&lowercase_name(self))
    }
}
