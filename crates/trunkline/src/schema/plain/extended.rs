//! The keywords that a rewritten schema may have beyond the plain ones.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::check::{Checker, Visit, candidates};
use super::compile::Compiler;
use super::decimal::Decimal;
use super::keywords::{count, required};
use super::value::JsonType;
use super::{ROOT, Required, Rule, SchemaId};
use crate::schema::pattern::{BACKTRACKING, Pattern};
use crate::wire::Node;

/// Cheapest first.
pub(super) const ORDER: [&str; 10] = [
    "multipleOf",
    "pattern",
    BACKTRACKING,
    "dependentRequired",
    "dependentSchemas",
    "propertyNames",
    "contains",
    "if",
    "unevaluatedProperties",
    "unevaluatedItems",
];

/// These are read with the keyword that they belong to, or demand nothing.
const COMPANIONS: [&str; 6] =
    ["minContains", "maxContains", "then", "else", "contentEncoding", "contentMediaType"];

pub(super) fn has(keyword: &str) -> bool {
    ORDER.contains(&keyword) || COMPANIONS.contains(&keyword)
}

#[derive(Debug)]
pub(super) enum Extended {
    MultipleOf(Decimal, String),
    Pattern(Pattern),
    DependentRequired(BTreeMap<String, Required>),
    DependentSchemas(BTreeMap<String, SchemaId>),
    Names(SchemaId),
    Contains {
        id: SchemaId,
        min: u64,
        max: Option<u64>,
    },
    If {
        test: SchemaId,
        then: Option<SchemaId>,
        otherwise: Option<SchemaId>,
    },
    /// `owner` is the subschema that has the keyword.
    Unevaluated {
        of: JsonType,
        owner: SchemaId,
        id: SchemaId,
    },
}

impl<'a> Compiler<'a> {
    pub(super) fn extended(
        &mut self,
        owner: SchemaId,
        keywords: &'a Map<String, Value>,
        keyword: &'a str,
    ) -> Option<Extended> {
        let value = keywords.get(keyword)?;
        let mut add = |schema| self.add(schema, keyword).ok();
        Some(match keyword {
            "multipleOf" => {
                let json = value.to_string();
                Extended::MultipleOf(Decimal::parse(&json)?, json)
            }
            "pattern" | BACKTRACKING => {
                Extended::Pattern(Pattern::new(value.as_str()?, keyword == BACKTRACKING))
            }
            "dependentRequired" => {
                let each = value.as_object()?.iter();
                let each = each.map(|(name, names)| Some((name.clone(), required(names)?)));
                Extended::DependentRequired(each.collect::<Option<_>>()?)
            }
            "dependentSchemas" => {
                let each = value.as_object()?.iter();
                let each = each.map(|(name, schema)| Some((name.clone(), add(schema)?)));
                Extended::DependentSchemas(each.collect::<Option<_>>()?)
            }
            "propertyNames" => Extended::Names(add(value)?),
            "contains" => {
                let [min, max] = ["minContains", "maxContains"].map(|it| count(keywords.get(it)?));
                Extended::Contains { id: add(value)?, min: min.unwrap_or(1), max }
            }
            "if" => {
                let [then, otherwise] = ["then", "else"].map(|it| keywords.get(it).map(&mut add));
                (then != Some(None) && otherwise != Some(None)).then_some(())?;
                let (then, otherwise) = (then.flatten(), otherwise.flatten());
                Extended::If { test: add(value)?, then, otherwise }
            }
            "unevaluatedItems" => {
                Extended::Unevaluated { of: JsonType::Array, owner, id: add(value)? }
            }
            _ => Extended::Unevaluated { of: JsonType::Object, owner, id: add(value)? },
        })
    }
}

impl<'s> Checker<'s> {
    /// Checks again as JavaScript would without the `u` flag, if that could change the verdict.
    pub(super) fn fits_as_utf16(&mut self, value: Node<'_>) -> bool {
        if !self.matcher.depends_on_the_flag {
            return false;
        }
        self.verdicts.clear();
        self.matcher.unmatched.clear();
        self.matcher.is_utf16 = true;
        let fits = self.fits(ROOT, value);
        self.verdicts.clear();
        self.matcher.is_utf16 = false;
        fits
    }

    pub(super) fn holds_extended(&mut self, rule: &Extended, value: Node<'_>) -> bool {
        match rule {
            Extended::If { .. } => {
                self.chosen(rule, value).is_none_or(|chosen| self.fits(chosen, value))
            }
            Extended::DependentSchemas(schemas) => {
                for id in self.dependents(schemas, value) {
                    if !self.fits(*id, value) {
                        return false;
                    }
                }
                true
            }
            Extended::Unevaluated { .. } => {
                self.each_unevaluated(rule, value, &mut |it, id, child| it.fits(id, child.value))
            }
            _ => self.holds_in_parts(rule, value),
        }
    }

