//! A JSON value as a tree for validation. It is read from its text, and takes almost no memory.
//!
//! What is checked here is read again by a handler or another program, so a value that two readers
//! could take differently is refused.
//!
//! All reading is charged to a [`Budget`]. Once that is stopped, arrays and objects seem to end.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};

use super::cursor::Cursor;
use super::keys::{self, Ambiguity};
use super::raw::unquote;
use crate::Limits;
use crate::work::Budget;

/// From this length, a part's end is noted. A shorter one is read again to step over it.
const LONG_BYTES: usize = 1024;
const BYTES_PER_STEP: usize = 16;
/// Up to this many keys are compared with each other. More are first grouped by a hash.
const FEW_KEYS: usize = 8;

pub(crate) struct Tree<'a> {
    json: &'a str,
    /// Where each long part starts and ends, in order.
    long_parts: Vec<(u32, u32)>,
    budget: &'a Budget,
}

/// One value or key in a [`Tree`].
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    tree: &'a Tree<'a>,
    json: &'a str,
}

/// An item of an array, or a member of an object.
#[derive(Clone, Copy)]
pub(crate) struct Child<'a> {
    pub(crate) index: usize,
    /// Empty for an item.
    pub(crate) key: Node<'a>,
    pub(crate) value: Node<'a>,
}

impl<'a> Tree<'a> {
    /// Reads valid JSON, or says why it is ambiguous.
    pub(crate) fn of(json: &'a str, budget: &'a Budget) -> Result<Self, String> {
        let json = json.trim_ascii();
        if u32::try_from(json.len()).is_err() || !budget.spend(json.len() / BYTES_PER_STEP / 2) {
            return Err("the value is too large".into());
        }
        let may_have_surrogates =
            memchr::memchr(b'\\', json.as_bytes()).is_some() && json.contains(r"\u");
        let tree = Self { json, long_parts: Vec::new(), budget };
        let mut reader = Reader { tree, at: 0, keys: Vec::new(), may_have_surrogates };
        reader.value(0)?;
        reader.tree.long_parts.sort_unstable();
        Ok(reader.tree)
    }

    pub(crate) fn root(&self) -> Node<'_> {
        Node { tree: self, json: self.json }
    }

    /// The start of the next token. The text is valid, so commas and colons are like white space.
    fn next_token(&self, from: usize) -> Option<(usize, u8)> {
        let rest = self.json.as_bytes().get(from..)?;
        let skipped = rest.iter().position(|byte| !matches!(byte, 0..=b' ' | b',' | b':'))?;
        Some((from + skipped, rest[skipped]))
    }

    fn scan(&self, start: usize) -> Option<&'a str> {
        Cursor::new(self.json.get(start..)?).value()
    }

    /// Steps over the next key or value in an array or an object.
    fn next_part(&'a self, at: &mut usize) -> Option<Node<'a>> {
        let (start, first) = self.next_token(*at)?;
        if !self.budget.spend(1 + (start - *at) / BYTES_PER_STEP) || matches!(first, b'}' | b']') {
            return None;
        }
        let json = match self.long_parts.binary_search_by_key(&start, |it| it.0 as usize) {
            Ok(index) => self.json.get(start..self.long_parts[index].1 as usize)?,
            Err(_) => Node { tree: self, json: self.scan(start)? }.json(),
        };
        *at = start + json.len();
        Some(Node { tree: self, json })
    }
}

impl<'a> Node<'a> {
    pub(crate) fn first_byte(self) -> Option<u8> {
        self.json.as_bytes().first().copied()
    }

    /// Its JSON text.
    pub(crate) fn json(self) -> &'a str {
        self.tree.budget.spend(self.json.len() / BYTES_PER_STEP);
        self.json
    }

    /// The text of a string.
    pub(crate) fn text(self) -> Option<Cow<'a, str>> {
        self.json.starts_with('"').then(|| unquote(self.json()))?
    }

    /// No two members of an object have the same key.
    pub(crate) fn children(self) -> impl Iterator<Item = Child<'a>> {
        let (tree, first) = (self.tree, self.first_byte());
        let mut at = self.id() + 1;
        (0..).map_while(move |index| {
            let key = match first? {
                b'{' => tree.next_part(&mut at)?,
                b'[' => Self { tree, json: "" },
                _ => return None,
            };
            Some(Child { index, key, value: tree.next_part(&mut at)? })
        })
    }

    pub(crate) fn member(self, name: &str) -> Option<Self> {
        let is_named = |it: &Child<'_>| it.key.text().is_some_and(|key| key == name);
        Some(self.children().find(is_named)?.value)
    }

    /// Where it starts, which is unique within its tree.
    pub(crate) fn id(self) -> usize {
        self.json.as_ptr().addr().wrapping_sub(self.tree.json.as_ptr().addr())
    }
}

