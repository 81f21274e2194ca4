//! Finds the arguments that a tool's schema marks as secret. A mark in any branch counts. A value
//! with the wrong type or name next to a mark is hidden too, since it may be the secret, misplaced.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use trunkline::schema::{Resolver, Shape};
use trunkline::wire::{Object, Raw};
use trunkline::{Limits, work};

use crate::REDACTED;
use crate::names::can_be_secret;

/// The [work] of decoding a schema and walking it.
const STEPS_PER_BYTE: usize = 4;

/// Which of a tool's arguments are secret: those marked `writeOnly` or `"format": "password"`, and
/// those behind a reference that can't be followed. The default marks none.
#[derive(Debug, Clone, Default)]
pub struct SecretSchema(Option<Arc<MarkedSchema>>);

/// A tree takes many times the memory of its text, so it is kept only for a tool that is called.
#[derive(Debug)]
struct MarkedSchema {
    text: Raw,
    marks: OnceLock<Marks>,
}

#[derive(Debug)]
struct Marks {
    /// Boxed, so that its address is stable.
    schema: Box<Value>,
    /// The addresses of the parts of `schema` that have a mark, or lead to one.
    holders: HashSet<usize>,
}

/// A position in a tool's arguments, for walking them alongside a [`SecretSchema`].
#[derive(Debug, Default)]
pub struct SecretPlace<'a>(Option<Box<NearMark<'a>>>);

/// A place with a mark at it, below it or beside it.
#[derive(Debug)]
struct NearMark<'a> {
    marks: &'a Marks,
    shape: Shape<'a>,
    is_secret: bool,
    holds_mark: bool,
}

impl SecretSchema {
    /// Reads a tool's `inputSchema`, once for all its calls.
    pub fn of(input_schema: &Raw) -> Self {
        let hints = ["writeOnly", "password", "$ref", "Ref", "\\u"];
        if !hints.iter().any(|hint| input_schema.json().contains(hint)) {
            return Self::default();
        }
        match input_schema.decode() {
            Ok(schema) if holders(&schema).is_empty() => Self::default(),
            Ok(_) => Self::marked(input_schema.clone()),
            Err(_) => Self::unknown(),
        }
    }

    /// For a tool whose schema isn't known, so that any of its arguments may be a secret.
    pub fn unknown() -> Self {
        Self::marked(json!({ "writeOnly": true }).into())
    }

    fn marked(text: Raw) -> Self {
        Self(Some(Arc::new(MarkedSchema { text, marks: OnceLock::new() })))
    }

    /// Whether no argument is marked.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The place of `arguments` as a whole. `None` if nothing of them may be shown, since they are
    /// a text or a list where an object with a secret belongs, or if the [work] is interrupted.
    #[inline]
    pub fn root(&self, arguments: &Raw) -> Option<SecretPlace<'_>> {
        let Some(schema) = &self.0 else { return Some(SecretPlace::default()) };
        let marks = schema.marks()?;
        let json = arguments.json();
        let is_misshapen = json.starts_with(['"', '[']) && json.len() > "[]".len();
        (!is_misshapen).then(|| marks.place(Shape::with_conditions(&marks.schema), false, true))
    }

    /// The arguments with [`REDACTED`] for each secret, and those secrets. `None` if there is none.
    pub fn hide(&self, arguments: &Raw) -> Option<(Raw, Vec<Raw>)> {
        let Some(root) = self.root(arguments) else {
            return Some((REDACTED.into(), vec![arguments.clone()]));
        };
        let mut hidden = Vec::new();
        let shown = root.hide_parts(arguments, 0, &mut hidden);
        (!hidden.is_empty()).then_some((shown, hidden))
    }
}

impl MarkedSchema {
    fn marks(&self) -> Option<&Marks> {
        self.marks.get().or_else(|| {
            work::spend(STEPS_PER_BYTE * self.text.json().len()).ok()?;
            // Built outside the lock, so that no serving thread waits for another thread.
            let marks = Marks::of(&self.text);
            Some(self.marks.get_or_init(|| marks))
        })
    }
}

impl Marks {
    fn of(text: &Raw) -> Self {
        let schema = Box::new(text.decode().unwrap_or_else(|_| json!({ "writeOnly": true })));
        Self { holders: holders(&schema), schema }
    }

    fn place<'a>(
        &'a self,
        shape: Shape<'a>,
        in_secret: bool,
        is_expected: bool,
    ) -> SecretPlace<'a> {
        let holds_mark = shape.subschemas().iter().any(|it| self.holders.contains(&address(it)));
        let is_secret = in_secret
            || marks_secret(&shape)
            || !shape.is_complete()
            || !(is_expected || holds_mark);
        SecretPlace(Some(Box::new(NearMark { marks: self, shape, is_secret, holds_mark })))
    }
}

