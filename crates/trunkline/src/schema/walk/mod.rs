//! Which parts of a schema may describe a value, one of its members or one of its items.

mod index;
mod keywords;
mod resolver;

use std::collections::HashSet;

use serde_json::Value;

pub use self::keywords::Subschemas;
pub(super) use self::keywords::{Reach, one_or_many};
pub use self::resolver::{Reference, Resolver};

/// Subschemas that are gathered for one value.
const MAX_SUBSCHEMAS: usize = 1024;

/// Every subschema that may describe one place in a value. With none, nothing is known of it.
///
/// No value is looked at, so all branches count: those of `allOf`, `anyOf`, `oneOf`, `then`, `else`
/// and `dependentSchemas`, and whatever a reference leads to. Each counts once, even in a circle.
///
/// ```
/// use serde_json::json;
/// use trunkline::schema::Shape;
///
/// let schema = json!({
///     "properties": { "ports": { "items": { "$ref": "#/$defs/Option%3Cu16%3E" } } },
///     "$defs": { "Option<u16>": { "anyOf": [{ "type": "integer" }, { "type": "null" }] } },
/// });
/// let port = Shape::of(&schema).member("ports").item(0);
/// assert!(port.is_complete());
/// assert_eq!(port.types().collect::<Vec<_>>(), ["integer", "null"]);
/// ```
#[derive(Debug, Clone, Default)]
pub struct Shape<'a> {
    resolver: Option<Resolver<'a>>,
    reach: Reach,
    subschemas: Vec<&'a Value>,
    /// How many of the first subschemas stand at the place itself.
    written: usize,
    has_gap: bool,
}

impl<'a> Shape<'a> {
    /// The shape of a whole value. [`Shape::default`] is that of a value with no schema.
    pub fn of(schema: &'a Value) -> Self {
        Self::with_reach(schema, Reach::Possible)
    }

    /// Like [`Shape::of`], with the subschemas that only test a value as well: those under `if`,
    /// `not` and `contains`. This is for finding a mark, wherever its author put it.
    pub fn with_conditions(schema: &'a Value) -> Self {
        Self::with_reach(schema, Reach::Conditions)
    }

    pub(super) fn with_reach(schema: &'a Value, reach: Reach) -> Self {
        Self { resolver: Some(Resolver::new(schema)), reach, ..Self::default() }
            .gather(vec![schema])
    }

    /// The shape of an object's member, by `properties`, `patternProperties`,
    /// `additionalProperties` and `unevaluatedProperties`.
    pub fn member(&self, name: &str) -> Self {
        self.part(|resolver, schema, found| resolver.of_member(schema, name, found))
    }

    /// The shape of an array's item, by `prefixItems`, `items`, `additionalItems` and
    /// `unevaluatedItems`.
    pub fn item(&self, index: usize) -> Self {
        self.part(|_, schema, found| keywords::of_item(schema, index, self.reach, found))
    }

    /// How many of an array's first items have a schema of their own. The rest have one shape.
    pub fn positions(&self) -> usize {
        let tuples = self.each("prefixItems").chain(self.each("items"));
        tuples.filter_map(Value::as_array).map(Vec::len).max().unwrap_or_default()
    }

    /// False if more may describe the place than is known: a reference at it or above it can't be
    /// followed, or it has over 1,024 subschemas.
    pub fn is_complete(&self) -> bool {
        !self.has_gap
    }

    /// The subschemas, nearest first.
    pub fn subschemas(&self) -> &[&'a Value] {
        &self.subschemas
    }

    /// The subschemas that stand at the place itself, before any reference or branch is followed.
    pub fn written(&self) -> &[&'a Value] {
        &self.subschemas[..self.written]
    }

    /// Each value that a keyword, such as `default`, has here.
    pub fn each(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.subschemas.iter().filter_map(move |schema| schema.get(keyword))
    }

