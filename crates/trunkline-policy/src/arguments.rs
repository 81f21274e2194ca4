//! Converts a call's arguments to Cedar's `context.arguments`: as sent, without undeclared members,
//! or with the schema's defaults filled in.
//!
//! Cedar's own JSON reader would take `{"__entity": …}` for an entity, which a caller could forge,
//! and it refuses fractions and null. So the values are built one by one, as plain data.

use serde_json::Value;
use trunkline::schema::Shape;
use trunkline::wire::keys::{self, Ambiguity};
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Limits, Outcome};
use trunkline_redact::escape;

use super::budget;
use super::schema::punctuation;
use super::types::{self, declares, is_of_another_branch};
use super::used_arguments::{UsedArguments, UsedValue};
use super::value::{CedarValue, number};

/// Limits on what rules read, not on the arguments as a whole.
const MAX_VALUES: usize = 100_000;
const MAX_DEPTH: usize = 32;
/// How much of a caller's key a denial repeats.
const MAX_QUOTED_LENGTH: usize = 256;
const UNDECODABLE: &str = "The arguments can't be decoded for the policy.";

/// A call's arguments, known to have no ambiguous keys. Errors here are safe to show the caller.
pub(super) struct Arguments<'a> {
    reads: &'a UsedArguments,
    members: Object,
    /// `None` if the schema isn't known.
    shape: Option<Shape<'a>>,
}

/// One way in which a server may read the arguments. The default is as they were sent.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    /// Most servers ignore what their schema doesn't declare.
    pub(super) only_declared: bool,
    /// Which of its defaults an absent argument takes.
    pub(super) default: Option<usize>,
}

/// The arguments under one [`Reading`], and hints at which other readings are worth trying.
pub(super) struct Converted {
    pub(super) context: CedarValue,
    /// The first key that rules read and the schema doesn't declare.
    pub(super) undeclared: Option<String>,
    /// Whether something that rules read may be absent.
    pub(super) lacks_something: bool,
    /// The top-level arguments in which a default was filled in.
    pub(super) filled: Vec<String>,
    /// The largest number of different defaults that one argument has.
    pub(super) defaults: usize,
}

/// The error for arguments that JSON parsers disagree on, such as those with a repeated key.
pub fn ambiguous_arguments(why: Ambiguity) -> Error {
    Error::new(Outcome::Denied, format!("{why} Send plain JSON, with each key once."))
}

impl<'a> Arguments<'a> {
    pub(super) fn new(
        reads: &'a UsedArguments,
        arguments: Option<&Raw>,
        schema: Option<&'a Value>,
    ) -> Result<Self, String> {
        let members = match arguments.filter(|arguments| arguments.json() != "null") {
            None => Object::new(),
            Some(arguments) => {
                budget::spend(arguments.json().len() / 2)?;
                if has_too_many(arguments, b'{') {
                    return Err(format!(
                        "An object in the arguments is past the policy's limit of {MAX_VALUES} \
                         members. Send it in parts."
                    ));
                }
                keys::check_all(arguments).map_err(|why| ambiguous_arguments(why).to_string())?;
                arguments.object().ok_or("The arguments must be a JSON object.")?
            }
        };
        Ok(Self { reads, members, shape: schema.map(Shape::of) })
    }

    pub(super) fn read(&self, reading: Reading) -> Result<Converted, String> {
        let found = Converted {
            context: CedarValue::Record(Vec::new()),
            undeclared: None,
            lacks_something: false,
            filled: Vec::new(),
            defaults: 0,
        };
        let mut converter = Converter { arguments: self, reading, values: 0, fills: 0, found };
        let part = self.reads.context.as_ref();
        let usage = Usage { part, is_whole: part.is_some_and(|it| it.is_whole) };
        let unknown = Shape::default();
        let shape = self.shape.as_ref().unwrap_or(&unknown);
        let arguments = converter.record(&self.members, usage.member("arguments"), shape, 0)?;
        let context = CedarValue::Record(vec![("arguments".into(), CedarValue::Record(arguments))]);
        Ok(Converted { context, ..converter.found })
    }
}

/// What the rules use of the value that is being converted.
#[derive(Clone, Copy)]
struct Usage<'a> {
    part: Option<&'a UsedValue>,
    is_whole: bool,
}