impl<'a> SecretPlace<'a> {
    /// Whether `value` must not be shown here. `true`, `false` and `null` give nothing away.
    #[inline]
    pub fn hides(&self, value: &Raw) -> bool {
        let Some(place) = &self.0 else { return false };
        can_be_secret(value.json()) && (place.is_secret || !place.fits(value.json()))
    }

    /// The place of an object's member. One that isn't declared may be a marked one, misspelt.
    #[inline]
    pub fn member(&self, name: &str) -> Self {
        let Some(place) = self.with_marked_parts() else { return Self::default() };
        place.marks.place(place.shape.member(name), place.is_secret, place.shape.declares(name))
    }

    /// The place of an array's item.
    #[inline]
    pub fn item(&self, index: usize) -> Self {
        let Some(place) = self.with_marked_parts() else { return Self::default() };
        let shape = place.shape.item(index);
        let is_expected = !shape.subschemas().is_empty();
        place.marks.place(shape, place.is_secret, is_expected)
    }

    #[inline]
    fn with_marked_parts(&self) -> Option<&NearMark<'a>> {
        self.0.as_deref().filter(|place| place.is_secret || place.holds_mark)
    }

    fn hide_parts(&self, value: &Raw, depth: usize, hidden: &mut Vec<Raw>) -> Raw {
        let mut part = |place: Self, value: &Raw| {
            if place.hides(value) || depth > Limits::MAX_NESTING {
                hidden.push(value.clone());
                return REDACTED.into();
            }
            place.hide_parts(value, depth + 1, hidden)
        };
        if self.with_marked_parts().is_none() {
            value.clone()
        } else if let Some(object) = value.object() {
            let members = object.iter().map(|(name, it)| (name, part(self.member(name), it)));
            members.collect::<Object>().into()
        } else if let Some(items) = value.items() {
            items.iter().enumerate().map(|(index, it)| part(self.item(index), it)).collect()
        } else {
            value.clone()
        }
    }
}

impl NearMark<'_> {
    /// Whether a value has the type that the schema expects. An unexpected object or array next to
    /// a mark may be the secret, one level too deep.
    fn fits(&self, json: &str) -> bool {
        let shape = &self.shape;
        let allows = |kind| shape.types().next().is_none() || shape.types().any(|it| it == kind);
        let has_members = || shape.declared().next().is_some() || shape.describes_other_members();
        let has_items = || !shape.item(0).subschemas().is_empty();
        match json.as_bytes().first() {
            Some(b'{') => allows("object") && (!self.holds_mark || has_members()),
            Some(b'[') => allows("array") && (!self.holds_mark || has_items()),
            _ => !self.holds_mark,
        }
    }
}

/// Whether a schema marks this place as a secret.
pub fn marks_secret(shape: &Shape<'_>) -> bool {
    shape.subschemas().iter().any(|schema| is_marked(schema))
}

fn is_marked(schema: &Value) -> bool {
    schema["writeOnly"] == true || schema["format"] == "password"
}

/// The parts of `schema` that have a mark or lead to one. A reference may point anywhere, so every
/// object is treated as a schema.
fn holders(schema: &Value) -> HashSet<usize> {
    let resolver = Resolver::new(schema);
    let (mut unread, mut marked) = (vec![schema], Vec::new());
    let mut reached_from = HashMap::<_, Vec<_>>::new();
    while let Some(value) = unread.pop() {
        let members = value.as_object().into_iter().flat_map(|members| members.values());
        let parts = members.chain(value.as_array().into_iter().flatten());
        let mut next: Vec<_> = parts.filter(|it| it.is_object() || it.is_array()).collect();
        unread.extend(&next);
        let mut is_secret = is_marked(value);
        for reference in resolver.references(value) {
            is_secret |= reference.targets.is_empty();
            next.extend(reference.targets);
        }
        marked.extend(is_secret.then(|| address(value)));
        next.iter()
            .for_each(|it| reached_from.entry(address(it)).or_default().push(address(value)));
    }
    let mut holders = HashSet::new();
    while let Some(holder) = marked.pop() {
        holders.insert(holder);
        marked.extend(reached_from.remove(&holder).into_iter().flatten());
    }
    holders
}

fn address(schema: &Value) -> usize {
    std::ptr::from_ref(schema).addr()
}
