//! Redacting known secret values from text.

use std::borrow::Cow;
use std::cmp::Reverse;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::wire::Raw;

/// A shorter value is too likely to appear in a text by chance.
const MIN_LENGTH: usize = 6;
/// The most spellings of transient secrets that are remembered.
const MAX_TRANSIENT: usize = 128;
const URL_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const FORM_ESCAPED: &AsciiSet = &URL_ESCAPED.remove(b'*').add(b'~');

/// Values to redact wherever they appear, since peers quote the credentials that they refuse.
///
/// Each is also found with JSON's or a URL's escapes, and at the end of a line that was cut with `…`.
///
/// ```
/// let mut secrets = trunkline::KnownSecrets::default();
/// secrets.add("Bearer open/sesame", "[hidden]");
/// assert_eq!(secrets.hide("bad key open%2Fsesame"), "bad key [hidden]");
/// ```
#[derive(Clone, Default)]
pub struct KnownSecrets(Vec<Spelling>);

#[derive(Clone)]
struct Spelling {
    text: String,
    mark: String,
    is_transient: bool,
}

impl KnownSecrets {
    /// Replaces each line of `secret` with `mark`, and also what follows a scheme such as `Bearer`.
    /// Pieces shorter than six bytes are ignored.
    pub fn add(&mut self, secret: &str, mark: &str) {
        pieces(secret).for_each(|piece| self.insert(piece, mark, false));
    }

    /// Like [`add`](Self::add), for a secret that is often renewed. Only the latest ones are kept.
    pub fn add_transient(&mut self, secret: &str, mark: &str) {
        pieces(secret).for_each(|piece| self.insert(piece, mark, true));
        let mut excess =
            self.0.iter().filter(|it| it.is_transient).count().saturating_sub(MAX_TRANSIENT);
        self.0.retain(|it| {
            let is_dropped = it.is_transient && excess > 0;
            excess -= usize::from(is_dropped);
            !is_dropped
        });
    }

    /// Replaces the whole of `secret` with `mark`, however short it is.
    pub fn add_whole(&mut self, secret: &str, mark: &str) {
        self.insert(secret, mark, false);
    }

    /// The text with the secrets replaced. Secrets that overlap get one mark.
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let cuts: Vec<_> = text.match_indices('…').map(|(at, _)| at).collect();
        let ends_line = |at: &&usize| matches!(text[**at..].chars().nth(1), None | Some('\n'));
        let mut found = Vec::new();
        for Spelling { text: secret, mark, .. } in &self.0 {
            found.extend(text.match_indices(secret).map(|(at, _)| (at, at + secret.len(), mark)));
            for &cut in cuts.iter().filter(ends_line) {
                found.extend(cut_start(&text[..cut], secret).map(|at| (at, cut, mark)));
            }
        }
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|&(start, end, _)| (start, Reverse(end)));
        let (mut shown, mut done) = (String::new(), 0);
        for (start, end, mark) in found {
            if start >= done {
                shown.extend([&text[done..start], mark]);
            }
            done = done.max(end);
        }
        (shown + &text[done..]).into()
    }

    fn insert(&mut self, secret: &str, mark: &str, is_transient: bool) {
        let quoted = Raw::from(secret);
        let spellings = [
            secret.to_owned(),
            quoted.json()[1..quoted.json().len() - 1].to_owned(),
            utf8_percent_encode(secret, URL_ESCAPED).to_string(),
            utf8_percent_encode(secret, FORM_ESCAPED).to_string().replace("%20", "+"),
        ];
        for text in spellings.into_iter().filter(|_| !secret.is_empty() && secret != mark) {
            match self.0.iter_mut().find(|it| it.text == text) {
                Some(known) => known.is_transient &= is_transient,
                None => self.0.push(Spelling { text, mark: mark.into(), is_transient }),
            }
        }
    }
}

debug_struct!(KnownSecrets);

/// Output is read a line at a time, and `Bearer TOKEN` is as often quoted without its scheme.
fn pieces(secret: &str) -> impl Iterator<Item = &str> {
    let credential = secret.split_once(' ').map(|(_, credential)| credential);
    secret.lines().chain(credential).map(str::trim).filter(|it| it.len() >= MIN_LENGTH)
}

/// Where a truncated `secret` begins, if `kept` ends with one.
fn cut_start(kept: &str, secret: &str) -> Option<usize> {
    let mut starts =
        kept.len().saturating_sub(secret.len())..=kept.len().checked_sub(MIN_LENGTH)?;
    starts.find(|at| kept.get(*at..).is_some_and(|rest| secret.starts_with(rest)))
}
