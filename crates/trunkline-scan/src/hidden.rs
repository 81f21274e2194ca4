//! Text that a model reads and a person doesn't see: invisible characters, and padding.

use icu_properties::CodePointSetData;
use icu_properties::props::Emoji;
use trunkline_redact::escape::is_hidden;

use super::Severity;

/// Blank space that pushes what follows out of sight. A line counts as several columns.
const MIN_PADDING: usize = 120;
const COLUMNS_PER_LINE: usize = 12;
/// The only tag sequences that Unicode recommends: the flags of England, Scotland and Wales.
const FLAGS: [&str; 3] = ["gbeng", "gbsct", "gbwls"];

/// The ASCII character that a tag character mirrors.
pub(super) fn untag(character: char) -> Option<char> {
    let code = u32::from(character).checked_sub(0xe0000)?;
    char::from_u32(code).filter(|it| (' '..='~').contains(it))
}

/// Reports the offset of each invisible character and each long run of blank space.
pub(super) fn inspect(text: &str, mut report: impl FnMut(Severity, usize)) {
    let (mut previous, mut blank, mut strays, mut skip_to) = (' ', 0, 0, 0);
    for (at, character) in text.char_indices() {
        if character.is_whitespace() || character == '\u{2800}' {
            blank += if character == '\n' { COLUMNS_PER_LINE } else { 1 };
        } else if std::mem::take(&mut blank) >= MIN_PADDING {
            report(Severity::Medium, at + text[at..].floor_char_boundary(40));
        }
        if character == '🏴' {
            skip_to = at + flag_length(&text[at..]);
        }
        let is_layout = matches!(character, '\n' | '\r' | '\t');
        if at >= skip_to && !is_layout && is_hidden(character) {
            let next = text[at + character.len_utf8()..].chars().next().unwrap_or(' ');
            if !is_spelling(previous, character, next) {
                strays += 1;
                // One or two may have been pasted in by accident, but not into a word.
                let splits_word = previous.is_ascii_alphabetic() && next.is_ascii_alphabetic();
                let is_severe = strays > 2 || splits_word || is_never_accidental(character);
                report(if is_severe { Severity::High } else { Severity::Medium }, at);
            }
        }
        previous = character;
    }
}

fn flag_length(text: &str) -> usize {
    let code: String = text.chars().skip(1).take(5).filter_map(untag).collect();
    let is_flag = FLAGS.contains(&code.as_str()) && text.chars().nth(6) == Some('\u{e007f}');
    if is_flag { 7 * '🏴'.len_utf8() } else { 0 }
}

/// Emoji and several scripts are written with joiners, selectors and direction marks.
fn is_spelling(previous: char, character: char, next: char) -> bool {
    let is_emoji = |it: char| !it.is_ascii() && CodePointSetData::new::<Emoji>().contains(it);
    let joins = |it| matches!(it, '\u{590}'..='\u{dff}' | '\u{fb1d}'..='\u{fdff}');
    match character {
        '\u{fe0e}' | '\u{fe0f}' => is_emoji(previous) || next == '\u{20e3}',
        '\u{200d}' if is_emoji(next) => is_emoji(previous) || previous == '\u{fe0f}',
        '\u{200c}' | '\u{200d}' => joins(previous),
        '\u{200e}' | '\u{200f}' | '\u{61c}' => !is_hidden(previous) && !is_hidden(next),
        _ => false,
    }
}

/// Terminal escapes, bidirectional overrides and tag characters, which are never there by accident.
fn is_never_accidental(character: char) -> bool {
    matches!(character, '\u{1b}' | '\u{9b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || ('\u{e0000}'..='\u{e007f}').contains(&character)
}
