//! Error messages of the built-in validator, worded as `jsonschema`'s are.

use std::collections::HashSet;

use super::check::Checker;
#[cfg(feature = "full-schema")]
use super::extended::Extended;
use super::value::JsonType;
use super::{ROOT, Required, Rule, SchemaId};
use crate::schema::faults::{self, MAX_SHOWN, UNEXPLAINED};
use crate::wire::{Child, Node, excerpt};

/// Subschemas that may be entered. Each alternative has faults of its own, and those of a recursive
/// schema double with each level.
const MAX_STEPS: usize = 400;

/// More keys than a message has room for.
const MAX_UNEXPECTED: usize = 100;

pub(super) fn faults(checker: Checker<'_>, value: Node<'_>) -> String {
    let mut explainer = Explainer { checker, steps_left: MAX_STEPS };
    match explainer.of_schema(ROOT, FieldValue { value, field: "" }, MAX_SHOWN + 1) {
        Some(found) if !found.is_empty() && !explainer.checker.budget.is_stopped() => {
            faults::list(found.into_iter())
        }
        _ => UNEXPLAINED.into(),
    }
}

/// A value, and the path to it.
#[derive(Clone, Copy)]
struct FieldValue<'a> {
    value: Node<'a>,
    field: &'a str,
}

/// `None` when the steps run out.
type Faults = Option<Vec<String>>;

struct Explainer<'s> {
    checker: Checker<'s>,
    steps_left: usize,
}

impl Explainer<'_> {
    /// The first faults of a value. It stops looking once it has `wanted`.
    fn of_schema(&mut self, id: SchemaId, at: FieldValue<'_>, wanted: usize) -> Faults {
        self.steps_left = self.steps_left.checked_sub(1)?;
        let mut found = Vec::new();
        for rule in self.checker.rules(id) {
            // Looking at the children finds out just the same.
            let has_children = matches!(rule, Rule::Members(_) | Rule::Items { .. });
            if found.len() < wanted && (has_children || !self.checker.holds(rule, at.value)) {
                found.extend(self.of_rule(rule, at, wanted - found.len())?);
            }
        }
        Some(found)
    }

    fn of_rule(&mut self, rule: &Rule, at: FieldValue<'_>, wanted: usize) -> Faults {
        let FieldValue { value, field } = at;
        let mut found = Vec::new();
        match rule {
            Rule::Members(_) | Rule::Items { .. } => return self.of_children(rule, at, wanted),
            Rule::AllOf(ids) => return self.of_each(ids, at, wanted),
            Rule::Ref(id) => {
                if self.checker.follow((*id, value.id())) {
                    found = self.of_schema(*id, at, wanted)?;
                    self.checker.unfollow();
                }
            }
            Rule::AnyOf(branches) | Rule::OneOf(branches)
                if !branches.all.iter().any(|id| self.checker.fits(*id, value)) =>
            {
                for &id in branches.all.iter().take(MAX_SHOWN) {
                    found.extend(self.of_schema(id, at, 1)?.into_iter().next());
                }
                return Some(vec![faults::alternatives(found.into_iter())]);
            }
            Rule::Required(required) => return Some(missing(required, value, field)),
            #[cfg(feature = "full-schema")]
            Rule::Extended(extended) => return self.of_extended(rule, extended, at, wanted),
            _ => found.push(describe(rule, field)),
        }
        Some(found)
    }

    fn of_each(&mut self, ids: &[SchemaId], at: FieldValue<'_>, wanted: usize) -> Faults {
        let mut found = Vec::new();
        for &id in ids {
            if found.len() < wanted && !self.checker.fits(id, at.value) {
                found.extend(self.of_schema(id, at, wanted - found.len())?);
            }
        }
        Some(found)
    }

    fn of_children<'a>(&mut self, rule: &Rule, at: FieldValue<'a>, wanted: usize) -> Faults {
        let FieldValue { value, field } = at;
        let is_object = JsonType::of(value) == JsonType::Object;
        let (mut misfits, mut unexpected) = (Vec::new(), Vec::new());
        let mut visit = |checker: &mut Checker<'_>, id, child: Child<'a>| {
            let is_other = !matches!(rule, Rule::Members(members) if members.others != Some(id));
            if is_object && is_other && matches!(checker.rules(id), [Rule::Never]) {
                unexpected.push(excerpt(&child.name()).into_owned());
            } else if !checker.fits(id, child.value) {
                misfits.push((id, child));
            }
            misfits.len() < wanted && unexpected.len() < MAX_UNEXPECTED
        };
        match rule {
            #[cfg(feature = "full-schema")]
            Rule::Extended(rule) => self.checker.each_unevaluated(rule, value, &mut visit),
            _ => self.checker.each_child(rule, value, &mut visit),
        };
        let mut found = Vec::new();
        for (id, child) in misfits {
            if found.len() < wanted {
                let key = if is_object { child.name() } else { child.index.to_string().into() };
                let at = FieldValue { value: child.value, field: &child_path(field, &key) };
                found.extend(self.of_schema(id, at, wanted - found.len())?);
            }
        }
        found.extend(not_allowed(&unexpected, field));
        Some(found)
    }

    #[cfg(feature = "full-schema")]
    fn of_extended(
        &mut self,
        rule: &Rule,
        extended: &Extended,
        at: FieldValue<'_>,
        wanted: usize,
    ) -> Faults {
        let FieldValue { value, field } = at;
        let fault = match extended {
            Extended::MultipleOf(_, divisor) => format!("is not a multiple of {divisor}"),
            Extended::Pattern(pattern) => format!("does not match \"{}\"", pattern.source),
            Extended::Names(id) => {
                let wrong = value.children().find(|it| !self.checker.fits(*id, it.key))?;
                format!("has the key '{}', which 'propertyNames' refuses", excerpt(&wrong.name()))
            }
            Extended::Contains { min, max, .. } => {
                let range = max.map_or(format!("at least {min}"), |max| format!("{min} to {max}"));
                format!("must have {range} of the items that 'contains' describes")
            }
            Extended::DependentRequired(table) => {
                let each = self.checker.dependents(table, value).into_iter();
                return Some(each.flat_map(|it| missing(it, value, field)).take(wanted).collect());
            }
            Extended::DependentSchemas(table) => {
                let ids =
                    Vec::from_iter(self.checker.dependents(table, value).into_iter().copied());
                return self.of_each(&ids, at, wanted);
            }
            Extended::If { .. } => {
                let chosen = self.checker.chosen(extended, value)?;
                return self.of_schema(chosen, at, wanted);
            }
            Extended::Unevaluated { .. } => return self.of_children(rule, at, wanted),
        };
        Some(vec![format!("{} {fault}", name(field))])
    }
}

