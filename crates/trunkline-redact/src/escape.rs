//! Escapes the characters that control a terminal, reorder text or take up no space.
//!
//! Text in any script stays readable: combining marks stay, and so does a joiner or a selector
//! where it is a part of the spelling of a word or an emoji.

use std::fmt::Write;

use icu_properties::props::{
    CanonicalCombiningClass, DefaultIgnorableCodePoint, Emoji, GeneralCategory,
    GeneralCategoryGroup,
};
use icu_properties::{CodePointMapData, CodePointSetData};

/// The zero-width joiners. Whether one is escaped depends on the next character, so a stream should
/// hold it back until that arrives.
pub const JOINERS: [char; 2] = [NON_JOINER, JOINER];

const NON_JOINER: char = '\u{200c}';
const JOINER: char = '\u{200d}';
const EMOJI_SELECTOR: char = '\u{fe0f}';
const BLANK_BRAILLE: char = '\u{2800}';

/// Escapes text that may have several lines. Line ends and tabs stay.
pub fn lines(text: &str) -> String {
    lines_after(' ', text)
}

/// [`lines`], for a piece of text whose `previous` character is already shown.
pub fn lines_after(previous: char, text: &str) -> String {
    escape(previous, text, |rest| rest.starts_with(['\n', '\t']) || rest.starts_with("\r\n"))
}

/// Escapes text that must stay on one line, such as a name.
pub fn line(text: &str) -> String {
    escape(' ', text, |_| false)
}

/// A name in double quotes, on one line. Unlike `{:?}`, it leaves the marks of a script readable,
/// and spells out every letter that can't be seen.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", line(&spell_out(text, |it| matches!(it, '"' | '\\'))))
}

/// The same JSON value on one line, with JSON's own escapes.
///
/// This is for values that a person approves, so joiners and unusual spaces are always escaped.
pub fn json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            // Valid JSON has these between its tokens only, and the others in its strings only.
            '\n' | '\r' | '\t' => shown.push(' '),
            _ if is_unprintable(character) || is_blank(character) => {
                push_json_escape(&mut shown, character);
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// A text as a JSON string, spelt in one way only. Pins are digests of this, so it can't change.
pub fn canonical_json_string(text: &str) -> String {
    let mut json = String::with_capacity(text.len() + 2);
    json.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => json.extend(character.escape_default()),
            _ if is_unprintable(character) => push_json_escape(&mut json, character),
            _ => json.push(character),
        }
    }
    json + "\""
}

/// Escapes each character for which `is_chosen` holds.
pub fn spell_out(text: &str, is_chosen: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_chosen(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Whether it is a control or format character, a line separator, or one that is never drawn.
pub fn is_hidden(character: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator};
    if character.is_ascii() {
        return character.is_control();
    }
    matches!(category(character), Control | Format | LineSeparator | ParagraphSeparator)
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character)
}

fn escape(mut previous: char, text: &str, stays: impl Fn(&str) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let rest = &text[at..];
        if !(is_hidden(character) || is_blank(character))
            || stays(rest)
            || is_spelling(previous, character, rest.chars().nth(1).unwrap_or(' '))
        {
            shown.push(character);
        } else {
            shown.extend(character.escape_default());
        }
        previous = character;
    }
    shown
}

fn push_json_escape(json: &mut String, character: char) {
    for unit in character.encode_utf16(&mut [0; 2]) {
        let _ = write!(json, "\\u{unit:04x}");
    }
}

/// [`is_hidden`], and also private use, unassigned code points and every space but U+0020.
fn is_unprintable(character: char) -> bool {
    let groups = GeneralCategoryGroup::Other.union(GeneralCategoryGroup::Separator);
    is_hidden(character) || (!character.is_ascii() && groups.contains(category(character)))
}

/// Unicode counts these as symbols, letters or marks, and fonts draw nothing for them.
fn is_blank(character: char) -> bool {
    matches!(
        character,
        BLANK_BRAILLE | '\u{fffc}' | '\u{13441}' | '\u{13442}' | '\u{16fe4}' | '\u{1d159}'
    )
}

/// Whether it changes how its neighbours are drawn, in a script or an emoji that is written so.
fn is_spelling(previous: char, character: char, next: char) -> bool {
    let is_emoji = |it: char| !it.is_ascii() && CodePointSetData::new::<Emoji>().contains(it);
    let is_virama = |it| {
        CodePointMapData::<CanonicalCombiningClass>::new().get(it)
            == CanonicalCombiningClass::Virama
    };
    match character {
        EMOJI_SELECTOR => is_emoji(previous) || (previous.is_ascii_graphic() && next == '\u{20e3}'),
        JOINER if is_emoji(next) => is_emoji(previous) || previous == EMOJI_SELECTOR,
        JOINER | NON_JOINER => is_virama(previous) || (joins(previous) && joins(next)),
        BLANK_BRAILLE => matches!(previous, '\u{2801}'..='\u{28ff}'),
        _ => false,
    }
}

/// Whether it is a letter or a mark of Arabic, Syriac, or a script of India or Sri Lanka.
fn joins(character: char) -> bool {
    let groups = GeneralCategoryGroup::Letter.union(GeneralCategoryGroup::Mark);
    matches!(character, '\u{600}'..='\u{dff}') && groups.contains(category(character))
}

fn category(character: char) -> GeneralCategory {
    CodePointMapData::<GeneralCategory>::new().get(character)
}