impl<'a> Usage<'a> {
    fn member(self, key: &str) -> Self {
        let part = self.part.and_then(|part| part.members.get(key));
        Self { part, is_whole: self.is_whole || part.is_some_and(|part| part.is_whole) }
    }

    fn keys(self) -> impl Iterator<Item = &'a str> {
        self.part.into_iter().flat_map(|part| part.members.keys()).map(String::as_str)
    }
}

struct Converter<'a> {
    arguments: &'a Arguments<'a>,
    reading: Reading,
    values: usize,
    /// How many defaults have been filled in.
    fills: usize,
    found: Converted,
}

type Members = Vec<(String, CedarValue)>;

impl Converter<'_> {
    /// `None` for null, which counts as absent.
    fn value(
        &mut self,
        value: &Raw,
        usage: Usage<'_>,
        shape: &Shape<'_>,
        depth: usize,
    ) -> Result<Option<CedarValue>, String> {
        self.values += 1;
        budget::spend(5 + value.json().len() / 8)?;
        types::count(shape);
        let is_too_long = || usage.is_whole && has_too_many(value, b'[');
        if self.values > MAX_VALUES || depth > MAX_DEPTH || is_too_long() {
            return Err(format!(
                "The arguments that the policy reads are past its limit of {MAX_VALUES} values \
                or {MAX_DEPTH} levels."
            ));
        }
        Ok(Some(match value.json().as_bytes().first() {
            None | Some(b'n') => return Ok(None),
            Some(b'{') => {
                let members = value.object().ok_or(UNDECODABLE)?;
                CedarValue::Record(self.record(&members, usage, shape, depth)?)
            }
            Some(b'[') if usage.is_whole => self.set(value, shape, depth)?,
            Some(b'[') => CedarValue::Set(Vec::new()),
            Some(b'"') => CedarValue::Text(value.text().ok_or(UNDECODABLE)?.into()),
            Some(b't') => CedarValue::Bool(true),
            Some(b'f') => CedarValue::Bool(false),
            Some(_) if usage.is_whole => number(value.json(), shape)?,
            // Only tested with `has`.
            Some(_) => CedarValue::Long(0),
        }))
    }

    fn record(
        &mut self,
        members: &Object,
        usage: Usage<'_>,
        shape: &Shape<'_>,
        depth: usize,
    ) -> Result<Members, String> {
        let mut fields = Vec::new();
        for (key, member) in members.iter() {
            self.refuse_case_variant(key, usage)?;
            let (usage, fills) = (usage.member(key), self.fills);
            if !usage.is_whole && usage.part.is_none() {
                continue;
            }
            types::count(shape);
            if self.arguments.shape.is_some()
                && (!declares(shape, key, depth == 0) || is_of_another_branch(shape, key, members))
            {
                let start = &key[..key.floor_char_boundary(MAX_QUOTED_LENGTH)];
                self.found.undeclared.get_or_insert_with(|| start.to_owned());
                if self.reading.only_declared {
                    continue;
                }
            }
            let member = self.value(member, usage, &shape.member(key), depth + 1)?;
            fields.extend(member.map(|member| (key.to_owned(), member)));
            self.note_fills(key, fills, depth);
        }
        self.found.lacks_something |= usage.is_whole || fields.len() < usage.keys().count();
        if let Some(choice) = self.reading.default {
            self.fill(&mut fields, choice, usage, shape, depth)?;
        }
        Ok(fields)
    }

    /// Adds the defaults of what is absent. An absent object counts if a member of it has one.
    fn fill(
        &mut self,
        fields: &mut Members,
        choice: usize,
        usage: Usage<'_>,
        shape: &Shape<'_>,
        depth: usize,
    ) -> Result<(), String> {
        refuse_unknown_default(fields, usage, shape)?;
        let is_used = |key: &&str| usage.is_whole || usage.member(key).part.is_some();
        for key in shape.declared().inspect(|_| budget::count(3)).filter(is_used) {
            budget::spend(10 + fields.len() / 4)?;
            if fields.iter().any(|(sent, _)| sent == key) {
                continue;
            }
            let (usage, shape, fills) = (usage.member(key), shape.member(key), self.fills);
            let defaults: Vec<_> = shape.each("default").filter(|it| !it.is_null()).collect();
            self.found.defaults = self.found.defaults.max(defaults.len());
            let value = match defaults.get(choice).or(defaults.last()) {
                Some(default) => {
                    self.fills += 1;
                    self.value(&Raw::from(*default), usage, &shape, depth + 1)?
                }
                None if usage.keys().next().is_some() => {
                    let named = Usage { is_whole: false, ..usage };
                    let inner = self.record(&Object::new(), named, &shape, depth + 1)?;
                    (!inner.is_empty()).then_some(CedarValue::Record(inner))
                }
                None => None,
            };
            fields.extend(value.map(|value| (key.to_owned(), value)));
            self.note_fills(key, fills, depth);
        }
        Ok(())
    }

    fn note_fills(&mut self, key: &str, before: usize, depth: usize) {
        if depth == 0 && self.fills > before {
            self.found.filled.push(key.to_owned());
        }
    }

    fn set(&mut self, value: &Raw, shape: &Shape<'_>, depth: usize) -> Result<CedarValue, String> {
        let (positions, whole) = (shape.positions(), Usage { part: None, is_whole: true });
        let (rest, mut items) = (shape.item(positions), Vec::new());
        for (index, item) in value.items().ok_or(UNDECODABLE)?.iter().enumerate() {
            let own = (index < positions).then(|| shape.item(index));
            items.extend(self.value(item, whole, own.as_ref().unwrap_or(&rest), depth + 1)?);
        }
        Ok(CedarValue::Set(items))
    }

    /// Refuses `User` where a rule reads `user`: the rule would miss it, and a server that ignores
    /// case would not.
    fn refuse_case_variant(&self, key: &str, usage: Usage<'_>) -> Result<(), String> {
        let loose = self.arguments.reads.loose_keys.iter().filter(|_| usage.is_whole);
        let read = usage.keys().chain(loose.map(String::as_str));
        // Each comparison folds a key that isn't ASCII again.
        let steps = if key.is_ascii() { key.len() / 64 } else { 3 * key.len() };
        budget::spend(2)?;
        let mut read = read.take_while(|_| budget::spend(1 + steps).is_ok());
        match read.find(|read| *read != key && keys::are_alike(read, key)) {
            None => Ok(()),
            Some(read) => Err(format!(
                "The key {key:?} differs only in case from {read:?}, which the policy reads."
            )),
        }
    }
}

