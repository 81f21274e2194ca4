//! A call's arguments as Cedar's `context.arguments`, in each way that a server may fill them in.
//!
//! Cedar's own JSON reader would take `{"__entity": …}` for an entity, which a caller could forge,
//! and it refuses fractions and null. So the values are built one by one, as plain data.

use serde_json::Value;
use trunkline::schema::Shape;
use trunkline::wire::keys::{self, Ambiguity};
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Outcome};
use trunkline_redact::escape;

use super::datum::{Datum, number};
use super::declared::{declares, is_of_another_branch};
use super::reads::{Part, Reads};

/// Limits on what rules read, not on the arguments as a whole.
const MAX_VALUES: usize = 100_000;
const MAX_DEPTH: usize = 32;
const UNDECODABLE: &str = "The arguments can't be decoded for the policy.";

/// Arguments that all JSON readers take alike. Errors here are safe to show the caller.
pub(super) struct Arguments<'a> {
    reads: &'a Reads,
    members: Object,
    /// `None` if the schema isn't known.
    shape: Option<Shape<'a>>,
}

/// The default is the arguments as they were sent.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    /// Most servers ignore what their schema doesn't declare.
    pub(super) only_declared: bool,
    /// Which of its defaults an absent argument takes.
    pub(super) default: Option<usize>,
}

/// One reading, and what was noticed on the way that makes others worth trying.
pub(super) struct Converted {
    pub(super) context: Datum,
    /// The first key that rules read and the schema doesn't declare.
    pub(super) undeclared: Option<String>,
    /// Whether something that rules read may be absent.
    pub(super) lacks_something: bool,
    /// The arguments that have a default in them.
    pub(super) filled: Vec<String>,
    /// The most defaults that one place has.
    pub(super) defaults: usize,
}

/// The denial of arguments that JSON readers would take differently.
pub fn ambiguous_arguments(why: Ambiguity) -> Error {
    Error::new(Outcome::Denied, format!("{why} Send plain JSON, with each key once."))
}

impl<'a> Arguments<'a> {
    pub(super) fn new(
        reads: &'a Reads,
        arguments: Option<&Raw>,
        schema: Option<&'a Value>,
    ) -> Result<Self, String> {
        let members = match arguments.filter(|arguments| arguments.json() != "null") {
            None => Object::new(),
            Some(arguments) => {
                keys::check_all(arguments).map_err(|why| ambiguous_arguments(why).to_string())?;
                arguments.object().ok_or("The arguments must be a JSON object.")?
            }
        };
        Ok(Self { reads, members, shape: schema.map(Shape::of) })
    }

    pub(super) fn read(&self, reading: Reading) -> Result<Converted, String> {
        let found = Converted {
            context: Datum::Record(Vec::new()),
            undeclared: None,
            lacks_something: false,
            filled: Vec::new(),
            defaults: 0,
        };
        let mut converter = Converter { arguments: self, reading, values: 0, fills: 0, found };
        let part = self.reads.context.as_ref();
        let wanted = Wanted { part, is_whole: part.is_some_and(|it| it.is_whole) };
        let unknown = Shape::default();
        let shape = self.shape.as_ref().unwrap_or(&unknown);
        let arguments = converter.record(&self.members, wanted.member("arguments"), shape, 0)?;
        let context = Datum::Record(vec![("arguments".into(), Datum::Record(arguments))]);
        Ok(Converted { context, ..converter.found })
    }
}

#[derive(Clone, Copy)]
struct Wanted<'a> {
    part: Option<&'a Part>,
    is_whole: bool,
}

impl<'a> Wanted<'a> {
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

type Members = Vec<(String, Datum)>;

impl Converter<'_> {
    /// `None` for null, which is absent.
    fn value(
        &mut self,
        value: &Raw,
        wanted: Wanted<'_>,
        shape: &Shape<'_>,
        depth: usize,
    ) -> Result<Option<Datum>, String> {
        self.values += 1;
        if self.values > MAX_VALUES || depth > MAX_DEPTH {
            return Err(format!(
                "The arguments that the policy reads are past its limit of {MAX_VALUES} values \
                or {MAX_DEPTH} levels."
            ));
        }
        Ok(Some(match value.json().as_bytes().first() {
            None | Some(b'n') => return Ok(None),
            Some(b'{') => {
                let members = value.object().ok_or(UNDECODABLE)?;
                Datum::Record(self.record(&members, wanted, shape, depth)?)
            }
            Some(b'[') if wanted.is_whole => self.set(value, shape, depth)?,
            Some(b'[') => Datum::Set(Vec::new()),
            Some(b'"') => Datum::Text(value.text().ok_or(UNDECODABLE)?.into()),
            Some(b't') => Datum::Bool(true),
            Some(b'f') => Datum::Bool(false),
            Some(_) if wanted.is_whole => number(value.json(), shape)?,
            // Only tested with `has`.
            Some(_) => Datum::Long(0),
        }))
    }

