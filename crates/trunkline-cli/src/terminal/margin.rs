//! Where a model's text shares the terminal, a mark starts each line of our own.
//!
//! No other text can hold the mark, so neither a model nor a server can pass for the host.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};

use super::colour::{Colour, Page};

const MARK: &str = "▌ ";
const LIKE_THE_MARK: RangeInclusive<char> = '▉'..='▐';

static IS_KEPT: AtomicBool = AtomicBool::new(false);

/// From now on, all that is printed on standard error has the margin.
pub(crate) fn keep() {
    IS_KEPT.store(true, Ordering::Relaxed);
}

/// Spells out the mark and the characters that look like it.
pub(super) fn escape(text: &str) -> String {
    super::escape::spell_out(text, |character| LIKE_THE_MARK.contains(&character))
}

/// Adds a line of our own, for standard output.
pub(crate) fn add_line(page: &mut Page, colour: Colour, text: &str) {
    page.add(colour, MARK).line(&escape(text));
}

/// Text for standard error, with the margin if one is kept.
pub(super) fn beside(text: String) -> String {
    if !IS_KEPT.load(Ordering::Relaxed) {
        return text;
    }
    let mut mark = Page::default();
    let mark = mark.add(Colour::Yellow, MARK).for_stream(&std::io::stderr());
    escape(&text).split_inclusive('\n').flat_map(|line| [mark, line]).collect()
}
