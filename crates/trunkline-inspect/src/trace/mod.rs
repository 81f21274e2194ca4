//! Trace files: JSON Lines, one [`Record`](trunkline::trace::Record) to a line.
//!
//! [`append_to`] writes one with secrets redacted, and [`Reader`] reads one.

mod arguments;
mod format;
mod reader;
mod redact;
mod writer;

pub use format::line;
pub use reader::{Line, Reader};
pub(crate) use redact::EventRedactor;
pub use writer::append_to;
