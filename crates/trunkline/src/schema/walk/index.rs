//! An index of a schema's `$id`s and anchors, and of the base URI of each reference.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{Subschemas, address};

pub(super) const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// The URI of a schema that gives itself none.
const UNNAMED: &str = "json-schema:///";

/// Bytes of URIs and locations. A name that doesn't fit can't be referred to.
const MAX_BYTES: usize = 4 << 20;

/// Of one URI or location. Each is read again for every reference that leads through it.
const MAX_NAME_BYTES: usize = 1 << 10;

/// Subschemas that may share one name. With more, a reference to it is unresolved.
const MAX_PER_NAME: usize = 64;

/// A location is a JSON Pointer from the root.
#[derive(Debug, Default)]
pub(super) struct Index {
    uris: Vec<String>,
    /// The base URI of each subschema with a reference: an index in `uris`, by its address.
    bases: HashMap<usize, usize>,
    /// Locations by an index in `uris` and an anchor, which is empty for the resource itself.
    named: HashMap<(usize, String), Vec<String>>,
    /// The index of each URI in `uris`.
    uri_indices: HashMap<String, usize>,
    /// Locations by `$dynamicAnchor`. A `$recursiveAnchor` has the empty name.
    dynamic: HashMap<String, Vec<String>>,
}

impl Index {
    pub(super) fn of(root: &Value) -> Self {
        let mut indexer =
            Indexer { index: Self::default(), path: Vec::new(), bytes_left: MAX_BYTES };
        let base = indexer.resource(UNNAMED.into());
        indexer.visit(root, Scope { base, draft: Draft::Current, role: Role::Schema });
        indexer.index
    }

    /// Where a reference to `uri` and `anchor` in the subschema `from` leads.
    pub(super) fn named(&self, from: &Value, uri: &str, anchor: &str) -> Option<&[String]> {
        let mut base = *self.bases.get(&address(from))?;
        if !uri.is_empty() {
            base = *self.uri_indices.get(&join(self.uris.get(base)?, uri)?)?;
        }
        let is_clear = self.dynamic(anchor).len() <= MAX_PER_NAME;
        let locations = self.named.get(&(base, anchor.into()))?;
        (is_clear && locations.len() <= MAX_PER_NAME).then_some(locations)
    }

    pub(super) fn dynamic(&self, anchor: &str) -> &[String] {
        self.dynamic.get(anchor).map_or(&[], Vec::as_slice)
    }
}

struct Indexer<'a> {
    index: Index,
    path: Vec<Segment<'a>>,
    bytes_left: usize,
}

enum Segment<'a> {
    Key(&'a str),
    Item(usize),
}

#[derive(Clone, Copy)]
struct Scope {
    /// `None` under an `$id` that can't be read.
    base: Option<usize>,
    draft: Draft,
    role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Draft {
    Four,
    SixOrSeven,
    Current,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Schema,
    /// Schemas by name, as under `properties`.
    Table,
    /// An `$id` here names nothing, though a pointer may still lead in.
    Data,
}

impl<'a> Indexer<'a> {
    fn visit(&mut self, value: &'a Value, mut scope: Scope) {
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.descend(Segment::Item(index), item, scope);
        }
        let Some(members) = value.as_object() else { return };
        if scope.role == Role::Schema && members.keys().any(|it| it.starts_with('$') || it == "id")
        {
            scope = self.enter(members, scope);
        }
        for (key, member) in members {
            if REFERENCES.contains(&key.as_str()) {
                self.index.bases.extend(scope.base.map(|base| (address(value), base)));
            }
            let role = match (scope.role, key.as_str()) {
                (Role::Data, _) => Role::Data,
                (Role::Table, _) => Role::Schema,
                (_, "const" | "default" | "enum" | "example" | "examples") => Role::Data,
                _ if Subschemas::under(key) == Some(Subschemas::ByName) => Role::Table,
                _ => Role::Schema,
            };
            self.descend(Segment::Key(key), member, Scope { role, ..scope });
        }
    }

    fn descend(&mut self, segment: Segment<'a>, value: &'a Value, scope: Scope) {
        if value.is_object() || value.is_array() {
            self.path.push(segment);
            self.visit(value, scope);
            self.path.pop();
        }
    }

    /// Notes the names of a subschema, and gives the scope inside it.
    fn enter(&mut self, keywords: &Map<String, Value>, mut scope: Scope) -> Scope {
        let text = |keyword| keywords.get(keyword).and_then(Value::as_str);
        scope.draft = match text("$schema") {
            Some(uri) if uri.contains("/draft-04/") => Draft::Four,
            Some(uri) if uri.contains("/draft-0") => Draft::SixOrSeven,
            Some(_) => Draft::Current,
            None => scope.draft,
        };
        let id = text(if scope.draft == Draft::Four { "id" } else { "$id" }).unwrap_or_default();
        let (uri, old_anchor) = id.split_once('#').unwrap_or((id, ""));
        // The old drafts ignore what stands beside a reference.
        let is_ignored = scope.draft != Draft::Current && keywords.contains_key("$ref");
        if !uri.is_empty() && (!is_ignored || self.path.is_empty()) {
            let uri = scope.base.and_then(|base| join(self.index.uris.get(base)?, uri));
            let named = uri.and_then(|uri| self.resource(uri));
            // A pointer into the whole schema is clear, whatever its name.
            scope.base = named.or(scope.base.filter(|_| self.path.is_empty()));
        }
        let dynamic = text("$dynamicAnchor");
        let anchors = [Some(old_anchor), text("$anchor"), dynamic].into_iter().flatten();
        for anchor in anchors.filter(|it| !it.is_empty()) {
            if let Some((base, location)) = scope.base.zip(self.location()) {
                self.index.named.entry((base, anchor.into())).or_default().push(location);
            }
        }
        let is_recursive = keywords.get("$recursiveAnchor") == Some(&Value::Bool(true));
        for anchor in dynamic.into_iter().chain(is_recursive.then_some("")) {
            let location = self.location();
            self.index.dynamic.entry(anchor.into()).or_default().extend(location);
        }
        scope
    }

    /// Gives the current subschema a URI, and returns its index.
    fn resource(&mut self, uri: String) -> Option<usize> {
        self.spend(uri.len())?;
        let location = self.location()?;
        let Index { uris, uri_indices, named, .. } = &mut self.index;
        let uri_index = *uri_indices.entry(uri).or_insert_with_key(|uri| {
            uris.push(uri.clone());
            uris.len() - 1
        });
        named.entry((uri_index, String::new())).or_default().push(location);
        Some(uri_index)
    }

    fn location(&mut self) -> Option<String> {
        self.spend(1)?;
        let spell = |segment: &Segment<'_>| match segment {
            Segment::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Segment::Item(index) => format!("/{index}"),
        };
        let location: String = self.path.iter().map(spell).collect();
        self.spend(location.len()).map(|()| location)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        (self.bytes_left > 0 && bytes <= MAX_NAME_BYTES).then_some(())
    }
}

/// As the validator resolves it.
#[cfg(feature = "full-schema")]
fn join(base: &str, uri: &str) -> Option<String> {
    let base = jsonschema::uri::from_str(base).ok()?;
    Some(jsonschema::uri::resolve_against(&base.borrow(), uri).ok()?.into_string())
}

#[cfg(not(feature = "full-schema"))]
fn join(_base: &str, uri: &str) -> Option<String> {
    Some(uri.into())
}
