//! A place in a JSON value, as it is shown and as a user names it.

use std::fmt;
use std::str::FromStr;

use trunkline::wire::Raw;

/// Such as `result.content[0].text` or `result._meta["example.com/took"]`. In one that is parsed,
/// `*` and `[*]` stand for any one key or index.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Path(pub(super) Vec<Step>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Step {
    Key(String),
    Index(usize),
    Any,
}

impl Path {
    /// Whether `place` is this one, or lies below it.
    pub(super) fn covers(&self, place: &Self) -> bool {
        self.0.len() <= place.0.len()
            && self.0.iter().zip(&place.0).all(|(ours, its)| *ours == Step::Any || ours == its)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |key: &str| {
            !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-$".contains(c))
        };
        for (index, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if !is_plain(key) => write!(f, "[{}]", Raw::from(key.as_str()))?,
                Step::Key(key) if index == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Any => f.write_str("[*]")?,
            }
        }
        Ok(())
    }
}

impl FromStr for Path {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dotted = format!(".{text}");
        let (mut rest, mut steps) = (dotted.as_str(), Vec::new());
        while !rest.is_empty() {
            let step;
            (step, rest) = first_step(rest)
                .ok_or("write a path as replay shows it, such as result.content[*].text")?;
            steps.push(step);
        }
        match steps.first() {
            Some(Step::Key(root)) if !["result", "error", "asks"].contains(&root.as_str()) => {
                Err("a path starts with result, error or asks")
            }
            _ => Ok(Self(steps)),
        }
    }
}

fn first_step(text: &str) -> Option<(Step, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        return match rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())) {
            ("", _) => None,
            ("*", rest) => Some((Step::Any, rest)),
            (key, rest) => Some((Step::Key(key.into()), rest)),
        };
    }
    let inside = text.strip_prefix('[')?;
    if inside.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(inside).into_iter();
        let key = strings.next()?.ok()?;
        return Some((Step::Key(key), inside[strings.byte_offset()..].strip_prefix(']')?));
    }
    match inside.split_once(']')? {
        ("*", rest) => Some((Step::Any, rest)),
        (index, rest) => Some((Step::Index(index.parse().ok()?), rest)),
    }
}
