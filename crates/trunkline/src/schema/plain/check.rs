//! Whether a value fits a plain schema.

use std::collections::{BTreeMap, BTreeSet};

use super::value::{Canonical, JsonType, Number};
use super::{Plain, Rule, SchemaId};
use crate::wire::Node;

/// Bounds the memory that one check takes.
const MAX_VERDICTS: usize = 4 << 20;

pub(super) struct Checker<'s> {
    schema: &'s Plain,
    /// Memoised, so that nested branches don't multiply the work. Only a reference can lead to one
    /// subschema twice for one value.
    verdicts: BTreeMap<(SchemaId, usize), bool>,
}

impl<'s> Checker<'s> {
    pub(super) fn new(schema: &'s Plain) -> Self {
        Self { schema, verdicts: BTreeMap::new() }
    }

    /// Whether it ran out of memory for verdicts. If so, none of its answers can be trusted.
    pub(super) fn gave_up(&self) -> bool {
        self.verdicts.len() >= MAX_VERDICTS
    }

    pub(super) fn rules(&self, id: SchemaId) -> &'s [Rule] {
        &self.schema.schemas[id]
    }

    pub(super) fn fits(&mut self, id: SchemaId, value: Node<'_>) -> bool {
        for rule in self.rules(id) {
            if !self.holds(rule, value) {
                return false;
            }
        }
        true
    }

    pub(super) fn holds(&mut self, rule: &Rule, value: Node<'_>) -> bool {
        match rule {
            Rule::Members(_) | Rule::Items { .. } => self.children_fit(rule, value),
            Rule::AllOf(ids) => self.count(ids, value, false, 1) == 0,
            Rule::AnyOf(ids) => self.count(ids, value, true, 1) == 1,
            Rule::OneOf(ids) => self.count(ids, value, true, 2) == 1,
            Rule::Not(id) => !self.fits(*id, value),
            Rule::Ref(id) => self.fits_memoised(*id, value),
            _ => holds_alone(rule, value),
        }
    }

    fn children_fit(&mut self, rule: &Rule, value: Node<'_>) -> bool {
        for (id, _, child) in child_schemas(rule, value) {
            if !self.fits(id, child) {
                return false;
            }
        }
        true
    }

    /// How many branches give this verdict, up to `enough`.
    fn count(
        &mut self,
        branches: &[SchemaId],
        value: Node<'_>,
        verdict: bool,
        enough: usize,
    ) -> usize {
        let mut count = 0;
        for &id in branches {
            count += usize::from(self.fits(id, value) == verdict);
            if count == enough {
                break;
            }
        }
        count
    }

    fn fits_memoised(&mut self, id: SchemaId, value: Node<'_>) -> bool {
        if let Some(&verdict) = self.verdicts.get(&(id, value.id())) {
            return verdict;
        }
        if self.gave_up() {
            return false;
        }
        let verdict = self.fits(id, value);
        self.verdicts.insert((id, value.id()), verdict);
        verdict
    }
}

/// The members or items that a rule has a subschema for: that subschema, the position, the child.
pub(super) fn child_schemas<'a>(
    rule: &Rule,
    value: Node<'a>,
) -> impl Iterator<Item = (SchemaId, usize, Node<'a>)> {
    let kind = JsonType::of(value);
    value.children().enumerate().filter_map(move |(index, child)| {
        let id = match (rule, kind) {
            (Rule::Members(members), JsonType::Object) => members.schema_of(child.key()),
            (Rule::Items { first, rest }, JsonType::Array) => first.get(index).copied().or(*rest),
            _ => None,
        };
        Some((id?, index, child))
    })
}

/// For a rule that has no subschema. One for another kind of value demands nothing.
fn holds_alone(rule: &Rule, value: Node<'_>) -> bool {
    let kind = JsonType::of(value);
    match rule {
        Rule::Type(kinds) => kinds.iter().any(|kind| kind.includes(value)),
        Rule::Listed { choices, .. } => {
            !matches!(kind, JsonType::Array | JsonType::Object)
                && choices.contains(&Canonical::of(value))
        }
        Rule::Bound { limit, allowed, .. } => {
            kind != JsonType::Number
                || Number::of(value).is_some_and(|it| allowed(it.compare(*limit)))
        }
        Rule::Size { of, limit, allowed, .. } => kind != *of || allowed(size(value).cmp(limit)),
        Rule::Required { names, .. } => {
            kind != JsonType::Object
                || value.children().filter(|it| names.contains(it.key())).count() == names.len()
        }
        Rule::Unique => {
            let mut seen = BTreeSet::new();
            kind != JsonType::Array || value.children().all(|item| seen.insert(Canonical::of(item)))
        }
        _ => false,
    }
}

fn size(value: Node<'_>) -> u64 {
    value.text().map_or_else(|| value.children().count(), |text| text.chars().count()) as u64
}
