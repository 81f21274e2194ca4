//! Reading and writing the escapes of JSON strings, where large messages spend their time.

use super::special_bytes::{SpecialBytes, plain_length};

/// The length of a string's content and closing quote, if `bytes` starts with a valid one.
pub(super) fn length_to_end(bytes: &[u8]) -> Option<usize> {
    let mut specials = SpecialBytes::of(bytes);
    loop {
        let at = specials.next_escape()?;
        match bytes.get(at..)? {
            [b'\\', letter, ..] if ESCAPED_BYTES[usize::from(*letter)] != 0 => {}
            [b'\\', b'u', rest @ ..] => drop(code_unit(rest)?),
            [b'"', ..] => return Some(at + 1),
            _ => return None,
        }
    }
}

/// Writes a string's content with the same escapes as `serde_json`.
#[inline]
pub(super) fn escape(text: &str, json: &mut Vec<u8>) {
    let (plain, rest) = text.as_bytes().split_at(plain_length(text.as_bytes()));
    json.extend_from_slice(plain);
    if !rest.is_empty() {
        escape_each(rest, json);
    }
}

fn escape_each(bytes: &[u8], json: &mut Vec<u8>) {
    let (mut specials, mut from) = (SpecialBytes::of(bytes), 0);
    while let Some(at) = specials.next_byte() {
        copy(&bytes[from..], at - from, json);
        match ESCAPE_LETTERS[usize::from(bytes[at])] {
            0 => json.extend_from_slice(format!("\\u{:04x}", bytes[at]).as_bytes()),
            letter => json.extend_from_slice(&[b'\\', letter]),
        }
        from = at + 1;
    }
    json.extend_from_slice(&bytes[from..]);
}

/// Unescapes the string whose content `bytes` starts with. Returns its text and the bytes consumed.
/// `None` if it is invalid or has half of a surrogate pair.
pub(super) fn unescape(bytes: &[u8]) -> Option<(String, usize)> {
    let (mut specials, mut rest, mut text) = (SpecialBytes::of(bytes), bytes, Vec::new());
    loop {
        // The second half of a pair was read with the first.
        let Some(plain) = specials.next_escape()?.checked_sub(bytes.len() - rest.len()) else {
            continue;
        };
        copy(rest, plain, &mut text);
        rest = match rest.get(plain..)? {
            [b'\\', b'u', rest @ ..] => {
                let (character, rest) = character(rest)?;
                text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                rest
            }
            [b'\\', letter, rest @ ..] => {
                text.push(Some(ESCAPED_BYTES[usize::from(*letter)]).filter(|byte| *byte != 0)?);
                rest
            }
            [b'"', rest @ ..] => {
                return Some((String::from_utf8(text).ok()?, bytes.len() - rest.len()));
            }
            _ => return None,
        };
    }
}

/// Each byte that has an escape of one letter, and that letter. The slash needn't be escaped.
const SHORT_ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (8, b'b'),
    (12, b'f'),
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
];
static ESCAPE_LETTERS: [u8; 256] = tables().0;
static ESCAPED_BYTES: [u8; 256] = tables().1;

const fn tables() -> ([u8; 256], [u8; 256]) {
    let (mut letters, mut meanings, mut index) = ([0; 256], [0; 256], 0);
    while index < SHORT_ESCAPES.len() {
        let (byte, letter) = SHORT_ESCAPES[index];
        (letters[byte as usize], meanings[letter as usize]) = (letter, byte);
        index += 1;
    }
    (letters, meanings)
}

/// Copies the first `length` bytes.
#[inline(always)]
fn copy(bytes: &[u8], length: usize, out: &mut Vec<u8>) {
    match bytes.first_chunk::<32>() {
        // For a short run, copying a fixed size and truncating is cheaper than calling `memcpy`.
        Some(chunk) if length <= chunk.len() => {
            let end = out.len() + length;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&bytes[..length]),
    }
}

/// Decodes what follows a `\u`, which may be a surrogate pair.
fn character(bytes: &[u8]) -> Option<(char, &[u8])> {
    let (first, rest) = code_unit(bytes)?;
    if let Some(character) = char::from_u32(first.into()) {
        return Some((character, rest));
    }
    let (second, rest) = code_unit(rest.strip_prefix(br"\u")?)?;
    Some((char::decode_utf16([first, second]).next()?.ok()?, rest))
}

fn code_unit(bytes: &[u8]) -> Option<(u16, &[u8])> {
    let (digits, rest) = bytes.split_first_chunk::<4>()?;
    let add = |unit: u16, digit: &u8| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16);
    Some((digits.iter().try_fold(0, add)?, rest))
}