/// Whether any object or any array in `value`, as `opening` says, has over [`MAX_VALUES`] parts.
/// Opening it to count them would take many times its size.
fn has_too_many(value: &Raw, opening: u8) -> bool {
    let mut open = Vec::new();
    // What nests deeper is refused for that.
    value.json().len() > 2 * MAX_VALUES
        && !value.nests_deeper_than(Limits::MAX_NESTING)
        && punctuation(value.json()).any(|byte| {
            match byte {
                b'{' | b'[' => open.push((byte, 1)),
                b'}' | b']' => drop(open.pop()),
                b',' => open.last_mut().into_iter().for_each(|(_, parts)| *parts += 1),
                _ => {}
            }
            open.last().is_some_and(|&(kind, parts)| kind == opening && parts > MAX_VALUES)
        })
}

/// Refuses to guess an absent argument whose schema has a broken `$ref`. It may have a default that
/// a rule forbids.
fn refuse_unknown_default(
    sent: &Members,
    usage: Usage<'_>,
    shape: &Shape<'_>,
) -> Result<(), String> {
    let is_unknown = |key: &&str| {
        let own = shape.member(key);
        !own.is_complete() && own.each("default").next().is_none()
    };
    let read = usage.keys().filter(|key| usage.member(key).is_whole);
    let read = read.take_while(|_| budget::spend(10 + sent.len() / 4).is_ok());
    match read.filter(|key| sent.iter().all(|(name, _)| name != key)).find(is_unknown) {
        None => Ok(()),
        Some(key) => Err(format!(
            "The policy reads the argument {}, and the tool's schema is too broken to tell its \
             default. Send the value that you mean.",
            escape::quoted(key)
        )),
    }
}
