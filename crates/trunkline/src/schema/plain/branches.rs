//! Finds the branches of a long `anyOf` or `oneOf` that a value may fit, without trying each.
//!
//! Such a list is nearly always of constants, or of objects that one constant member tells apart.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::value::{Canonical, JsonType};
use super::{Members, Plain, Rule, SchemaId};
use crate::wire::Node;

/// Trying fewer is as quick as looking them up.
const MIN_BRANCHES: usize = 8;

// Many branches may refer to one subschema, so what is read of each is bounded.
const MAX_REFERENCES: usize = 4;
const MAX_CHOICES: usize = 16;
const MAX_TEXT_BYTES: usize = 256;
const MAX_PROPERTIES: usize = 64;
const MAX_TAGS: usize = 4;

#[derive(Debug)]
pub(super) struct Branches {
    pub(super) all: Vec<SchemaId>,
    index: Option<Box<Index>>,
}

#[derive(Debug)]
struct Index {
    /// The member that is looked up. Without one, it is the value itself.
    tag: Option<String>,
    by_hash: BTreeMap<u64, Vec<SchemaId>>,
    /// The branches that list no values.
    others: Vec<SchemaId>,
}

impl Branches {
    pub(super) fn new(all: Vec<SchemaId>) -> Self {
        Self { all, index: None }
    }

    /// In two parts. The value fits no other branch.
    pub(super) fn candidates(&self, value: Node<'_>) -> [&[SchemaId]; 2] {
        let Some(index) = &self.index else { return [&self.all, &[]] };
        let listed = match &index.tag {
            Some(tag) if JsonType::of(value) == JsonType::Object => value.member(tag),
            Some(_) => None,
            None => Some(value),
        };
        let Some(listed) = listed else { return [&self.all, &[]] };
        let found = Canonical::of(listed).and_then(|it| index.by_hash.get(&hash(&it)));
        [found.map_or(&[], Vec::as_slice), &index.others]
    }
}

impl Plain {
    pub(super) fn index_branches(&mut self) {
        for id in 0..self.schemas.len() {
            for position in 0..self.schemas[id].len() {
                let rule = &self.schemas[id][position];
                if rule.branches().len() < MIN_BRANCHES {
                    continue;
                }
                let index = self.best_index(rule.branches());
                if let Rule::AnyOf(it) | Rule::OneOf(it) = &mut self.schemas[id][position] {
                    it.index = index.map(Box::new);
                }
            }
        }
    }

    fn best_index(&self, branches: &[SchemaId]) -> Option<Index> {
        let object = branches.iter().find_map(|id| self.members(*id));
        let properties = object.into_iter().flat_map(|it| &it.named).take(MAX_PROPERTIES);
        let tags = properties
            .filter(|(name, id)| name.len() <= MAX_TEXT_BYTES && self.choices(**id).is_some())
            .map(|(name, _)| Some(name.as_str()));
        let indices = tags.take(MAX_TAGS).chain([None]).map(|tag| self.index(branches, tag));
        indices.max_by_key(|it| it.by_hash.len()).filter(|it| it.by_hash.len() > 1)
    }

    fn index(&self, branches: &[SchemaId], tag: Option<&str>) -> Index {
        let (mut by_hash, mut others) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for &id in branches {
            let listed = tag.map_or(Some(id), |tag| self.members(id)?.named.get(tag).copied());
            match listed.and_then(|it| self.choices(it)) {
                Some(choices) => BTreeSet::from_iter(choices.iter().map(hash))
                    .into_iter()
                    .for_each(|hash| by_hash.entry(hash).or_default().push(id)),
                None => others.push(id),
            }
        }
        Index { tag: tag.map(String::from), by_hash, others }
    }

    fn members(&self, id: SchemaId) -> Option<&Members> {
        self.certain_rules(id).find_map(|rule| match rule {
            Rule::Members(members) => Some(members),
            _ => None,
        })
    }

    /// The only values that a subschema allows, if they are a few short scalars.
    fn choices(&self, id: SchemaId) -> Option<&BTreeSet<Canonical<'static>>> {
        let choices = self.certain_rules(id).find_map(|rule| match rule {
            Rule::Listed { choices, composites, .. } if composites.is_empty() => Some(choices),
            _ => None,
        })?;
        let is_long = |it: &_| matches!(it, Canonical::String(it) if it.len() > MAX_TEXT_BYTES);
        (choices.len() <= MAX_CHOICES && !choices.iter().any(is_long)).then_some(choices)
    }

    /// A subschema's own rules, and those that it refers to.
    fn certain_rules(&self, id: SchemaId) -> impl Iterator<Item = &Rule> {
        let target = |id: &SchemaId| {
            self.schemas[*id].iter().find_map(|rule| match rule {
                Rule::Ref(target) => Some(*target),
                _ => None,
            })
        };
        let chain = std::iter::successors(Some(id), target).take(1 + MAX_REFERENCES);
        chain.flat_map(|id| &self.schemas[id])
    }
}

/// Its keys are fixed, so that a check's steps are. A collision costs only a branch that is tried.
fn hash(value: &Canonical<'_>) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