fn name(field: &str) -> String {
    if field.is_empty() { "the value".into() } else { format!("`{field}`") }
}

fn child_path(field: &str, key: &str) -> String {
    let dot = if field.is_empty() { "" } else { "." };
    excerpt(&format!("{field}{dot}{}", excerpt(key))).into_owned()
}

fn missing(required: &Required, object: Node<'_>, field: &str) -> Vec<String> {
    let names = object.children().map(Child::name);
    let present: HashSet<_> = names.filter(|it| required.names.contains(&**it)).collect();
    let absent = required.in_order.iter().filter(|name| !present.contains(name.as_str()));
    let fault = |name: &String| format!("`{}` is required", child_path(field, name));
    absent.take(MAX_SHOWN + 1).map(fault).collect()
}

fn not_allowed(keys: &[String], field: &str) -> Option<String> {
    let verb = match keys {
        [] => return None,
        [_] => "was",
        _ => "were",
    };
    let at = if field.is_empty() { String::new() } else { format!("`{field}`: ") };
    let keys = keys.join("', '");
    Some(format!("{at}Additional properties are not allowed ('{keys}' {verb} unexpected)"))
}

/// The fault of a value that breaks a rule as a whole.
fn describe(rule: &Rule, field: &str) -> String {
    let name = name(field);
    match rule {
        Rule::Type(kinds) => {
            let names: Vec<_> = kinds.iter().map(|kind| format!("{:?}", kind.name())).collect();
            let plural = if names.len() == 1 { "" } else { "s" };
            format!("{name} is not of type{plural} {}", names.join(", "))
        }
        Rule::Listed { fault, .. } | Rule::Bound { fault, .. } | Rule::Size { fault, .. } => {
            format!("{name} {fault}")
        }
        Rule::Unique => format!("{name} has non-unique elements"),
        Rule::OneOf(_) => format!(
            "{name} is valid under more than one of the schemas listed in the 'oneOf' keyword"
        ),
        Rule::Not(_) => format!("{name} is valid under the schema in the 'not' keyword"),
        _ => format!("False schema does not allow {name}"),
    }
}
