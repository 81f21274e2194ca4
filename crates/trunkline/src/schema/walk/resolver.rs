//! Following a schema's references.

use std::sync::{Arc, OnceLock};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::index::{Index, REFERENCES};

/// Follows references within one schema. Nothing is ever fetched.
///
/// A reference may be a JSON Pointer, with `%` and `~` escapes, or an anchor, in the schema or in a
/// part of it that has an `$id`. Without the feature `full-schema` an `$id` must be spelt the same
/// where it is referred to.
#[derive(Debug, Clone)]
pub struct Resolver<'a> {
    root: &'a Value,
    cache: Arc<Cache>,
}

/// A `$ref`, `$dynamicRef` or `$recursiveRef`, and where it leads.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reference<'a> {
    /// As it is written. Empty if it isn't a string.
    pub text: &'a str,
    /// None if it can't be followed. A dynamic reference may have several: the one that it names is
    /// first, and then come those that may take its place.
    pub targets: Vec<&'a Value>,
}

/// Most schemas have no reference and no pattern, and pay for neither.
#[derive(Debug, Default)]
struct Cache {
    index: OnceLock<Index>,
    #[cfg(feature = "full-schema")]
    patterns: crate::schema::pattern::NamePatterns,
}

impl<'a> Resolver<'a> {
    /// `root` is the whole schema.
    pub fn new(root: &'a Value) -> Self {
        Self { root, cache: Arc::default() }
    }

    /// The references that `subschema` itself has. It must be a part of the root, and not a copy.
    pub fn references(&self, subschema: &'a Value) -> impl Iterator<Item = Reference<'a>> {
        let keywords = subschema.as_object().into_iter().flatten();
        let references = keywords.filter(|(keyword, _)| REFERENCES.contains(&keyword.as_str()));
        references.map(move |(keyword, text)| {
            let targets = text.as_str().and_then(|it| self.follow(subschema, keyword, it));
            let text = text.as_str().unwrap_or_default();
            Reference { text, targets: targets.unwrap_or_default() }
        })
    }

    fn follow(&self, from: &Value, keyword: &str, reference: &str) -> Option<Vec<&'a Value>> {
        let index = self.cache.index.get_or_init(|| Index::of(self.root));
        let (uri, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        let is_pointer = fragment.is_empty() || fragment.starts_with('/');
        let (anchor, pointer) = if is_pointer { ("", &*fragment) } else { (&*fragment, "") };
        let at = |location: &String| self.root.pointer(location);
        let named = index.named(from, uri, anchor)?.iter().filter_map(at);
        let mut targets: Vec<_> = named.filter_map(|it| it.pointer(pointer)).collect();
        let first = *targets.first()?;
        let is_dynamic = match keyword {
            "$dynamicRef" => first["$dynamicAnchor"] == anchor,
            "$recursiveRef" => first["$recursiveAnchor"] == true,
            _ => false,
        };
        if is_dynamic {
            let others = index.dynamic(anchor).iter().filter_map(at);
            targets.extend(others.filter(|other| !std::ptr::eq(*other, first)));
        }
        targets.retain(|target| target.is_object() || target.is_boolean());
        Some(targets)
    }

    /// Whether a key of `patternProperties` matches a name. `None` if that isn't known.
    #[cfg(feature = "full-schema")]
    pub(super) fn matches(&self, pattern: &str, name: &str) -> Option<bool> {
        self.cache.patterns.matches(pattern, name)
    }

    #[cfg(not(feature = "full-schema"))]
    pub(super) fn matches(&self, _pattern: &str, _name: &str) -> Option<bool> {
        None
    }
}
