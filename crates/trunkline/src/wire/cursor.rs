//! A JSON scanner that validates text and skips over values without building anything.
//!
//! Every message is read this way, since serde's raw values cost several times as much. It accepts
//! exactly what `serde_json` accepts as a raw value, and leaves error messages to `serde_json`.

use std::borrow::Cow;

use super::raw::unquote;
use super::special_bytes::plain_length;
use super::strings::{length_to_end, unescape};

/// A position in JSON text. Each method returns `None` if the text there is invalid.
pub(super) struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// The next byte that isn't white space.
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Steps through an object. `each` is given every key, and must step over its value.
    pub(super) fn members(
        &mut self,
        mut each: impl FnMut(Cow<'a, str>, &mut Self) -> Option<()>,
    ) -> Option<()> {
        self.token(b'{')?;
        if self.token(b'}').is_some() {
            return Some(());
        }
        loop {
            each(self.key()?, self)?;
            if self.token(b',').is_none() {
                return self.token(b'}');
            }
        }
    }

    /// Steps through an array. `each` is given the text of every item.
    pub(super) fn items(&mut self, mut each: impl FnMut(&'a str) -> Option<()>) -> Option<()> {
        self.token(b'[')?;
        if self.token(b']').is_some() {
            return Some(());
        }
        loop {
            each(self.value()?)?;
            if self.token(b',').is_none() {
                return self.token(b']');
            }
        }
    }

    /// Steps over one value, and returns its text.
    #[inline]
    pub(super) fn value(&mut self) -> Option<&'a str> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => self.string().map(|_| ())?,
            b'{' | b'[' => self.at += Cursor::new(self.text.get(start..)?).nested_length()?,
            _ => self.at += Cursor::new(self.text.get(start..)?).scalar_length()?,
        }
        self.text.get(start..self.at)
    }

    /// Steps over a string, and returns it unescaped.
    pub(super) fn text(&mut self) -> Option<String> {
        self.token(b'"')?;
        let (text, length) = unescape(self.rest())?;
        self.at += length;
        Some(text)
    }

    /// Iterative, so any depth is safe. Taking the cursor by value keeps it in registers.
    fn nested_length(mut self) -> Option<usize> {
        let mut open = Brackets::NONE;
        loop {
            let has_opened = match self.peek()? {
                opener @ (b'{' | b'[') => {
                    self.at += 1;
                    open.push(opener == b'{');
                    self.peek()? != open.closer()
                }
                b'"' => self.string().map(|_| false)?,
                _ => self.scalar().map(|()| false)?,
            };
            if !has_opened {
                while self.token(open.closer()).is_some() {
                    if open.close() {
                        return Some(self.at);
                    }
                }
                self.token(b',')?;
            }
            if open.closer() == b'}' {
                self.string()?;
                self.token(b':')?;
            }
        }
    }

    fn scalar_length(mut self) -> Option<usize> {
        self.scalar().map(|()| self.at)
    }

    /// A number, a boolean or `null`.
    #[inline(always)]
    fn scalar(&mut self) -> Option<()> {
        match self.byte()? {
            b't' => self.word(b"true"),
            b'f' => self.word(b"false"),
            b'n' => self.word(b"null"),
            _ => self.number(),
        }
    }

    #[inline(always)]
    fn key(&mut self) -> Option<Cow<'a, str>> {
        self.peek()?;
        let start = self.at;
        let has_escapes = self.string()?;
        let key = match has_escapes {
            false => self.text.get(start + 1..self.at - 1)?.into(),
            true => unquote(self.text.get(start..self.at)?)?,
        };
        self.token(b':').map(|()| key)
    }

    /// Steps over a string, and says whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<bool> {
        self.token(b'"')?;
        self.at += plain_length(self.rest());
        if self.skip(b"\"") {
            return Some(false);
        }
        self.at += length_to_end(self.rest())?;
        Some(true)
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.skip(b"-");
        if !self.skip(b"0") {
            self.digits()?;
        }
        if self.skip(b".") {
            self.digits()?;
        }
        if self.skip(b"eE") {
            self.skip(b"+-");
            self.digits()?;
        }
        Some(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| self.at += count)
    }

    fn word(&mut self, word: &[u8]) -> Option<()> {
        self.rest().starts_with(word).then(|| self.at += word.len())
    }

    #[inline(always)]
    fn token(&mut self, token: u8) -> Option<()> {
        (self.byte()? == token || self.peek()? == token).then(|| self.at += 1)
    }

    /// Steps over the next byte if it is one of these.
    fn skip(&mut self, any_of: &[u8]) -> bool {
        let found = any_of.iter().any(|byte| self.byte() == Some(*byte));
        self.at += usize::from(found);
        found
    }

    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }
}

/// A stack of open brackets, one bit each, so that a value of usual depth needs no allocation.
struct Brackets {
    /// A bit is set for an object. The highest set bit only marks the bottom of the stack.
    inner: u64,
    outer: Vec<u64>,
}

impl Brackets {
    const NONE: Self = Self { inner: 1, outer: Vec::new() };

    fn push(&mut self, is_object: bool) {
        if self.inner.leading_zeros() == 0 {
            self.outer.push(std::mem::replace(&mut self.inner, 1));
        }
        self.inner = self.inner << 1 | u64::from(is_object);
    }

    /// Closes the innermost, and says whether none is left.
    fn close(&mut self) -> bool {
        self.inner >>= 1;
        self.inner == 1 && self.outer.pop().map(|outer| self.inner = outer).is_none()
    }

    fn closer(&self) -> u8 {
        if self.inner & 1 == 1 { b'}' } else { b']' }
    }
}
