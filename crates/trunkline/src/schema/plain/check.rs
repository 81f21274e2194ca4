//! Whether a value fits a compiled schema.

use std::collections::BTreeMap;

use super::compile::MAX_CHAIN;
use super::value::{Canonical, JsonType, Number, equals, has_repeated_item};
use super::{Members, Plain, Required, Rule, SchemaId};
use crate::Limits;
use crate::wire::{Child, Node};
use crate::work::Budget;

/// Bounds the memory that one check takes. Past it, the cheaper verdicts are forgotten.
const MAX_VERDICTS: usize = 32 << 10;
/// A verdict that took fewer steps isn't worth keeping.
const MIN_VERDICT_STEPS: usize = 64;

/// Subschemas that may be open at once, which bounds the stack. No plain schema needs more.
const MAX_DEPTH: usize = (Limits::MAX_NESTING + 1) * (MAX_CHAIN + 1);

/// Once its budget is stopped, none of its answers can be trusted.
pub(super) struct Checker<'s> {
    schema: &'s Plain,
    pub(super) budget: &'s Budget,
    /// Each with its steps. They are kept so that nested branches don't multiply the work. Only a
    /// reference can lead to one subschema twice for one value.
    pub(super) verdicts: BTreeMap<(SchemaId, usize), (bool, usize)>,
    min_verdict_steps: usize,
    /// The references that are being followed, if they may loop, and for which value.
    open: Vec<(SchemaId, usize)>,
    depth: usize,
    is_too_deep: bool,
    #[cfg(feature = "full-schema")]
    pub(super) matcher: crate::schema::pattern::Matcher,
}

/// Is given a child and a subschema that it must fit, and says whether to go on.
pub(super) type Visit<'f, 's, 'a> =
    &'f mut dyn FnMut(&mut Checker<'s>, SchemaId, Child<'a>) -> bool;

impl<'s> Checker<'s> {
    pub(super) fn new(schema: &'s Plain, budget: &'s Budget) -> Self {
        Self {
            schema,
            budget,
            verdicts: BTreeMap::new(),
            min_verdict_steps: MIN_VERDICT_STEPS,
            open: Vec::new(),
            depth: 0,
            is_too_deep: false,
            #[cfg(feature = "full-schema")]
            matcher: Default::default(),
        }
    }

    /// The message for it, if that is why the budget was stopped.
    pub(super) fn too_deep(&self) -> Option<String> {
        self.is_too_deep.then(|| {
            format!(
                "checking the value passes the limit of {MAX_DEPTH} subschemas within each other; \
                 nest it less, or simplify the schema"
            )
        })
    }

