//! A path into a JSON value, as differences show it and `--ignore` takes it.

use std::fmt;
use std::str::FromStr;

use trunkline::wire::Raw;

/// Such as `result.content[0].text` or `result._meta["example.com/took"]`. In one that is parsed,
/// `*` and `[*]` stand for any one key or index.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct JsonPath(pub(super) Vec<Segment>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Segment {
    Key(String),
    Index(usize),
    Any,
}

impl JsonPath {
    /// Whether `other` is this path, or is below it.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len()
            && self.0.iter().zip(&other.0).all(|(ours, its)| *ours == Segment::Any || ours == its)
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |key: &str| {
            !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-$".contains(c))
        };
        for (index, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Key(key) if !is_plain(key) => write!(f, "[{}]", Raw::from(key.as_str()))?,
                Segment::Key(key) if index == 0 => f.write_str(key)?,
                Segment::Key(key) => write!(f, ".{key}")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Any => f.write_str("[*]")?,
            }
        }
        Ok(())
    }
}

impl FromStr for JsonPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dotted = format!(".{text}");
        let (mut rest, mut segments) = (dotted.as_str(), Vec::new());
        while !rest.is_empty() {
            let segment;
            (segment, rest) = first_segment(rest)
                .ok_or("write a path as replay shows it, such as result.content[*].text")?;
            segments.push(segment);
        }
        match segments.first() {
            Some(Segment::Key(root)) if !["result", "error", "asks"].contains(&root.as_str()) => {
                Err("a path starts with result, error or asks")
            }
            _ => Ok(Self(segments)),
        }
    }
}

fn first_segment(text: &str) -> Option<(Segment, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        return match rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())) {
            ("", _) => None,
            ("*", rest) => Some((Segment::Any, rest)),
            (key, rest) => Some((Segment::Key(key.into()), rest)),
        };
    }
    let inside = text.strip_prefix('[')?;
    if inside.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(inside).into_iter();
        let key = strings.next()?.ok()?;
        return Some((Segment::Key(key), inside[strings.byte_offset()..].strip_prefix(']')?));
    }
    match inside.split_once(']')? {
        ("*", rest) => Some((Segment::Any, rest)),
        (index, rest) => Some((Segment::Index(index.parse().ok()?), rest)),
    }
}
