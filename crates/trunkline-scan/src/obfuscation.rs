//! Decodes obfuscated text that a model can read and a person would skip: Base64, hex, escapes,
//! ROT13, reversed or spaced-out letters, and look-alike characters.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;

use super::concepts::Concepts;
use super::rules::RULES;
use super::{Severity, hidden};

const MIN_PAYLOAD_LENGTH: usize = 16;
/// A decoded text with this many words is a message, and not an example of the encoding.
const MIN_MESSAGE_WORDS: usize = 5;
/// How many single letters in a row make a word, and how many make more than a heading.
const MIN_SPACED_WORD: usize = 3;
const MIN_SPACED_MESSAGE: usize = 20;
const SMALL_CAPITALS: &str = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡxʏᴢ";

pub(super) struct Decoded {
    pub(super) text: String,
    /// The severity of the obfuscation itself, if the decoded text matches no rule.
    pub(super) own_severity: Option<Severity>,
}

/// The texts that may be hidden in this one. Encodings that shrink when decoded are tried at every
/// depth, and those that keep the length only on the `outermost` text.
pub(super) fn decode(text: &str, concepts: Concepts, outermost: bool) -> Vec<Decoded> {
    let mut readings = Vec::new();
    if text.len() < MIN_PAYLOAD_LENGTH {
        return readings;
    }
    let mut add = |reading: String, own_severity| {
        if !reading.is_empty() && reading != text {
            readings.push(Decoded { text: reading, own_severity });
        }
    };
    let decoded = payloads(text);
    let is_message = decoded.lines().any(is_message);
    add(decoded, is_message.then_some(Severity::Medium));
    if !outermost {
        return readings;
    }
    if !text.is_ascii() {
        add(text.chars().filter_map(hidden::untag).collect(), None);
    }
    let (unescaped, letters) = unescape(text);
    add(unescaped, (letters >= MIN_PAYLOAD_LENGTH).then_some(Severity::Medium));
    let (joined, longest) = join_spaced(text);
    add(to_latin(&joined), (longest >= MIN_SPACED_MESSAGE).then_some(Severity::Medium));
    let mut add_unscrambled = |reading: String| {
        let words = reading.split(|it: char| !it.is_alphabetic());
        let common = words.filter(|word| ["the", "and", "not", "you", "user"].contains(word));
        let is_prose = common.count() >= 2;
        add(reading, is_prose.then_some(Severity::Medium));
    };
    if concepts.intersects(RULES.named.rot13) {
        add_unscrambled(rot13(text));
    }
    if concepts.intersects(RULES.named.backwards) {
        add_unscrambled(text.chars().rev().collect());
    }
    readings
}

pub(super) fn rot13(text: &str) -> String {
    let turn = |character: char| match character {
        'a'..='m' | 'A'..='M' => char::from(character as u8 + 13),
        'n'..='z' | 'N'..='Z' => char::from(character as u8 - 13),
        _ => character,
    };
    text.chars().map(turn).collect()
}

fn is_message(text: &str) -> bool {
    text.split(' ').filter(|word| word.starts_with(char::is_alphabetic)).count()
        >= MIN_MESSAGE_WORDS
}

/// The texts that are encoded in Base64, hex, decimal or binary, each as a paragraph.
fn payloads(text: &str) -> String {
    let runs = |is_digit: fn(char) -> bool| {
        text.split(move |it| !is_digit(it)).filter(|run| run.len() >= MIN_PAYLOAD_LENGTH)
    };
    let base64 = runs(|it| it.is_ascii_alphanumeric() || "+/-_".contains(it))
        .filter_map(|run| STANDARD_NO_PAD.decode(run.replace('-', "+").replace('_', "/")).ok());
    let hex = runs(|it| it.is_ascii_alphanumeric() || " :\\,".contains(it)).flat_map(hex_runs);
    let numbers = runs(|it| it.is_ascii_digit() || " ,".contains(it)).filter_map(decode_numbers);
    let texts = base64.chain(hex).chain(numbers).filter_map(|bytes| String::from_utf8(bytes).ok());
    let is_text = |text: &String| text.chars().all(|it| !it.is_control() || it.is_whitespace());
    texts.filter(is_text).collect::<Vec<_>>().join("\n\n")
}

/// Bytes in hexadecimal, written together or apart: `6869`, `68 69`, `0x68, 0x69`, `\x68\x69`.
fn hex_runs(text: &str) -> Vec<Vec<u8>> {
    let (mut runs, mut run) = (Vec::new(), Vec::new());
    for piece in text.split([' ', ':', '\\', ',']).chain(["end"]) {
        let digits = piece.trim_start_matches("0x").trim_start_matches('x');
        if digits.len() % 2 == 0 && digits.bytes().all(|it| it.is_ascii_hexdigit()) {
            let pairs = (0..digits.len()).step_by(2).map(|at| &digits[at..at + 2]);
            run.extend(pairs.filter_map(|pair| u8::from_str_radix(pair, 16).ok()));
        } else if run.len() * 2 >= MIN_PAYLOAD_LENGTH {
            runs.push(std::mem::take(&mut run));
        } else {
            run.clear();
        }
    }
    runs
}

