//! The mode `keep`: a changed definition, with its pinned text put back.
//!
//! Nothing here decides what is served. The result is served only if it then matches the pin like any other.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use trunkline::Limits;
use trunkline::schema::Shape;
use trunkline::wire::{Object, Raw, keys};

use super::position::{Position, SchemaRole};
use super::{ItemKind, canonical, input_schema};

/// The optional arguments that a server has added since its pin.
#[derive(Debug)]
pub(super) struct NewArguments {
    /// At any depth, in folded case.
    names: HashSet<String>,
    offered: Value,
    pinned: Value,
}

/// `offered` with the descriptions and titles of `pinned`, and without its new optional arguments.
/// The rest is the server's own, so the arguments stay in its order.
pub(super) fn restore(kind: ItemKind, offered: &Raw, pinned: &Raw) -> (Raw, Option<NewArguments>) {
    if offered.nests_deeper_than(Limits::MAX_NESTING) {
        return (offered.clone(), None);
    }
    let mut restorer = Restorer::default();
    let restored = restorer.value(offered, pinned, Position::of(kind));
    let schema = |definition: &Raw| {
        let schema = kind.list().and_then(|list| input_schema(list, &definition.object()?));
        schema.as_ref().map(canonical::to_value).unwrap_or_default()
    };
    let names = restorer.new_names;
    let new = (!names.is_empty()).then(|| NewArguments {
        names,
        offered: schema(offered),
        pinned: schema(&restored),
    });
    (restored, new)
}

#[derive(Default)]
struct Restorer {
    new_names: HashSet<String>,
}

impl Restorer {
    fn value(&mut self, offered: &Raw, pinned: &Raw, position: Position) -> Raw {
        match position {
            Position::Prose => return pinned.clone(),
            Position::Data | Position::Default | Position::Meta => return offered.clone(),
            Position::Set | Position::SetsByKey => return offered.clone(),
            _ => {}
        }
        if let Some((offered, pinned)) = offered.object().zip(pinned.object()) {
            return self.object(&offered, &pinned, position).into();
        }
        match offered.items().zip(pinned.items()) {
            Some((offered, pinned)) if position == Position::Arguments => {
                self.arguments(offered, &pinned)
            }
            Some((offered, pinned)) if offered.len() == pinned.len() => {
                let pinned = match position {
                    Position::Branches(_) => in_order_of(&offered, pinned),
                    _ => pinned,
                };
                let pairs = offered.iter().zip(&pinned);
                pairs
                    .map(|(offered, pinned)| self.value(offered, pinned, position.item()))
                    .collect()
            }
            _ => offered.clone(),
        }
    }

    fn object(&mut self, offered: &Object, pinned: &Object, position: Position) -> Object {
        let mut unmatched: HashMap<_, _> = pinned.iter().collect();
        let mut members = Vec::new();
        for (key, value) in offered.iter() {
            let restored = match unmatched.remove(key) {
                Some(pinned) => Some(self.value(value, pinned, position.member(key))),
                None => self.added(key, value, position),
            };
            members.extend(restored.map(|it| (key, it)));
        }
        let dropped =
            unmatched.into_iter().filter(|(key, _)| position.member(key) == Position::Prose);
        members.extend(dropped.map(|(key, text)| (key, text.clone())));
        members.into_iter().collect()
    }

    /// What stays of a member that the pin lacks.
    fn added(&mut self, key: &str, value: &Raw, parent: Position) -> Option<Raw> {
        let (position, nothing) = (parent.member(key), Raw::from(Object::new()));
        let rest = match (parent, position) {
            (_, Position::Prose) | (Position::Definitions(SchemaRole::Input), _) => return None,
            (Position::Properties(SchemaRole::Input), _) => {
                self.new_names.insert(keys::fold_case(key));
                return None;
            }
            (_, Position::Properties(_) | Position::Definitions(_) | Position::Annotations) => {
                self.value(value, &nothing, position)
            }
            (_, Position::Arguments) => {
                self.value(value, &Raw::from_iter::<[Raw; 0]>([]), position)
            }
            (Position::Schema(_), _) if key == "required" => value.clone(),
            _ => return Some(value.clone()),
        };
        (!matches!(&*canonical::text(&rest), "{}" | "[]")).then_some(rest)
    }