    fn holds_in_parts(&mut self, rule: &Extended, value: Node<'_>) -> bool {
        match (rule, JsonType::of(value)) {
            (Extended::MultipleOf(divisor, _), JsonType::Number) => {
                self.budget.spend(16)
                    && Decimal::parse(value.json()).is_some_and(|it| it.is_multiple_of(*divisor))
            }
            (Extended::Pattern(pattern), JsonType::String) => {
                self.matcher.allows(pattern, &value.text().unwrap_or_default(), self.budget)
            }
            (Extended::DependentRequired(required), _) => {
                self.dependents(required, value).iter().all(|it| it.are_in(value))
            }
            (Extended::Names(id), JsonType::Object) => {
                value.children().all(|child| self.fits(*id, child.key))
            }
            (&Extended::Contains { id, min, max }, JsonType::Array) => {
                let enough = max.map_or(min, |max| max.saturating_add(1));
                let fitting = value.children().filter(|child| self.fits(id, child.value));
                let count = fitting.take(enough.try_into().unwrap_or(usize::MAX)).count() as u64;
                count >= min && max.is_none_or(|max| count <= max)
            }
            _ => true,
        }
    }

    /// The branch that an `if` chooses.
    pub(super) fn chosen(&mut self, rule: &Extended, value: Node<'_>) -> Option<SchemaId> {
        let Extended::If { test, then, otherwise } = *rule else { return None };
        if self.fits(test, value) { then } else { otherwise }
    }

    /// What a table has for the members of an object.
    pub(super) fn dependents<'t, T>(
        &self,
        table: &'t BTreeMap<String, T>,
        value: Node<'_>,
    ) -> Vec<&'t T> {
        let members = value.children().take_while(|_| JsonType::of(value) == JsonType::Object);
        members.filter_map(|child| table.get(&*child.name())).collect()
    }

    /// As [`Checker::each_child`], for the children that no other keyword has a subschema for.
    pub(super) fn each_unevaluated<'a>(
        &mut self,
        rule: &Extended,
        value: Node<'a>,
        visit: Visit<'_, 's, 'a>,
    ) -> bool {
        let Extended::Unevaluated { of, owner, id } = *rule else { return true };
        if JsonType::of(value) != of {
            return true;
        }
        let mut evaluated = Evaluated { owner, bits: Vec::new() };
        self.mark(owner, value, &mut evaluated);
        for child in value.children() {
            if !evaluated.has(child.index) && !visit(self, id, child) {
                return false;
            }
        }
        true
    }

    /// Marks the children that a subschema evaluates, given that the value fits it.
    fn mark(&mut self, id: SchemaId, value: Node<'_>, evaluated: &mut Evaluated) {
        for rule in self.enter(id) {
            for branch in self.mark_rule(rule, value, evaluated) {
                if self.follow((branch, value.id())) {
                    self.mark(branch, value, evaluated);
                    self.unfollow();
                }
            }
        }
        self.leave();
    }

    /// Gives the subschemas that it applies to the value itself.
    fn mark_rule(&mut self, rule: &Rule, value: Node<'_>, marks: &mut Evaluated) -> Vec<SchemaId> {
        let (kind, children) = (JsonType::of(value), value.children());
        match rule {
            Rule::AllOf(_) | Rule::Ref(_) => return rule.branches().into(),
            Rule::AnyOf(_) | Rule::OneOf(_) => {
                let mut branches = candidates(rule, value).concat();
                branches.retain(|id| self.fits(*id, value));
                return branches;
            }
            Rule::Extended(rule) => match **rule {
                Extended::If { test, then, .. } if self.fits(test, value) => {
                    return then.into_iter().chain([test]).collect();
                }
                Extended::If { otherwise, .. } => return Vec::from_iter(otherwise),
                Extended::DependentSchemas(ref schemas) => {
                    return self.dependents(schemas, value).into_iter().copied().collect();
                }
                Extended::Contains { id, .. } if kind == JsonType::Array => {
                    children
                        .filter(|it| self.fits(id, it.value))
                        .for_each(|it| marks.add(it.index));
                }
                Extended::Unevaluated { of, owner, .. } if of == kind && owner != marks.owner => {
                    children.for_each(|child| marks.add(child.index));
                }
                _ => {}
            },
            _ => {
                self.each_child(rule, value, &mut |_, _, child| {
                    marks.add(child.index);
                    true
                });
            }
        }
        Vec::new()
    }
}

/// Which children are evaluated, for the `unevaluated…` of `owner`.
struct Evaluated {
    owner: SchemaId,
    bits: Vec<u64>,
}

impl Evaluated {
    fn add(&mut self, index: usize) {
        self.bits.resize(self.bits.len().max(index / 64 + 1), 0);
        self.bits[index / 64] |= 1 << (index % 64);
    }

    fn has(&self, index: usize) -> bool {
        self.bits.get(index / 64).is_some_and(|bits| bits >> (index % 64) & 1 == 1)
    }
}
