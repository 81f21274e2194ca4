//! Trace files: JSON Lines, one [`Record`](trunkline::trace::Record) to a line.

mod arguments;
mod format;
mod reader;
mod redact;
mod writer;

pub use format::line;
pub use reader::{Line, Reader};
pub(crate) use redact::EventRedactor;
pub use writer::append_to;