    fn record(
        &mut self,
        members: &Object,
        wanted: Wanted<'_>,
        shape: &Shape<'_>,
        depth: usize,
    ) -> Result<Members, String> {
        let mut fields = Vec::new();
        for (key, member) in members.iter() {
            self.refuse_imitation(key, wanted)?;
            let (wanted, fills) = (wanted.member(key), self.fills);
            if !wanted.is_whole && wanted.part.is_none() {
                continue;
            } else if self.arguments.shape.is_some()
                && (!declares(shape, key, depth == 0) || is_of_another_branch(shape, key, members))
            {
                self.found.undeclared.get_or_insert_with(|| key.to_owned());
                if self.reading.only_declared {
                    continue;
                }
            }
            let member = self.value(member, wanted, &shape.member(key), depth + 1)?;
            fields.extend(member.map(|member| (key.to_owned(), member)));
            self.note_fills(key, fills, depth);
        }
        self.found.lacks_something |= wanted.is_whole || fields.len() < wanted.keys().count();
        if let Some(choice) = self.reading.default {
            self.fill(&mut fields, choice, wanted, shape, depth)?;
        }
        Ok(fields)
    }

    /// Adds the defaults of what is absent. An absent object counts if a member of it has one.
    fn fill(
        &mut self,
        fields: &mut Members,
        choice: usize,
        wanted: Wanted<'_>,
        shape: &Shape<'_>,
        depth: usize,
    ) -> Result<(), String> {
        refuse_unknown_default(fields, wanted, shape)?;
        let is_wanted = |key: &&str| wanted.is_whole || wanted.member(key).part.is_some();
        for key in shape.declared().filter(is_wanted) {
            if fields.iter().any(|(sent, _)| sent == key) {
                continue;
            }
            let (wanted, shape, fills) = (wanted.member(key), shape.member(key), self.fills);
            let defaults: Vec<_> = shape.each("default").filter(|it| !it.is_null()).collect();
            self.found.defaults = self.found.defaults.max(defaults.len());
            let value = match defaults.get(choice).or(defaults.last()) {
                Some(default) => {
                    self.fills += 1;
                    self.value(&Raw::from(*default), wanted, &shape, depth + 1)?
                }
                None if wanted.keys().next().is_some() => {
                    let named = Wanted { is_whole: false, ..wanted };
                    let inner = self.record(&Object::new(), named, &shape, depth + 1)?;
                    (!inner.is_empty()).then_some(Datum::Record(inner))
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

    fn set(&mut self, value: &Raw, shape: &Shape<'_>, depth: usize) -> Result<Datum, String> {
        let (positions, whole) = (shape.positions(), Wanted { part: None, is_whole: true });
        let (rest, mut items) = (shape.item(positions), Vec::new());
        for (index, item) in value.items().ok_or(UNDECODABLE)?.iter().enumerate() {
            let own = (index < positions).then(|| shape.item(index));
            items.extend(self.value(item, whole, own.as_ref().unwrap_or(&rest), depth + 1)?);
        }
        Ok(Datum::Set(items))
    }

    /// To a server that ignores case `User` is `user`, while a rule would find no `user`.
    fn refuse_imitation(&self, key: &str, wanted: Wanted<'_>) -> Result<(), String> {
        let loose = self.arguments.reads.loose_keys.iter().filter(|_| wanted.is_whole);
        let mut read = wanted.keys().chain(loose.map(String::as_str));
        match read.find(|read| *read != key && keys::are_alike(read, key)) {
            None => Ok(()),
            Some(read) => Err(format!(
                "The key {key:?} differs only in case from {read:?}, which the policy reads."
            )),
        }
    }
}

/// What a broken reference stands for may have a default, and that may be what a rule forbids.
fn refuse_unknown_default(
    sent: &Members,
    wanted: Wanted<'_>,
    shape: &Shape<'_>,
) -> Result<(), String> {
    let is_unknown = |key: &&str| {
        let own = shape.member(key);
        !own.is_complete() && own.each("default").next().is_none()
    };
    let read = wanted.keys().filter(|key| wanted.member(key).is_whole);
    match read.filter(|key| sent.iter().all(|(name, _)| name != key)).find(is_unknown) {
        None => Ok(()),
        Some(key) => Err(format!(
            "The policy reads the argument {}, and the tool's schema is too broken to tell its \
             default. Send the value that you mean.",
            escape::quoted(key)
        )),
    }
}
