//! Collects the strings of redacted values, so that they can also be removed from an error message
//! that quotes them.

use trunkline::wire::Raw;
use trunkline::work;

use crate::json::{parts, unquote};

/// How many texts are collected. One that is too short would be found by chance.
const MAX_TEXTS: usize = 256;
const MIN_LENGTH: usize = 4;
const MAX_DEPTH: usize = 16;
/// The largest array, or JSON in a string, that is searched.
const MAX_SIZE: usize = 64 << 10;

/// The strings and numbers in some values, also those of JSON within a string.
#[derive(Debug, Default)]
pub struct Quotable(Vec<String>);

impl Quotable {
    /// Adds the strings and numbers in `value`.
    pub fn add(&mut self, value: &Raw) {
        self.collect(value.json(), false, 0);
    }

    /// Like [`Quotable::add`], with the names of its members too.
    pub fn add_with_names(&mut self, value: &Raw) {
        self.collect(value.json(), true, 0);
    }

    /// The first 256 that have four bytes or more.
    pub fn texts(&self) -> &[String] {
        &self.0
    }

    /// Whether there may be more than [`Quotable::texts`] has.
    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_TEXTS
    }

    /// `None` once it is full or interrupted.
    fn collect(&mut self, json: &str, with_names: bool, depth: usize) -> Option<()> {
        work::spend(json.len() / 16 + 10).ok().filter(|()| !self.is_full())?;
        match json.as_bytes().first() {
            _ if depth > MAX_DEPTH => {}
            Some(b'{') => {
                let mut parts = parts(json);
                while let Some((name, member)) = parts.next().zip(parts.next()) {
                    self.collect(member, with_names, depth + 1)?;
                    if with_names {
                        self.push(&unquote(name));
                    }
                }
            }
            Some(b'[') if json.len() > MAX_SIZE => {}
            Some(b'[') => parts(json).try_for_each(|it| self.collect(it, with_names, depth + 1))?,
            _ => {
                let text = unquote(json);
                self.push(&text);
                if text.len() <= MAX_SIZE
                    && text.trim_start().starts_with(['{', '['])
                    && let Ok(inner) = Raw::parse(&text)
                {
                    self.collect(inner.json(), false, depth + 1)?;
                }
            }
        }
        Some(())
    }

    fn push(&mut self, text: &str) {
        if text.len() >= MIN_LENGTH && !self.is_full() {
            self.0.push(text.into());
        }
    }
}
