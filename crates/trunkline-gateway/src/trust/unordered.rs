//! A definition with its unordered lists sorted, so that two which mean the same are equal.
//!
//! Servers build `required` and `enum` from sets and hash maps, in another order at each start.

use trunkline::wire::{Object, Raw};

use super::ItemKind;
use super::canonical::{self, Node};
use super::position::Position;

/// The SHA-256 of a [canonical](canonical::text) text, whatever the order of its unordered lists.
pub(crate) fn digest(kind: ItemKind, text: &str) -> String {
    let Ok(value) = Raw::parse(text) else { return canonical::digest(text.as_bytes()) };
    let sorted = sort(&value, Position::of(kind), 0, !text.lines().any(refers_by_position));
    drop(value);
    canonical::digest(canonical::text(&sorted).as_bytes())
}

/// A reference such as `#/anyOf/0` makes the order of branches matter.
fn refers_by_position(line: &str) -> bool {
    let reference = line.trim_start().strip_prefix("\"$ref\": ");
    let is_position = |part: &str| part.starts_with(|c: char| c.is_ascii_digit() || c == '%');
    reference.is_some_and(|it| it.split('/').any(is_position))
}

/// A set of names that a server has joined with commas, such as the fields that a search returns.
/// A few may be a pair or a triple, whose order counts.
fn sorted_names(text: &str) -> Option<String> {
    const MIN_NAMES: usize = 4;
    let is_name = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let mut names: Vec<_> = text.split(',').collect();
    names.sort_unstable();
    (names.len() >= MIN_NAMES && names.iter().all(is_name)).then(|| names.join(","))
}

fn sort(value: &Raw, position: Position, depth: usize, sorts_branches: bool) -> Raw {
    let has_parts = !matches!(position, Position::Data | Position::Default);
    match canonical::open(value, depth) {
        Node::Text(text) if position == Position::Default => {
            sorted_names(&text).as_deref().unwrap_or(&text).into()
        }
        Node::Object(members) if has_parts => {
            // `enumNames` and its like go with `enum` by position.
            let labels_enum = |(key, value): &(String, Raw)| {
                key != "enum" && key.to_lowercase().contains("enum") && value.items().is_some()
            };
            let is_schema = matches!(position, Position::Schema(_));
            let has_labels = is_schema && members.iter().any(labels_enum);
            let is_set = is_schema
                && members.iter().any(|(key, it)| key == "uniqueItems" && it.json() == "true");
            let member = |(key, value): &(String, Raw)| {
                let position = match &**key {
                    "enum" if has_labels => Position::Data,
                    "default" if is_set => Position::Set,
                    _ => position.member(key),
                };
                (key.clone(), sort(value, position, depth + 1, sorts_branches))
            };
            members.iter().map(member).collect::<Object>().into()
        }
        Node::Array(items) if has_parts => {
            let item = |item| sort(item, position.item(), depth + 1, sorts_branches);
            let mut items: Vec<_> = items.iter().map(item).collect();
            if matches!(position, Position::Set | Position::Arguments)
                || (matches!(position, Position::Branches(_)) && sorts_branches)
            {
                items.sort_by_cached_key(canonical::text);
            }
            Raw::from_iter(items)
        }
        _ => value.clone(),
    }
}
