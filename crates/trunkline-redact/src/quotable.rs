//! Collects the strings of redacted values, so that they can also be removed from an error message
//! that quotes them.

use trunkline::wire::Raw;
use trunkline::work;

use crate::members;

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
        self.collect(value, false, 0);
    }

    /// Like [`Quotable::add`], with the names of its members too.
    pub fn add_with_names(&mut self, value: &Raw) {
        self.collect(value, true, 0);
    }

    /// The first 256 that have four bytes or more.
    pub fn texts(&self) -> &[String] {
        &self.0
    }

    fn collect(&mut self, value: &Raw, with_names: bool, depth: usize) {
        let source = value.json();
        if depth > MAX_DEPTH
            || self.0.len() >= MAX_TEXTS
            || work::spend(source.len() / 16 + 10).is_err()
        {
            return;
        }
        if value.is_object() {
            for (name, member) in members(value).unwrap_or_default().iter() {
                self.collect(member, with_names, depth + 1);
                self.push(if with_names { name } else { "" });
            }
        } else if source.starts_with('[') {
            let items = (source.len() <= MAX_SIZE).then(|| value.items()).flatten();
            items.iter().flatten().for_each(|item| self.collect(item, with_names, depth + 1));
        } else {
            let text = value.text().unwrap_or(source.into());
            self.push(&text);
            if text.len() <= MAX_SIZE
                && text.trim_start().starts_with(['{', '['])
                && let Ok(inner) = Raw::parse(&text)
            {
                self.collect(&inner, false, depth + 1);
            }
        }
    }

    fn push(&mut self, text: &str) {
        if text.len() >= MIN_LENGTH && self.0.len() < MAX_TEXTS {
            self.0.push(text.into());
        }
    }
}
