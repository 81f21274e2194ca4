//! Coerces arguments that don't fit their schema: `"5"` becomes 5, and `null` counts as left out.
//!
//! The work is done on JSON text, so that no number passes through a float.

use serde_json::Value;

use super::keywords::kind_of;
use super::mend_hints::{
    is_another_variant, listed, names, required_defaults, width, without_unmet_branches,
};
use super::{Compiled, LenientSchema, Unchecked};
use crate::Result;
use crate::schema::limits::{budget_for, out_of_steps};
use crate::schema::plain::JsonType;
use crate::schema::walk::one_or_many;
use crate::schema::{Resolver, Shape, invalid};
use crate::wire::{Child, Node, Raw, Tree};
use crate::work::Budget;

/// What looking at a subschema costs, and decoding a byte of the schema.
const STEPS_PER_SUBSCHEMA: usize = 8;
const STEPS_PER_BYTE: usize = 2;
/// Defaults, and JSON in strings, may each take twice the arguments' size and this much more.
const SPARE_BYTES: usize = 1 << 20;
/// How deeply references and branches are followed, which also ends a cycle.
const MAX_CHAIN: usize = 32;
const AMBIGUOUS: &str = "JSON in a string has a repeated or reserved key, half of a surrogate pair, \
    or a number out of range";

/// What [`LenientSchema::mend`] made of some arguments.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mended {
    /// What to use in their place, if a string among them was converted.
    pub converted: Option<Raw>,
    /// If they fit now, what among them wasn't really checked. The error is that of
    /// [`Schema::check`](crate::schema::Schema::check).
    pub fit: Result<Unchecked>,
}

impl LenientSchema {
    /// Checks arguments, and corrects common mistakes if they don't fit as they are.
    ///
    /// Where the schema doesn't allow a string, and does allow the JSON that it spells, it becomes
    /// that JSON. A `null` for an optional member stays, and is checked as if it weren't there.
    /// A required member that has a `default` may be left out.
    pub fn mend(&self, arguments: &Raw) -> Mended {
        let compiled = match self.compiled() {
            Ok(compiled) => compiled,
            Err(interrupted) => return Mended { converted: None, fit: Err(interrupted) },
        };
        let (converted, fit) = match compiled.validator.fits(arguments.json()) {
            Ok(Some(texts)) => (None, Ok(texts)),
            Err(why) => (None, Err(why)),
            Ok(None) => match compiled.correct(arguments, self.nesting) {
                Ok((sent, checked)) => {
                    let fit = compiled.validator.check(&checked);
                    drop(checked);
                    match sent.map(|json| Raw::parse(&json)).transpose() {
                        Ok(converted) => (converted, fit),
                        Err(error) => (None, Err(error.to_string())),
                    }
                }
                Err(why) => (None, Err(why)),
            },
        };
        let fit = fit.map(|texts| Unchecked { texts, ..compiled.unchecked.clone() });
        Mended { converted, fit: fit.map_err(invalid) }
    }
}

impl Compiled {
    /// Gives what to send, if something was converted, and what to check.
    fn correct(&self, arguments: &Raw, nesting: usize) -> Result<(Option<String>, String), String> {
        let (json, budget) = (arguments.json(), budget_for(arguments.json()));
        if !budget.spend(STEPS_PER_BYTE * self.usable.json().len()) {
            return Err(out_of_steps(&budget));
        }
        let root: Value = self.usable.decode().unwrap_or_default();
        let mut mender = Mender {
            resolver: Resolver::new(&root),
            nesting,
            budget: &budget,
            max_bytes: 2 * json.len() + SPARE_BYTES,
            nested_bytes: 0,
            sent: String::with_capacity(json.len()),
            checked: String::with_capacity(json.len()),
            has_converted: false,
        };
        let why = match mender.whole(arguments, &Shape::of(&root), 0) {
            _ if budget.is_stopped() => out_of_steps(&budget),
            Ok(()) => return Ok((mender.has_converted.then_some(mender.sent), mender.checked)),
            Err(why) => return Err(why),
        };
        // They may be wrong in a way that no correction helps with.
        let fault = self.validator.check(json).err().unwrap_or_default();
        Err(format!("{fault}. Nothing was corrected, since {why}"))
    }
}