    /// A prompt's arguments, which are matched by name.
    fn arguments(&mut self, offered: Vec<Raw>, pinned: &[Raw]) -> Raw {
        let name = |argument: &Raw| Some(argument.object()?.text("name")?.into_owned());
        let pinned: HashMap<_, _> = pinned.iter().map(|it| (name(it), it)).collect();
        let restore = |argument: Raw| match (name(&argument), pinned.get(&name(&argument))) {
            (_, Some(pinned)) => Some(self.value(&argument, pinned, Position::Argument)),
            (Some(name), None) if !argument.object()?.is_true("required") => {
                self.new_names.insert(keys::fold_case(&name));
                None
            }
            _ => Some(argument),
        };
        offered.into_iter().filter_map(restore).collect()
    }
}

/// Branches may come in any order. Unchanged ones are matched first, and the rest by position.
fn in_order_of(offered: &[Raw], pinned: Vec<Raw>) -> Vec<Raw> {
    let mut indexes = HashMap::<_, Vec<_>>::new();
    for (index, branch) in offered.iter().enumerate() {
        indexes.entry(canonical::text(branch)).or_default().push(index);
    }
    let (mut ordered, mut rest) = (vec![None; offered.len()], Vec::new());
    for branch in pinned {
        match indexes.get_mut(&canonical::text(&branch)).and_then(Vec::pop) {
            Some(index) => ordered[index] = Some(branch),
            None => rest.push(branch),
        }
    }
    let mut rest = rest.into_iter();
    ordered.into_iter().filter_map(|branch| branch.or_else(|| rest.next())).collect()
}

impl NewArguments {
    /// Whether a server could find one of them in these arguments, however it is spelt.
    pub(super) fn are_in(&self, arguments: &Raw) -> bool {
        let [offered, pinned] = [&self.offered, &self.pinned].map(Shape::with_conditions);
        self.search(arguments, &offered, &pinned, 0)
    }

    fn search(&self, value: &Raw, offered: &Shape<'_>, pinned: &Shape<'_>, depth: usize) -> bool {
        if offered.subschemas().is_empty() && offered.is_complete() {
            return false;
        } else if depth > Limits::MAX_NESTING {
            return true;
        }
        if let Some(object) = value.object() {
            let declared: Vec<_> = offered.declared().map(|it| (keys::fold_case(it), it)).collect();
            // Counted, since one branch may gain a name that another had.
            let is_new = |name: &str| {
                let count = |shape: &Shape<'_>| {
                    shape.each("properties").filter(|named| named.get(name).is_some()).count()
                };
                count(offered) > count(pinned)
            };
            object.iter().any(|(key, value)| {
                let folded = keys::fold_case(key.trim());
                let search = |name| {
                    self.search(value, &offered.member(name), &pinned.member(name), depth + 1)
                };
                if pinned.declares(key) {
                    return is_new(key) || search(key);
                }
                let mut alike = declared.iter().filter(|(name, _)| *name == folded);
                (!offered.is_complete() && self.names.contains(&folded))
                    || alike.any(|(_, name)| is_new(name) || search(name))
                    || search(key)
            })
        } else if let Some(items) = value.items() {
            let mut items = items.iter().enumerate();
            items
                .any(|(at, item)| self.search(item, &offered.item(at), &pinned.item(at), depth + 1))
        } else {
            // Servers decode JSON in a string, and so may the gateway.
            let inner = value.text().and_then(|text| Raw::parse(&text).ok());
            inner.is_some_and(|inner| self.search(&inner, offered, pinned, depth + 1))
        }
    }
}