    pub(super) fn rules(&self, id: SchemaId) -> &'s [Rule] {
        &self.schema.schemas[id]
    }

    pub(super) fn fits(&mut self, id: SchemaId, value: Node<'_>) -> bool {
        let mut fits = true;
        for rule in self.enter(id) {
            fits = self.holds(rule, value);
            if !fits {
                break;
            }
        }
        self.leave();
        fits
    }

    /// Opens a subschema, and gives its rules. There are none if the check must stop.
    pub(super) fn enter(&mut self, id: SchemaId) -> &'s [Rule] {
        self.depth += 1;
        if self.depth > MAX_DEPTH && !self.budget.is_stopped() {
            self.is_too_deep = true;
            self.budget.stop();
        }
        let rules = self.rules(id);
        if self.budget.spend(1 + rules.len()) { rules } else { &[] }
    }

    pub(super) fn leave(&mut self) {
        self.depth -= 1;
    }

    pub(super) fn holds(&mut self, rule: &Rule, value: Node<'_>) -> bool {
        match rule {
            Rule::Members(_) | Rule::Items { .. } => {
                self.each_child(rule, value, &mut |it, id, child| it.fits(id, child.value))
            }
            Rule::AllOf(_) => self.count(rule, value, false, 1) == 0,
            Rule::AnyOf(_) => self.count(rule, value, true, 1) == 1,
            Rule::OneOf(_) => self.count(rule, value, true, 2) == 1,
            Rule::Not(id) => !self.fits(*id, value),
            Rule::Ref(id) => self.fits_target(*id, value),
            #[cfg(feature = "full-schema")]
            Rule::Extended(rule) => self.holds_extended(rule, value),
            _ => holds_alone(rule, value, self.budget),
        }
    }

    /// Visits the members or items that a rule has a subschema for. False if it was told to stop.
    pub(super) fn each_child<'a>(
        &mut self,
        rule: &Rule,
        value: Node<'a>,
        visit: Visit<'_, 's, 'a>,
    ) -> bool {
        match (rule, JsonType::of(value)) {
            (Rule::Members(members), JsonType::Object) => {
                for child in value.children() {
                    if !self.visit_member(members, child, visit) {
                        return false;
                    }
                }
            }
            (Rule::Items { first, rest }, JsonType::Array) => {
                for child in value.children() {
                    let Some(id) = first.get(child.index).copied().or(*rest) else { break };
                    if !visit(self, id, child) {
                        return false;
                    }
                }
            }
            _ => {}
        }
        true
    }

    fn visit_member<'a>(
        &mut self,
        members: &Members,
        child: Child<'a>,
        visit: Visit<'_, 's, 'a>,
    ) -> bool {
        let name = child.name();
        let mut last = members.schema_of(&name);
        #[cfg(feature = "full-schema")]
        for (pattern, id) in &members.patterns {
            if self.matcher.matches(pattern, &name, self.budget)
                && last.replace(*id).is_some_and(|earlier| !visit(self, earlier, child))
            {
                return false;
            }
        }
        last = last.or(members.others);
        last.is_none_or(|id| visit(self, id, child))
    }

    /// How many branches give this verdict, up to `enough`.
    fn count(&mut self, rule: &Rule, value: Node<'_>, verdict: bool, enough: usize) -> usize {
        let [listed, others] = candidates(rule, value);
        let mut count = 0;
        for &id in listed.iter().chain(others) {
            count += usize::from(self.fits(id, value) == verdict);
            if count == enough {
                break;
            }
        }
        count
    }

    /// A circle of references demands nothing more the second time around.
    fn fits_target(&mut self, id: SchemaId, value: Node<'_>) -> bool {
        let key = (id, value.id());
        if let Some(&(verdict, _)) = self.verdicts.get(&key) {
            return verdict;
        }
        if !self.follow(key) {
            return true;
        }
        let before = self.budget.spent();
        let verdict = self.fits(id, value);
        self.unfollow();
        self.remember(key, verdict, self.budget.spent() - before);
        verdict
    }

    /// Notes that a reference is being followed for a value. False if it already is.
    pub(super) fn follow(&mut self, (id, value): (SchemaId, usize)) -> bool {
        if !self.schema.may_loop {
            return true;
        }
        let mut here = self.open.iter().rev().take_while(|(_, other)| *other == value);
        self.budget.spend(here.clone().count() / 8);
        let is_new = !here.any(|(other, _)| *other == id);
        self.open.extend(is_new.then_some((id, value)));
        is_new
    }

    pub(super) fn unfollow(&mut self) {
        self.open.pop();
    }

    fn remember(&mut self, key: (SchemaId, usize), verdict: bool, steps: usize) {
        if steps < self.min_verdict_steps {
            return;
        }
        self.verdicts.insert(key, (verdict, steps));
        while self.verdicts.len() >= MAX_VERDICTS && self.budget.spend(MAX_VERDICTS) {
            self.min_verdict_steps *= 2;
            self.verdicts.retain(|_, (_, steps)| *steps >= self.min_verdict_steps);
        }
    }
}

/// The branches that have to be tried, in two parts.
pub(super) fn candidates<'r>(rule: &'r Rule, value: Node<'_>) -> [&'r [SchemaId]; 2] {
    match rule {
        Rule::AnyOf(branches) | Rule::OneOf(branches) => branches.candidates(value),
        _ => [rule.branches(), &[]],
    }
}

/// For a rule that has no subschema. One for another kind of value demands nothing.
fn holds_alone(rule: &Rule, value: Node<'_>, budget: &Budget) -> bool {
    let kind = JsonType::of(value);
    match rule {
        Rule::Type(kinds) => kinds.iter().any(|kind| kind.includes(value)),
        Rule::Listed { choices, composites, .. } => match Canonical::of(value) {
            Some(scalar) => choices.contains(&scalar),
            None => composites.iter().any(|it| budget.spend(1) && equals(value, it)),
        },
        Rule::Bound { limit, allowed, .. } => {
            kind != JsonType::Number
                || Number::of(value).is_some_and(|it| allowed(it.compare(*limit)))
        }
        Rule::Size { of, limit, allowed, .. } => kind != *of || allowed(size(value).cmp(limit)),
        Rule::Required(required) => kind != JsonType::Object || required.are_in(value),
        Rule::Unique => kind != JsonType::Array || !has_repeated_item(value, budget),
        _ => false,
    }
}

impl Required {
    pub(super) fn are_in(&self, object: Node<'_>) -> bool {
        let present = object.children().filter(|it| self.names.contains(&*it.name()));
        present.take(self.names.len()).count() == self.names.len()
    }
}

fn size(value: Node<'_>) -> u64 {
    value.text().map_or_else(|| value.children().count(), |text| text.chars().count()) as u64
}
