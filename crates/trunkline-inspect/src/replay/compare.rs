//! Compares a recorded JSON value with a new one, ignoring what changes from run to run.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use trunkline::wire::Raw;
use trunkline_redact::REDACTED;

use super::json_path::{JsonPath, Segment};
use super::matching::{JsonNode, text_fits};

/// The prefix of the `_meta` keys that each hop rewrites.
pub(super) const RESERVED: &str = "io.modelcontextprotocol/";

/// A UUID, or a date with a time of day as in RFC 3339.
static VOLATILE: LazyLock<Option<Regex>> = LazyLock::new(|| {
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
    pub path: JsonPath,
    /// What the recording has there, if anything.
    pub recorded: Option<Raw>,
    /// What is there now, if anything.
    pub now: Option<Raw>,
}

/// The differences, apart from UUIDs, times, redacted values and the `ignored` paths. `root` is the
/// path of the two values.
pub(super) fn differences(
    root: JsonPath,
    recorded: &Raw,
    now: &Raw,
    ignored: &[JsonPath],
) -> Vec<Difference> {
    let mut comparison = Comparison { ignored, path: root, found: Vec::new() };
    comparison.visit(Some(recorded), Some(now));
    comparison.found
}

struct Comparison<'a> {
    ignored: &'a [JsonPath],
    path: JsonPath,
    found: Vec<Difference>,
}

impl Comparison<'_> {
    fn visit(&mut self, recorded: Option<&Raw>, now: Option<&Raw>) {
        if recorded == now || self.ignored.iter().any(|it| it.covers(&self.path)) {
            return;
        }
        let node = |value: Option<&Raw>| value.map(|it| JsonNode::of(it, self.path.0.len()));
        match (node(recorded), node(now)) {
            (Some(JsonNode::Object(recorded)), Some(JsonNode::Object(now))) => {
                for key in recorded.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
                    self.descend(Segment::Key(key.clone()), recorded.get(key), now.get(key));
                }
            }
            (Some(JsonNode::Array(recorded)), Some(JsonNode::Array(now))) => {
                for index in 0..recorded.len().max(now.len()) {
                    self.descend(Segment::Index(index), recorded.get(index), now.get(index));
                }
            }
            (Some(JsonNode::Text(recorded)), Some(_)) if recorded == REDACTED => {}
            (Some(JsonNode::Text(old)), Some(JsonNode::Text(new))) => {
                match embedded(&old).zip(embedded(&new)) {
                    Some((old, new)) => self.visit(Some(&old), Some(&new)),
                    None if text_fits(&mask_volatile(&old), &mask_volatile(&new)) => {}
                    None => self.record_difference(recorded, now),
                }
            }
            (Some(JsonNode::Other(recorded)), Some(JsonNode::Other(now))) if recorded == now => {}
            _ => self.record_difference(recorded, now),
        }
    }

    fn descend(&mut self, segment: Segment, recorded: Option<&Raw>, now: Option<&Raw>) {
        self.path.0.push(segment);
        self.visit(recorded, now);
        self.path.0.pop();
    }

    fn record_difference(&mut self, recorded: Option<&Raw>, now: Option<&Raw>) {
        let (recorded, now) = (recorded.cloned(), now.cloned());
        self.found.push(Difference { path: self.path.clone(), recorded, now });
    }
}

/// Tools often repeat their structured result as JSON in a text block.
fn embedded(text: &str) -> Option<Raw> {
    Raw::parse(text).ok().filter(|it| it.json().starts_with(['{', '[']))
}

fn mask_volatile(text: &str) -> Cow<'_, str> {
    VOLATILE.as_ref().map_or(text.into(), |it| it.replace_all(text, "\0"))
}
