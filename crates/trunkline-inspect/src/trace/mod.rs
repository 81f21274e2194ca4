//! Trace files: JSON Lines, one [`Record`](trunkline::trace::Record) to a line.

mod format;
mod reader;

pub use format::{FORMAT, line};
pub use reader::{Line, Reader};
