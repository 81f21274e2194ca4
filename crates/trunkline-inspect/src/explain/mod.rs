//! What happened to each call in a trace, a log or a pasted HTTP request, and at which layer.
//!
//! [`Explanation`] reads a file as a stream of [`TimelineEntry`]s, which a terminal, a [`Diagram`]
//! or a page can draw. [`Explainer`] does the same for records that come from anywhere else.

mod bounded_table;
mod diagram;
mod entry;
mod explainer;
mod explanation;
mod log_line;
mod pasted_http;
mod pending_call;
mod request_review;
mod sdk_errors;
mod tool_lists;
mod verdict;

pub use diagram::Diagram;
pub use entry::{Arrow, Call, Check, Layer, LayerStatus, Note, Position, TimelineEntry};
pub use explainer::Explainer;
pub use explanation::{Explanation, Summary};

/// A peer's text on one line, truncated for a report.
fn brief(text: &str) -> String {
    const MAX_BYTES: usize = 400;
    let end = text.floor_char_boundary(MAX_BYTES);
    let words = text[..end].split_whitespace().collect::<Vec<_>>().join(" ");
    if end < text.len() { words + "…" } else { words }
}