    /// The types that are named for it. One may come more than once.
    pub fn types(&self) -> impl Iterator<Item = &'a str> {
        self.each("type").flat_map(one_or_many).filter_map(Value::as_str)
    }

    /// Whether some `properties` names this member, other than to forbid it.
    pub fn declares(&self, name: &str) -> bool {
        self.each("properties").filter_map(|named| named.get(name)).any(|it| *it != false)
    }

    /// The members that it [declares](Self::declares), each once, in the schema's order.
    pub fn declared(&self) -> impl Iterator<Item = &'a str> {
        let mut seen = HashSet::new();
        self.properties().map(|(name, _)| name).filter(move |name| seen.insert(*name))
    }

    /// The branches of each `anyOf` and `oneOf`, each as a shape of its own.
    pub fn unions(&self) -> impl Iterator<Item = Vec<Self>> {
        let unions = self.each("anyOf").chain(self.each("oneOf")).filter_map(Value::as_array);
        unions.map(|branches| branches.iter().map(|branch| self.gather(vec![branch])).collect())
    }

    /// Whether it has a schema, other than `false`, for members that `properties` doesn't name.
    pub fn describes_other_members(&self) -> bool {
        let patterns = self.each("patternProperties").filter_map(Value::as_object);
        let others = self.each("additionalProperties").chain(self.each("unevaluatedProperties"));
        patterns.flat_map(|it| it.values()).chain(others).any(|it| *it != false)
    }

    pub(super) fn properties(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let properties = self.each("properties").filter_map(Value::as_object).flatten();
        properties.filter(|(_, it)| **it != false).map(|(name, it)| (name.as_str(), it))
    }

    /// The shape without the branches that are ruled out. It is only good for finding members.
    #[cfg(feature = "full-schema")]
    pub(super) fn without(&self, is_ruled_out: impl Fn(&Value) -> bool) -> Self {
        let mut shape = Self { written: 0, ..self.clone() };
        shape.subschemas.retain(|schema| self.subschemas.len() == 1 || !is_ruled_out(schema));
        shape
    }

    fn part(&self, find: impl Fn(&Resolver<'a>, &'a Value, &mut Vec<&'a Value>)) -> Self {
        let Some(resolver) = &self.resolver else { return Self::default() };
        let mut found = Vec::new();
        self.subschemas.iter().for_each(|schema| find(resolver, schema, &mut found));
        found.retain(|schema| **schema != false);
        self.gather(found)
    }

    /// The shape of a part of this value, from the subschemas that are written for it.
    pub(super) fn gather(&self, mut subschemas: Vec<&'a Value>) -> Self {
        let Some(resolver) = &self.resolver else { return Self::default() };
        let (written, mut has_gap) = (subschemas.len(), self.has_gap);
        let (mut next, mut found, mut seen) = (0, Vec::new(), None);
        while let Some(schema) = subschemas.get(next).filter(|_| next < MAX_SUBSCHEMAS) {
            has_gap |= !resolver.in_place(schema, self.reach, &mut found);
            has_gap |= found.len() > MAX_SUBSCHEMAS;
            for schema in found.drain(..).take(MAX_SUBSCHEMAS) {
                let seen: &mut HashSet<_> =
                    seen.get_or_insert_with(|| subschemas.iter().map(|it| address(it)).collect());
                if seen.insert(address(schema)) {
                    subschemas.push(schema);
                }
            }
            next += 1;
        }
        has_gap |= next < subschemas.len();
        subschemas.truncate(next);
        let (resolver, written) = (Some(resolver.clone()), written.min(next));
        Self { resolver, reach: self.reach, subschemas, written, has_gap }
    }
}

/// A subschema's identity. Equal ones in two places differ, since a reference may mean something
/// else in each.
pub(super) fn address(schema: &Value) -> usize {
    std::ptr::from_ref(schema).addr()
}

/// The members or the items of a value.
#[cfg(feature = "full-schema")]
pub(super) fn parts(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|it| it.values());
    members.chain(value.as_array().into_iter().flatten())
}

/// Calls `step` with each set of subschemas that a validator would try next, repeats included.
#[cfg(feature = "full-schema")]
pub(super) fn steps<'a, 'v>(
    resolver: &Resolver<'a>,
    schema: &'a Value,
    value: &'v Value,
    mut step: impl FnMut(&[&'a Value], &'v Value) -> bool,
) -> bool {
    let mut found = Vec::new();
    if !resolver.in_place(schema, Reach::Conditions, &mut found) || !step(&found, value) {
        return false;
    }
    let mut members = value.as_object().into_iter().flatten();
    let mut items = value.as_array().into_iter().flatten().enumerate();
    members.all(|(name, member)| {
        found.clear();
        resolver.of_member(schema, name, &mut found);
        found.extend(schema.get("propertyNames"));
        step(&found, member)
    }) && items.all(|(index, item)| {
        found.clear();
        keywords::of_item(schema, index, Reach::Conditions, &mut found);
        step(&found, item)
    })
}
