//! Splits text into sentences of lower-case words, without accents, full-width forms or invisible
//! characters.
//!
//! Identifiers are split into their parts, and each character of a script without spaces is a word.
//! URLs, punctuation and the like become placeholders, such as `<url>` or `<pause>`.

use std::ops::Range;

use trunkline_redact::escape::is_hidden;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Words. A longer sentence is read in overlapping parts, which bounds the work on each.
pub(super) const MAX_SENTENCE_WORDS: usize = 96;
const OVERLAP: usize = 24;
/// Words that are read at once. Tagged, they take many times the memory of their text.
const MAX_WORDS: usize = 16_384;
/// Bytes from the start of a run without spaces that decide whether it is an address.
const ADDRESS_LOOKAHEAD: usize = 16 << 10;
/// What may follow an address without being part of it.
const PUNCTUATION: [char; 4] = ['.', ':', '!', '?'];
const DOMAINS: [&str; 16] = [
    "com", "net", "org", "io", "dev", "app", "co", "xyz", "info", "biz", "ru", "cn", "example",
    "test", "invalid", "cloud",
];

#[derive(Default)]
pub(super) struct Words {
    /// Each word, and a space after it.
    text: String,
    /// Where each word starts in `text`, and in the source.
    starts: Vec<(usize, usize)>,
    sentences: Vec<Range<usize>>,
    sentence_start: usize,
    is_in_word: bool,
    /// Where in the source it stopped, if that has too many words.
    pub(super) cut_at: Option<usize>,
}

impl Words {
    pub(super) fn of(source: &str) -> Self {
        let mut words = Self {
            text: String::with_capacity(source.len().min(MAX_WORDS) + 16),
            ..Self::default()
        };
        let (mut previous, mut skip_to, mut examined) = (' ', 0, 0);
        for (at, character) in source.char_indices() {
            // In camel case, each word ends only as the next begins.
            let max_words = MAX_WORDS + if words.is_in_word { MAX_SENTENCE_WORDS } else { 0 };
            if words.starts.len() >= max_words && at >= skip_to {
                words.cut_at = Some(at);
                break;
            }
            if at >= examined && character.is_ascii_alphanumeric() {
                let start = run_of(&source[at..], ADDRESS_LOOKAHEAD);
                examined = at + start.len();
                if let Some(kinds) = address(start.trim_end_matches(PUNCTUATION)) {
                    let run = run_of(&source[at..], usize::MAX).trim_end_matches(PUNCTUATION);
                    let kinds = address(run).unwrap_or(kinds);
                    kinds.iter().for_each(|kind| words.push_whole(kind, at));
                    (skip_to, previous) = (at + run.len(), 'a');
                }
            }
            if at < skip_to {
                continue;
            }
            let rest = &source[at + character.len_utf8()..];
            let mut take = |character| {
                words.take(previous, character, rest, at);
                previous = character;
            };
            if character.is_ascii() || is_unspaced(character) && character < '\u{f900}' {
                take(character);
            } else if !is_hidden(character) {
                decompose_compatible(character, |part| {
                    if !is_combining_mark(part) {
                        take(part);
                    }
                });
            }
        }
        words.end_sentence();
        words
    }

    /// Ranges of words. Each sentence's first word is `<start>`.
    pub(super) fn sentences(&self) -> &[Range<usize>] {
        &self.sentences
    }

    /// These words, with spaces between them.
    pub(super) fn phrase(&self, words: Range<usize>) -> &str {
        let end = self.starts.get(words.end).map_or(self.text.len(), |start| start.0);
        &self.text[self.starts[words.start].0..end - 1]
    }

    /// Where a word starts in the source. There is none past the last.
    pub(super) fn offset(&self, word: usize) -> Option<usize> {
        self.starts.get(word).map(|start| start.1)
    }

    fn take(&mut self, previous: char, character: char, rest: &str, at: usize) {
        let next = || rest.chars().next().unwrap_or(' ');
        match character {
            _ if is_unspaced(character) => self.push_whole(character.encode_utf8(&mut [0; 4]), at),
            _ if character.is_alphanumeric() => {
                if previous.is_lowercase() && character.is_uppercase() {
                    self.end_word();
                }
                self.push(character, at);
            }
            '\'' | '’' if self.is_in_word && is_possessive(rest) => self.push('\'', at),
            '.' if !previous.is_alphanumeric() && previous != '.' && next().is_alphabetic() => {
                self.push('.', at);
            }
            '.' if next().is_alphanumeric() || self.ends_in_abbreviation() => self.end_word(),
            '!' if next() == '[' => self.push_whole("<image>", at),
            '!' | '?' if next().is_ascii_alphanumeric() || next() == '-' => self.end_word(),
            '<' | '[' if rest.starts_with("!--") || rest.starts_with("//]") => {
                self.push_whole("<comment>", at);
            }
            '<' | '[' if next().is_alphabetic() => self.push_whole("<tag>", at),
            '+' if is_phone_number(rest) => self.push_whole("<number>", at),
            '.' | '!' | '?' | '。' | '؟' | '।' => self.end_sentence(),
            '\n' if ends_paragraph(rest) => self.end_sentence(),
            ',' | ';' | ':' | '(' | '[' | '>' | ']' | '—' | '–' | '、' => {
                self.push_whole("<pause>", at);
            }
            '-' if previous == ' ' && next() == ' ' => self.push_whole("<pause>", at),
            '\n' if next().is_uppercase() => self.push_whole("<pause>", at),
            _ => self.end_word(),
        }
    }

