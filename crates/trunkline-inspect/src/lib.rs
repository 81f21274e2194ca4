//! Names the layer at which an MCP server or call fails, whatever language either side is in.

pub mod doctor;
pub mod explain;
mod line_queue;
mod protocol;
pub mod replay;
pub mod tap;
mod text;
pub mod trace;

use std::fmt;

pub use line_queue::LineQueue;

/// The result of a check, of a server or of a pasted request.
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
        f.pad(&text::lowercase_name(self))
    }
}