impl<'a> Child<'a> {
    /// The text of its key.
    pub(crate) fn name(self) -> Cow<'a, str> {
        self.key.text().unwrap_or_default()
    }
}

struct Reader<'a> {
    tree: Tree<'a>,
    at: usize,
    /// The keys of the objects that are open: room for a hash, and where each starts.
    keys: Vec<(u32, u32)>,
    may_have_surrogates: bool,
}

impl Reader<'_> {
    /// Steps over a value or a key, and gives its start.
    fn value(&mut self, depth: usize) -> Result<usize, String> {
        let next = self.tree.next_token(self.at).filter(|_| self.tree.budget.spend(1));
        let (start, first) = next.ok_or("the value is too large")?;
        if matches!(first, b'{' | b'[') {
            self.at = start + 1;
            self.children(first == b'{', depth)?;
        } else {
            self.at = start + self.scalar_length(start, first)?;
        }
        if self.at - start >= LONG_BYTES {
            self.tree.long_parts.push((start as u32, self.at as u32));
        }
        Ok(start)
    }

    fn children(&mut self, is_object: bool, depth: usize) -> Result<(), String> {
        if depth == Limits::MAX_NESTING {
            return Err("the value is nested too deeply".into());
        }
        let outer_keys = self.keys.len();
        while let Some((start, first)) = self.tree.next_token(self.at) {
            self.at = start;
            if matches!(first, b'}' | b']') {
                break;
            }
            if is_object {
                let start = self.value(depth + 1)?;
                self.keys.push((0, start as u32));
            }
            self.value(depth + 1)?;
        }
        self.at += 1;
        refuse_ambiguous_keys(&self.tree, &mut self.keys[outer_keys..])?;
        self.keys.truncate(outer_keys);
        Ok(())
    }

    fn scalar_length(&self, start: usize, first: u8) -> Result<usize, &'static str> {
        let json = self.tree.scan(start).ok_or("the value isn't JSON")?;
        match first {
            b'"' if self.may_have_surrogates && has_lone_surrogate(json) => {
                Err("a string has half of a surrogate pair, which is no character")
            }
            b'-' | b'0'..=b'9' if is_out_of_range(json) => Err("a number is out of range"),
            _ => Ok(json.len()),
        }
    }
}

fn refuse_ambiguous_keys(tree: &Tree<'_>, keys: &mut [(u32, u32)]) -> Result<(), String> {
    let text = |start: u32| tree.scan(start as usize).and_then(unquote).unwrap_or_default();
    if keys.len() > FEW_KEYS {
        if !tree.budget.spend(8 * keys.len()) {
            return Err("the value is too large".into());
        }
        let hasher = RandomState::new();
        keys.iter_mut().for_each(|(hash, start)| *hash = hasher.hash_one(text(*start)) as u32);
        keys.sort_unstable();
    }
    // If more than a few share a hash, there is a repeat among the first.
    let checked = keys.chunk_by(|a, b| a.0 == b.0).try_for_each(|alike| {
        let mut texts: [Cow<'_, str>; FEW_KEYS] = Default::default();
        texts.iter_mut().zip(alike).for_each(|(free, (_, start))| *free = text(*start));
        keys::check_exact(texts.iter().take(alike.len()).map(|it| &**it))
    });
    checked.map_err(|why| match why {
        Ambiguity::Key(key) => format!("the key {key:?} is repeated; send each key once"),
        _ => format!("a key that starts with {:?} is reserved", keys::WRAPPER),
    })
}

fn has_lone_surrogate(string: &str) -> bool {
    (string.contains(r"\ud") || string.contains(r"\uD"))
        && serde_json::from_str::<String>(string).is_err()
}

fn is_out_of_range(number: &str) -> bool {
    let may_be = number.len() > f64::MAX_10_EXP as usize || number.contains(['e', 'E']);
    may_be && !number.parse().is_ok_and(f64::is_finite)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_parts_take_no_memory() {
        let json = format!(r#"{{"a":[{}0],"b":1}}"#, r#"{"a":[""]},"#.repeat(1000));
        let budget = Budget::new(usize::MAX);
        let tree = Tree::of(&json, &budget).unwrap();
        assert_eq!(tree.long_parts.len(), 2);
        assert_eq!(tree.root().member("a").unwrap().children().count(), 1001);
        assert_eq!(tree.root().member("b").unwrap().json(), "1");
    }
}