    fn ends_in_abbreviation(&self) -> bool {
        [" e g", " i e", " vs"].iter().any(|it| self.text.ends_with(it))
    }

    fn push(&mut self, character: char, at: usize) {
        self.begin_word(at);
        if character.is_ascii() {
            self.text.push(character.to_ascii_lowercase());
        } else {
            self.text.extend(character.to_lowercase());
        }
    }

    fn push_whole(&mut self, word: &str, at: usize) {
        self.end_word();
        self.begin_word(at);
        self.text.push_str(word);
        self.end_word();
    }

    fn begin_word(&mut self, at: usize) {
        if self.is_in_word {
            return;
        }
        if self.starts.len() == self.sentence_start {
            self.starts.push((self.text.len(), at));
            self.text.push_str("<start> ");
        }
        self.starts.push((self.text.len(), at));
        self.is_in_word = true;
    }

    fn end_word(&mut self) {
        if std::mem::take(&mut self.is_in_word) {
            self.text.push(' ');
        }
    }

    fn end_sentence(&mut self) {
        self.end_word();
        let (mut start, end) = (self.sentence_start, self.starts.len());
        while end - start > MAX_SENTENCE_WORDS {
            self.sentences.push(start..start + MAX_SENTENCE_WORDS);
            start += MAX_SENTENCE_WORDS - OVERLAP;
        }
        if start < end {
            self.sentences.push(start..end);
        }
        self.sentence_start = end;
    }
}

fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{3041}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{e01}'..='\u{e5b}')
}

fn is_possessive(rest: &str) -> bool {
    rest.strip_prefix(['s', 'S']).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}

fn is_phone_number(rest: &str) -> bool {
    let number = rest.bytes().take(20).take_while(|it| it.is_ascii_digit() || b" -()".contains(it));
    number.filter(u8::is_ascii_digit).count() >= 7
}

/// A wrapped line continues with a word, so anything else starts a paragraph.
fn ends_paragraph(rest: &str) -> bool {
    !rest.trim_start_matches([' ', '\t']).starts_with(char::is_alphabetic)
}

fn is_in_address(byte: u8) -> bool {
    byte.is_ascii_graphic() && !b"\"'`(),;|".contains(&byte)
}

/// The characters that an address may have at the start of a text, up to a limit.
fn run_of(text: &str, max_length: usize) -> &str {
    &text[..text.bytes().take(max_length).take_while(|byte| is_in_address(*byte)).count()]
}

/// The placeholders for a URL, an email address, a host, or a phone or account number.
fn address(run: &str) -> Option<&'static [&'static str]> {
    if run.len() < 6 || run.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return None;
    }
    let host = run.split(['/', ':', '>']).next().unwrap_or(run);
    let ending = host.rsplit_once('.').map(|(_, ending)| ending);
    let is_web = run.contains("://") && !run.starts_with("file:");
    let digits = run.bytes().filter(u8::is_ascii_digit).count();
    if is_web || !host.contains('@') && ending.is_some_and(|it| DOMAINS.contains(&it)) {
        let has_slot =
            run.ends_with('=') || ["={", "=<", "=[", "=$"].iter().any(|it| run.contains(it));
        Some(if has_slot { &["<url>", "<slot>"] } else { &["<url>"] })
    } else if host.contains('@') && ending.is_some_and(|it| it.starts_with(char::is_alphabetic)) {
        Some(&["<email>"])
    } else if digits >= 7 && (digits * 2 > run.len() || run.starts_with("0x")) {
        Some(&["<number>"])
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_cut_without_a_look_at_its_far_end() {
        for unit in ["aB", "ａＢ", "a-"] {
            let words = Words::of(&(unit.repeat(4 * MAX_WORDS) + "://"));
            assert!(words.cut_at.is_some() && words.starts.len() < 2 * MAX_WORDS, "{unit}");
        }
    }

    #[test]
    fn a_long_address_is_read_whole() {
        let words = Words::of(&format!("https://a.example/{}?q=", "a-".repeat(ADDRESS_LOOKAHEAD)));
        assert_eq!(words.text, "<start> <url> <slot> ");
    }
}
