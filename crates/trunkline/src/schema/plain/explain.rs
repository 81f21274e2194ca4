//! Error messages for a plain schema, worded as `jsonschema`'s are.

use std::collections::HashSet;

use super::check::{Checker, child_schemas};
use super::value::JsonType;
use super::{ROOT, Rule, SchemaId};
use crate::schema::faults::{self, MAX_SHOWN, UNEXPLAINED};
use crate::wire::{Node, excerpt};

/// Subschemas that may be entered. Each alternative has faults of its own, and those of a recursive
/// schema double with each level.
const MAX_STEPS: usize = 400;

/// Bytes that may be read if each step reads the whole value.
const MAX_BYTES: usize = 256 << 20;

/// `size` is the length of the value's text.
pub(super) fn faults(checker: Checker<'_>, value: Node<'_>, size: usize) -> String {
    let mut explainer = Explainer { checker, steps_left: MAX_STEPS.min(MAX_BYTES / size.max(1)) };
    match explainer.of_schema(ROOT, FieldValue { value, field: "" }, MAX_SHOWN + 1) {
        Some(found) if !explainer.checker.gave_up() => faults::list(found.into_iter()),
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
            if found.len() < wanted && !self.checker.holds(rule, at.value) {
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
            Rule::AllOf(_) | Rule::Ref(_) => {
                for &id in rule.branches() {
                    if found.len() < wanted && !self.checker.fits(id, value) {
                        found.extend(self.of_schema(id, at, wanted - found.len())?);
                    }
                }
            }
            Rule::AnyOf(ids) | Rule::OneOf(ids)
                if !ids.iter().any(|id| self.checker.fits(*id, value)) =>
            {
                for &id in ids.iter().take(MAX_SHOWN) {
                    found.extend(self.of_schema(id, at, 1)?.into_iter().next());
                }
                return Some(vec![faults::alternatives(found.into_iter())]);
            }
            Rule::Required { in_order, .. } => return Some(missing(in_order, value, field)),
            _ => found.push(describe(rule, field)),
        }
        Some(found)
    }

    fn of_children(&mut self, rule: &Rule, at: FieldValue<'_>, wanted: usize) -> Faults {
        let FieldValue { value, field } = at;
        let (mut found, mut unexpected) = (Vec::new(), Vec::new());
        for (id, index, child) in child_schemas(rule, value) {
            if found.len() >= wanted {
                break;
            }
            let is_other = matches!(rule, Rule::Members(members) if members.others == Some(id));
            if is_other && matches!(self.checker.rules(id), [Rule::Never]) {
                unexpected.push(child.key());
            } else if !self.checker.fits(id, child) {
                let field = match JsonType::of(value) {
                    JsonType::Object => child_path(field, child.key()),
                    _ => child_path(field, &index.to_string()),
                };
                let at = FieldValue { value: child, field: &field };
                found.extend(self.of_schema(id, at, wanted - found.len())?);
            }
        }
        found.extend(not_allowed(&unexpected, field));
        Some(found)
    }
}

fn child_path(field: &str, key: &str) -> String {
    let dot = if field.is_empty() { "" } else { "." };
    excerpt(&format!("{field}{dot}{}", excerpt(key))).into_owned()
}

fn missing(required: &[String], object: Node<'_>, field: &str) -> Vec<String> {
    let present: HashSet<_> = object.children().map(Node::key).collect();
    let absent = required.iter().filter(|name| !present.contains(name.as_str()));
    let fault = |name: &String| format!("`{}` is required", child_path(field, name));
    absent.take(MAX_SHOWN + 1).map(fault).collect()
}

fn not_allowed(keys: &[&str], field: &str) -> Option<String> {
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
    let name = if field.is_empty() { "the value".into() } else { format!("`{field}`") };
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
