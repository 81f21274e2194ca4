//! The parts of a schema that have a name, and the name that each reference is relative to.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::address;

pub(super) const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// The URI of a schema that gives itself none.
const UNNAMED: &str = "json-schema:///";

/// Bytes of URIs and locations. A name that doesn't fit can't be referred to.
const MAX_BYTES: usize = 4 << 20;

/// Parts that share one name. With more, it names none.
const MAX_NAMESAKES: usize = 64;

/// A location is a JSON Pointer from the root.
#[derive(Debug, Default)]
pub(super) struct Index {
    uris: Vec<String>,
    /// By the address of a subschema with a reference, its place in `uris`.
    bases: HashMap<usize, usize>,
    /// Locations by a place in `uris` and an anchor, which is empty for the resource itself.
    named: HashMap<(usize, String), Vec<String>>,
    /// The first place in `uris` of each.
    places: HashMap<String, usize>,
    /// Locations by `$dynamicAnchor`. A `$recursiveAnchor` has the empty name.
    dynamic: HashMap<String, Vec<String>>,
}

impl Index {
    pub(super) fn of(root: &Value) -> Self {
        let mut indexer = Indexer { index: Self::default(), path: Vec::new(), room: MAX_BYTES };
        let base = indexer.resource(UNNAMED.into());
        indexer.visit(root, Scope { base, draft: Draft::Current, role: Role::Schema });
        indexer.index
    }

    /// Where `uri` and `anchor` lead, when the subschema `from` says them.
    pub(super) fn named(&self, from: &Value, uri: &str, anchor: &str) -> Option<&[String]> {
        let mut base = *self.bases.get(&address(from))?;
        if !uri.is_empty() {
            base = *self.places.get(&join(self.uris.get(base)?, uri)?)?;
        }
        let is_clear = self.dynamic(anchor).len() <= MAX_NAMESAKES;
        let locations = self.named.get(&(base, anchor.into()))?;
        (is_clear && locations.len() <= MAX_NAMESAKES).then_some(locations)
    }

    pub(super) fn dynamic(&self, anchor: &str) -> &[String] {
        self.dynamic.get(anchor).map_or(&[], Vec::as_slice)
    }
}

struct Indexer<'a> {
    index: Index,
    path: Vec<Step<'a>>,
    room: usize,
}

enum Step<'a> {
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
            self.descend(Step::Item(index), item, scope);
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
                (_, "$defs" | "definitions" | "properties" | "patternProperties") => Role::Table,
                (_, "dependencies" | "dependentSchemas") => Role::Table,
                _ => Role::Schema,
            };
            self.descend(Step::Key(key), member, Scope { role, ..scope });
        }
    }

    fn descend(&mut self, step: Step<'a>, value: &'a Value, scope: Scope) {
        if value.is_object() || value.is_array() {
            self.path.push(step);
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

    /// Gives the current subschema a URI, and returns its place.
    fn resource(&mut self, uri: String) -> Option<usize> {
        self.spend(uri.len())?;
        let location = self.location()?;
        let Index { uris, places, named, .. } = &mut self.index;
        let place = *places.entry(uri).or_insert_with_key(|uri| {
            uris.push(uri.clone());
            uris.len() - 1
        });
        named.entry((place, String::new())).or_default().push(location);
        Some(place)
    }

    fn location(&mut self) -> Option<String> {
        self.spend(1)?;
        let spell = |step: &Step<'_>| match step {
            Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Step::Item(index) => format!("/{index}"),
        };
        let location: String = self.path.iter().map(spell).collect();
        self.spend(location.len()).map(|()| location)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.room = self.room.saturating_sub(bytes);
        (self.room > 0).then_some(())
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