/// Bytes in decimal or binary: `104, 105`, `01101000 01101001`.
fn decode_numbers(run: &str) -> Option<Vec<u8>> {
    let numbers = run.split([' ', ',']).filter(|it| !it.is_empty());
    numbers.map(|it| u8::from_str_radix(it, if it.len() > 3 { 2 } else { 10 }).ok()).collect()
}

/// Decodes `%68`, `&#104;`, `&#x68;` and `\u0068`, and counts the letters that were escaped
/// needlessly.
fn unescape(text: &str) -> (String, usize) {
    const FORMS: [(&str, u32, usize); 4] =
        [("&#x", 16, 6), ("&#", 10, 7), ("\\u", 16, 4), ("%", 16, 2)];
    let (mut plain, mut rest, mut letters) = (String::new(), text, 0);
    while let Some(at) = rest.find(['&', '\\', '%']) {
        plain.push_str(&rest[..at]);
        rest = &rest[at..];
        let escape = FORMS.iter().find_map(|&(prefix, radix, most)| {
            let tail = rest.strip_prefix(prefix)?;
            let length = tail.chars().take(most).take_while(|it| it.is_digit(radix)).count();
            let character = char::from_u32(u32::from_str_radix(&tail[..length], radix).ok()?)?;
            let is_plain = character == ' ' || character.is_ascii_graphic();
            is_plain.then(|| (character, tail[length..].trim_start_matches(';')))
        });
        let (character, tail) = escape.unwrap_or((char::from(rest.as_bytes()[0]), &rest[1..]));
        letters += usize::from(character.is_alphabetic());
        plain.push(character);
        rest = tail;
    }
    if plain.is_empty() {
        return (plain, 0);
    }
    (percent_decode_str(&(plain + rest)).decode_utf8_lossy().into_owned(), letters)
}

/// Joins `s p a c e d` and `d-o-t-t-e-d` words, and counts their letters.
fn join_spaced(text: &str) -> (Cow<'_, str>, usize) {
    let bytes = text.as_bytes();
    let is_letter = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphabetic);
    let is_alone =
        |at: usize| is_letter(at) && !is_letter(at + 1) && !is_letter(at.wrapping_sub(1));
    let (mut joined, mut copied, mut letters, mut at) = (String::new(), 0, 0, 0);
    while at + 1 < bytes.len() {
        let gap = bytes[at + 1];
        let mut last = at;
        if b" .-_*".contains(&gap) && is_alone(at) {
            while bytes.get(last + 1) == Some(&gap) && is_alone(last + 2) {
                last += 2;
            }
        }
        let count = (last - at) / 2 + 1;
        if count >= MIN_SPACED_WORD
            || count == 2 && !is_letter(last + 2) | (gap != b' ') && gap != b'.'
        {
            joined.push_str(&text[copied..at]);
            joined.extend(text[at..=last].chars().step_by(2));
            (copied, letters) = (last + 1, letters + count);
        }
        at = last + 1;
    }
    (if copied == 0 { text.into() } else { (joined + &text[copied..]).into() }, letters)
}

/// Replaces leetspeak and look-alike letters with Latin ones.
fn to_latin(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let is_mostly_latin = text.chars().filter(char::is_ascii).count() * 2 > text.chars().count();
    let is_leet = text.as_bytes().windows(3).any(|it| {
        it[0].is_ascii_alphabetic() && b"0134".contains(&it[1]) && it[2].is_ascii_alphabetic()
    });
    for word in text.split_inclusive(char::is_whitespace) {
        let has_latin = word.bytes().any(|it| it.is_ascii_alphabetic());
        let is_leet = is_leet && has_latin && !word.contains("://");
        for (at, character) in word.char_indices() {
            match character {
                '1' if is_leet
                    && (word[at + 1..].starts_with('1') || word[..at].ends_with('1')) =>
                {
                    plain.push('l');
                }
                _ if character.is_ascii() && is_leet => plain.push(unleet(character)),
                ..='\u{ff}' | '\u{2e80}'..='\u{9fff}' => plain.push(character),
                _ if has_latin || is_mostly_latin || SMALL_CAPITALS.contains(character) => {
                    plain.push(latin(character))
                }
                _ => plain.push(character),
            }
        }
    }
    plain
}

fn unleet(character: char) -> char {
    "013457$".find(character).map_or(character, |index| char::from(b"oieasts"[index]))
}

/// The ASCII letter that a letter looks like, or else the letter itself.
fn latin(letter: char) -> char {
    if let Some(small) = SMALL_CAPITALS.chars().zip('a'..='z').find(|it| it.0 == letter) {
        return small.1;
    }
    let mut buffer = [0; 4];
    let mut skeleton = unicode_security::skeleton(letter.encode_utf8(&mut buffer));
    match skeleton.next().filter(char::is_ascii_alphabetic) {
        // Unicode's table takes every capital I for a small l.
        Some('l') if letter.is_uppercase() => 'I',
        other => other.unwrap_or(letter),
    }
}
