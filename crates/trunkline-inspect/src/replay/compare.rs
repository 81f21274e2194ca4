//! Where two JSON values differ.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use trunkline::wire::Raw;
use trunkline_redact::REDACTED;

use super::matching::{Shape, text_fits};
use super::path::{Path, Step};

/// Starts each `_meta` key that a hop writes for itself.
pub(super) const RESERVED: &str = "io.modelcontextprotocol/";

/// A UUID, or a date with a time of day as in RFC 3339.
static FLEETING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let uuid = "[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}";
    let time =
        r"[0-9]{4}(-[0-9]{2}){2}[T ][0-9]{2}(:[0-9]{2}){2}(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})?";
    Regex::new(&format!("{uuid}|{time}")).ok()
});

/// One place where a server's answer isn't the recorded one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Difference {
    /// Where.
    pub path: Path,
    /// What the recording has there, if anything.
    pub recorded: Option<Raw>,
    /// What is there now, if anything.
    pub now: Option<Raw>,
}

/// What differs, apart from UUIDs, times, what was redacted and what lies under `ignored`.
/// `root` is where the two values stand.
pub(super) fn differences(
    root: Path,
    recorded: &Raw,
    now: &Raw,
    ignored: &[Path],
) -> Vec<Difference> {
    let mut walk = Walk { ignored, path: root, found: Vec::new() };
    walk.visit(Some(recorded), Some(now));
    walk.found
}

struct Walk<'a> {
    ignored: &'a [Path],
    path: Path,
    found: Vec<Difference>,
}

impl Walk<'_> {
    fn visit(&mut self, recorded: Option<&Raw>, now: Option<&Raw>) {
        if recorded == now || self.ignored.iter().any(|it| it.covers(&self.path)) {
            return;
        }
        let shape = |value: Option<&Raw>| value.map(|it| Shape::of(it, self.path.0.len()));
        match (shape(recorded), shape(now)) {
            (Some(Shape::Object(recorded)), Some(Shape::Object(now))) => {
                for key in recorded.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
                    self.descend(Step::Key(key.clone()), recorded.get(key), now.get(key));
                }
            }
            (Some(Shape::Array(recorded)), Some(Shape::Array(now))) => {
                for index in 0..recorded.len().max(now.len()) {
                    self.descend(Step::Index(index), recorded.get(index), now.get(index));
                }
            }
            (Some(Shape::Text(recorded)), Some(_)) if recorded == REDACTED => {}
            (Some(Shape::Text(old)), Some(Shape::Text(new))) => {
                match embedded(&old).zip(embedded(&new)) {
                    Some((old, new)) => self.visit(Some(&old), Some(&new)),
                    None if text_fits(&steady(&old), &steady(&new)) => {}
                    None => self.note(recorded, now),
                }
            }
            (Some(Shape::Other(recorded)), Some(Shape::Other(now))) if recorded == now => {}
            _ => self.note(recorded, now),
        }
    }

    fn descend(&mut self, step: Step, recorded: Option<&Raw>, now: Option<&Raw>) {
        self.path.0.push(step);
        self.visit(recorded, now);
        self.path.0.pop();
    }

    fn note(&mut self, recorded: Option<&Raw>, now: Option<&Raw>) {
        let (recorded, now) = (recorded.cloned(), now.cloned());
        self.found.push(Difference { path: self.path.clone(), recorded, now });
    }
}

/// Tools put their structured result in a text too.
fn embedded(text: &str) -> Option<Raw> {
    Raw::parse(text).ok().filter(|it| it.json().starts_with(['{', '[']))
}

fn steady(text: &str) -> Cow<'_, str> {
    FLEETING.as_ref().map_or(text.into(), |it| it.replace_all(text, "\0"))
}