/// Once its budget is stopped, what it has written is of no use.
struct Mender<'a> {
    resolver: Resolver<'a>,
    nesting: usize,
    budget: &'a Budget,
    max_bytes: usize,
    /// Of the converted strings that are being read, each within the one before.
    nested_bytes: usize,
    sent: String,
    /// `sent` without the nulls that count as left out, and with the defaults of required members.
    checked: String,
    has_converted: bool,
}

impl<'a> Mender<'a> {
    /// Mends a JSON text. Parsing it refuses what JSON parsers disagree on.
    fn whole(&mut self, value: &Raw, shape: &Shape<'a>, depth: usize) -> Result<(), String> {
        if value.nests_deeper_than(self.nesting.saturating_sub(depth)) {
            return Err(format!("the arguments nest more than {} levels", self.nesting));
        }
        // The string may be a secret, and the parser's message quotes a key.
        let tree = Tree::of(value.json(), self.budget).map_err(|_| AMBIGUOUS)?;
        self.value(tree.root(), shape, depth)
    }

    fn value(&mut self, value: Node<'_>, shape: &Shape<'a>, depth: usize) -> Result<(), String> {
        let converted = match JsonType::of(value) {
            _ if shape.subschemas().is_empty() => None,
            JsonType::Object => return self.object(value, shape, depth),
            JsonType::Array => return self.array(value, shape, depth),
            _ => value.text().and_then(|text| self.converted(&text, shape)),
        };
        let Some(converted) = converted else {
            self.write(value.json());
            return Ok(());
        };
        self.has_converted = true;
        self.nested_bytes += converted.json().len();
        self.make_room(self.nested_bytes)?;
        self.whole(&converted, shape, depth)?;
        self.nested_bytes -= converted.json().len();
        Ok(())
    }

    fn object(&mut self, object: Node<'_>, shape: &Shape<'a>, depth: usize) -> Result<(), String> {
        self.spend_with_lists(shape);
        let shape = shape.without(|schema| is_another_variant(schema, object));
        let mut defaults = required_defaults(&shape);
        let possible = without_unmet_branches(&shape, object);
        self.write("{");
        for member in object.children() {
            let name = &*member.name();
            let own = self.member(&shape, name);
            let is_left_out = JsonType::of(member.value) == JsonType::Null
                && self.spend_with_lists(&shape)
                && self.is_optional(&shape, name, &own);
            start_member(&mut self.sent, member.key.json());
            if is_left_out {
                self.sent += "null";
            } else {
                defaults.remove(name);
                start_member(&mut self.checked, member.key.json());
                // A string that only a branch which can't fit allows is converted too.
                let narrow = possible.as_ref().map(|possible| self.member(possible, name));
                let narrow = narrow.filter(|it| !it.written().is_empty());
                self.value(member.value, narrow.as_ref().unwrap_or(&own), depth + 1)?;
            }
        }
        for (name, default) in defaults {
            start_member(&mut self.checked, Raw::from(name).json());
            self.checked += &default.to_string();
            self.make_room(self.checked.len())?;
        }
        self.write("}");
        Ok(())
    }

    fn array(&mut self, array: Node<'_>, shape: &Shape<'a>, depth: usize) -> Result<(), String> {
        let positions = shape.positions();
        let rest = self.part(shape, || shape.item(positions));
        self.write("[");
        for Child { index, value, .. } in array.children() {
            self.write(if index == 0 { "" } else { "," });
            let own = (index < positions).then(|| self.part(shape, || shape.item(index)));
            self.value(value, own.as_ref().unwrap_or(&rest), depth + 1)?;
        }
        self.write("]");
        Ok(())
    }

    fn member(&self, object: &Shape<'a>, name: &str) -> Shape<'a> {
        let patterns = object.each("patternProperties").map(width).sum::<usize>();
        self.budget.spend(patterns.saturating_mul(1 + name.len()));
        self.part(object, || object.member(name))
    }

    /// Finds the shape of a member or an item, and counts what that costs.
    fn part(&self, whole: &Shape<'a>, find: impl FnOnce() -> Shape<'a>) -> Shape<'a> {
        let is_affordable = self.budget.spend(STEPS_PER_SUBSCHEMA * whole.subschemas().len());
        let part = if is_affordable { find() } else { Shape::default() };
        self.budget.spend(part.subschemas().iter().map(|it| STEPS_PER_SUBSCHEMA + width(it)).sum());
        part
    }

