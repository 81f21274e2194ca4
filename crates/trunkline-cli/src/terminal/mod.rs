//! Everything that the binary prints goes through here.
//!
//! Much of it is a server's text, so all of it is escaped on the way out. A reader that has gone
//! away, as `head` does, is no error.

pub(crate) mod escape;
pub(crate) mod log;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

const ERASE_LINE: &str = "\r\x1b[K";

static STATUS_IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Prints lines on standard error.
pub(crate) fn note(text: &str) {
    write_stderr(&(escape::lines(text) + "\n"));
}

fn write_stderr(text: &str) {
    let erase = if STATUS_IS_SHOWN.swap(false, Ordering::Relaxed) { ERASE_LINE } else { "" };
    let _nowhere_to_report_it = io::stderr().write_all([erase, text].concat().as_bytes());
}
