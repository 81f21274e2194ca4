//! For text from a server or a caller. Templates escape all markup by themselves; these also show
//! the characters that would hide or reorder what a person reads.

#![allow(unreachable_pub, reason = "the macro makes the methods of a filter public")]

use std::fmt::Display;

use askama::{Result, Values, filter_fn};
use trunkline_redact::escape;

/// On one line, such as a name.
#[filter_fn]
pub(crate) fn line(text: impl Display, _: &dyn Values) -> Result<String> {
    Ok(escape::line(&text.to_string()))
}

/// With its line ends.
#[filter_fn]
pub(crate) fn prose(text: impl Display, _: &dyn Values) -> Result<String> {
    Ok(escape::lines(&text.to_string()))
}
