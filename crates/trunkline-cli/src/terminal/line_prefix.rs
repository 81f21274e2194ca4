//! Starts each of our own lines with a mark, while a model's text shares the terminal.
//!
//! The mark is escaped in all other text, so neither a model nor a server can imitate the host.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};

use super::colour::{Colour, Page};

const MARK: &str = "▌ ";
const LOOKALIKES: RangeInclusive<char> = '▉'..='▐';

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// Prefixes every later line on standard error.
pub(crate) fn enable() {
    IS_ENABLED.store(true, Ordering::Relaxed);
}

pub(super) fn escape(text: &str) -> String {
    super::escape::spell_out(text, |character| LOOKALIKES.contains(&character))
}

/// Adds a line of our own, for standard output.
pub(crate) fn add_line(page: &mut Page, colour: Colour, text: &str) {
    page.add(colour, MARK).line(&escape(text));
}

/// Escapes and prefixes text for standard error, if that is enabled.
pub(super) fn apply(text: String) -> String {
    if !IS_ENABLED.load(Ordering::Relaxed) {
        return text;
    }
    let mut mark = Page::default();
    let mark = mark.add(Colour::Yellow, MARK).for_stream(&std::io::stderr());
    escape(&text).split_inclusive('\n').flat_map(|line| [mark, line]).collect()
}