    /// Whether a `null` for this member counts as left out. For a required member that can't be
    /// null, that only changes the error message.
    fn is_optional(&mut self, object: &Shape<'a>, name: &str, member: &Shape<'a>) -> bool {
        // A branch that only requires it is one choice among members, as in "`id` or `name`".
        let is_a_choice = |schema: &Value| {
            let mut branches =
                object.each("anyOf").chain(object.each("oneOf")).flat_map(one_or_many);
            schema["properties"].get(name).is_none() && branches.any(|it| std::ptr::eq(it, schema))
        };
        let is_required = object.subschemas().iter().any(|schema| {
            one_or_many(&schema["required"]).iter().any(|it| it == name) && !is_a_choice(schema)
        });
        !member.written().is_empty()
            && (!is_required || self.spend_with_lists(member) && self.refuses(member, &Value::Null))
    }

    fn converted(&mut self, text: &str, shape: &Shape<'a>) -> Option<Raw> {
        let names = |kind: &str| {
            shape.types().any(|it| it == kind || (it, kind) == ("integer", "number"))
                || listed(shape).any(|it| kind_of(it) == kind)
        };
        let kind = match text.trim_start().bytes().next()? {
            b'{' => "object",
            b'[' => "array",
            b't' | b'f' | b'T' | b'F' => "boolean",
            b'n' => "null",
            b'-' | b'0'..=b'9' => "number",
            _ => return None,
        };
        if !self.spend_with_lists(shape) || !names(kind) || !self.refuses(shape, &text.into()) {
            return None;
        }
        if kind == "boolean" { Raw::parse(&text.to_lowercase()) } else { Raw::parse(text) }.ok()
    }

    /// Whether a string or null can't stand here, by the types and values that are listed.
    fn refuses(&mut self, shape: &Shape<'a>, value: &Value) -> bool {
        shape.written().iter().any(|schema| self.is_refused_by(schema, value, MAX_CHAIN))
            && !shape.subschemas().iter().any(|schema| names(schema, value) == Some(true))
    }

    fn is_refused_by(&mut self, schema: &'a Value, value: &Value, depth_left: usize) -> bool {
        let steps = STEPS_PER_SUBSCHEMA + width(schema) + width(&schema["enum"]);
        if depth_left == 0 || !self.budget.spend(steps) {
            return false;
        }
        let targets = self.resolver.references(schema).flat_map(|it| it.targets);
        let parts = Vec::from_iter(targets.chain(schema["allOf"].as_array().into_iter().flatten()));
        let mut refuses = |inner| self.is_refused_by(inner, value, depth_left - 1);
        *schema == false
            || names(schema, value) == Some(false)
            || parts.into_iter().any(&mut refuses)
            || ["anyOf", "oneOf"].into_iter().any(|keyword| {
                schema[keyword].as_array().is_some_and(|it| it.iter().all(&mut refuses))
            })
    }

    /// Counts a look at each subschema, and at what its keywords list.
    fn spend_with_lists(&self, shape: &Shape<'_>) -> bool {
        let keywords = shape.subschemas().iter().filter_map(|it| it.as_object()).flatten();
        let listed =
            keywords.filter(|(keyword, _)| !["$defs", "definitions"].contains(&&***keyword));
        let steps: usize = listed.map(|(_, value)| 1 + width(value)).sum();
        self.budget.spend(steps + STEPS_PER_SUBSCHEMA * shape.subschemas().len())
    }

    fn make_room(&self, bytes: usize) -> Result<(), String> {
        (bytes <= self.max_bytes).then_some(()).ok_or_else(|| {
            format!(
                "correcting the arguments takes more than the limit of {} bytes; \
                 send them as the schema has them",
                self.max_bytes
            )
        })
    }

    fn write(&mut self, json: &str) {
        self.sent += json;
        self.checked += json;
    }
}

fn start_member(json: &mut String, key: &str) {
    *json += if json.ends_with('{') { "" } else { "," };
    *json += key;
    *json += ":";
}
