//! Coerces arguments that don't fit their schema: `"5"` becomes 5, and `null` counts as left out.
//!
//! The work is done on JSON text, so that no number passes through a float.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::keywords::kind_of;
use super::{LenientSchema, Unchecked};
use crate::schema::plain::JsonType;
use crate::schema::walk::one_or_many;
use crate::schema::{Resolver, Shape};
use crate::wire::{Node, Raw, Tree};
use crate::{Error, Outcome, Result};

/// Subschemas that may be looked at for one call. Past that, the rest stays as it is.
const MAX_STEPS: usize = 1_000_000;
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
        let fit = |value: &Raw| {
            Ok(Unchecked { texts: self.schema.unmatched_texts(value)?, ..self.unchecked.clone() })
        };
        let invalid = match fit(arguments) {
            Err(invalid) => invalid,
            fit => return Mended { converted: None, fit },
        };
        let root: Value = self.usable.decode().unwrap_or_default();
        let mut mender = Mender {
            resolver: Resolver::new(&root),
            nesting: self.nesting,
            steps_left: MAX_STEPS,
            sent: String::new(),
            checked: String::new(),
            has_converted: false,
        };
        let mended = mender.whole(arguments, &Shape::of(&root), 0).and_then(|()| {
            let parse = |json| Raw::parse(json).map_err(|error| error.to_string());
            Ok((parse(&mender.sent)?, parse(&mender.checked)?))
        });
        let (converted, fit) = match mended {
            Ok((sent, checked)) if !mender.has_converted && sent == checked => (None, Err(invalid)),
            Ok((sent, checked)) => (mender.has_converted.then_some(sent), fit(&checked)),
            Err(why) => (None, Err(Error::new(Outcome::InvalidArguments, why))),
        };
        Mended { converted, fit }
    }
}

struct Mender<'a> {
    resolver: Resolver<'a>,
    nesting: usize,
    steps_left: usize,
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
        let tree =
            Tree::of(value).map_err(|why| if depth == 0 { why } else { AMBIGUOUS.into() })?;
        self.value(tree.root(), shape, depth)
    }

    fn value(&mut self, value: Node<'_>, shape: &Shape<'a>, depth: usize) -> Result<(), String> {
        let unknown = Shape::default();
        let shape = if self.spend(shape) { shape } else { &unknown };
        match JsonType::of(value) {
            JsonType::Object => return self.object(value, shape, depth),
            JsonType::Array => return self.array(value, shape, depth),
            _ => {}
        }
        match value.text().and_then(|text| self.converted(&text, shape)) {
            Some(converted) => {
                self.has_converted = true;
                self.whole(&converted, shape, depth)?;
            }
            None => self.write(value.token()),
        }
        Ok(())
    }

    fn object(&mut self, object: Node<'_>, shape: &Shape<'a>, depth: usize) -> Result<(), String> {
        let shape = shape.without(|schema| is_another_variant(schema, object));
        let required = shape.each("required").map(|names| one_or_many(names).len());
        self.steps_left = self.steps_left.saturating_sub(required.sum());
        let mut defaults = required_defaults(&shape);
        let sent: HashSet<_> = object.children().map(Node::key).collect();
        let possible = shape.without(|schema| lacks_a_member(schema, &sent));
        self.write("{");
        for member in object.children() {
            let name = member.key();
            let own = if self.spend(&shape) { shape.member(name) } else { Shape::default() };
            let key = format!("{}:", Raw::from(name));
            let is_left_out =
                JsonType::of(member) == JsonType::Null && self.is_optional(&shape, name, &own);
            start_member(&mut self.sent, &key);
            if is_left_out {
                self.sent += member.token();
            } else {
                defaults.remove(name);
                start_member(&mut self.checked, &key);
                // A string that only a branch which can't fit allows is converted too.
                let is_narrower =
                    possible.subschemas().len() < shape.subschemas().len() && self.spend(&possible);
                let narrow = is_narrower.then(|| possible.member(name));
                let narrow = narrow.filter(|it| !it.written().is_empty());
                self.value(member, narrow.as_ref().unwrap_or(&own), depth + 1)?;
            }
        }
        for (name, default) in defaults {
            let member = format!("{}:{default}", Raw::from(name));
            self.steps_left = self.steps_left.saturating_sub(member.len());
            start_member(&mut self.checked, &member);
        }
        self.write("}");
        Ok(())
    }

    fn array(&mut self, array: Node<'_>, shape: &Shape<'a>, depth: usize) -> Result<(), String> {
        let positions = shape.positions();
        let rest = shape.item(positions);
        self.write("[");
        for (index, item) in array.children().enumerate() {
            self.write(if index == 0 { "" } else { "," });
            let own = (index < positions).then(|| shape.item(index));
            self.value(item, own.as_ref().unwrap_or(&rest), depth + 1)?;
        }
        self.write("]");
        Ok(())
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
        !member.written().is_empty() && (!is_required || self.refuses(member, &Value::Null))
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
        if !names(kind) || !self.refuses(shape, &text.into()) {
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
        if depth_left == 0 || self.steps_left == 0 {
            return false;
        }
        self.steps_left -= 1;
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

    fn spend(&mut self, shape: &Shape<'_>) -> bool {
        self.steps_left = self.steps_left.saturating_sub(shape.subschemas().len());
        self.steps_left > 0
    }

    fn write(&mut self, json: &str) {
        self.sent += json;
        self.checked += json;
    }
}

/// Zod 4 lists a member with a default as required, and fills it in when it is left out.
fn required_defaults<'a>(object: &Shape<'a>) -> BTreeMap<&'a str, &'a Value> {
    let of_one = |schema: &&'a Value| {
        let schema = *schema;
        let names = one_or_many(&schema["required"]).iter().filter_map(Value::as_str);
        names.filter_map(|name| Some((name, schema["properties"][name].get("default")?)))
    };
    object.subschemas().iter().flat_map(of_one).collect()
}

fn start_member(json: &mut String, key: &str) {
    *json += if json.ends_with('{') { "" } else { "," };
    *json += key;
}

/// Whether a string or null is among the types and values that a schema lists, if it lists any.
fn names(schema: &Value, value: &Value) -> Option<bool> {
    let by_type =
        schema.get("type").map(|it| one_or_many(it).iter().any(|it| it == kind_of(value)));
    let by_enum = schema.get("enum").map(|choices| one_or_many(choices).contains(value));
    let by_const = schema.get("const").map(|only| only == value);
    [by_type, by_enum, by_const].into_iter().flatten().reduce(|a, b| a && b)
}

/// Whether a tag such as `"kind": "circle"` shows that this branch of a union isn't meant.
fn is_another_variant(schema: &Value, object: Node<'_>) -> bool {
    let mut properties = schema["properties"].as_object().into_iter().flatten();
    properties.any(|(name, property)| {
        let tags = property.get("const").or(property.get("enum")).map_or(&[][..], one_or_many);
        let sent = || object.children().find(|it| it.key() == name)?.text();
        matches!(tags, [Value::String(tag)] if sent().is_some_and(|sent| sent != *tag))
    })
}

fn lacks_a_member(schema: &Value, sent: &HashSet<&str>) -> bool {
    let mut required = one_or_many(&schema["required"]).iter().filter_map(Value::as_str);
    required.any(|name| !sent.contains(name) && schema["properties"][name].get("default").is_none())
}

fn listed<'a>(shape: &Shape<'a>) -> impl Iterator<Item = &'a Value> {
    shape.each("enum").flat_map(one_or_many).chain(shape.each("const"))
}
