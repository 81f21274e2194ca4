//! The pass over the text. It finds where each member starts and ends, and decodes nothing.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::twins;
use crate::Error;
use crate::wire::raw::unquote;
use crate::wire::{Id, Malformed};

/// Keys, and their values as JSON text.
pub(super) type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// A value that should be an object.
pub(super) enum Nested<'a> {
    /// Its members, and apart from them those of its `_meta`, if that was opened.
    Object(Members<'a>, Members<'a>),
    Null,
    Other,
    BadMeta,
}

impl<'a> Nested<'a> {
    pub(super) fn members(self) -> Option<Members<'a>> {
        match self {
            Self::Object(members, _) => Some(members),
            _ => None,
        }
    }
}

/// Filled as the scan goes, so that it holds the id even if the text then turns out broken.
#[derive(Default)]
pub(super) struct Envelope<'a> {
    pub(super) jsonrpc: Option<&'a str>,
    pub(super) id: Option<&'a str>,
    pub(super) method: Option<&'a str>,
    pub(super) params: Option<Nested<'a>>,
    pub(super) result: Option<Nested<'a>>,
    pub(super) error: Option<&'a str>,
    pub(super) twin: Option<Cow<'a, str>>,
    answers: bool,
}

impl<'a> Envelope<'a> {
    pub(super) fn scan(&mut self, text: &'a str) -> serde_json::Result<()> {
        let mut deserializer = serde_json::Deserializer::from_str(text);
        deserializer.deserialize_map(self)?;
        deserializer.end()
    }

    pub(super) fn malformed(&self, id: Option<Id>, error: Error) -> Malformed {
        let has_method = self.method.is_some();
        Malformed { id, error, has_method, is_response: self.answers && !has_method }
    }
}

impl<'a> Visitor<'a> for &mut Envelope<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = next_key(&mut map)? {
            self.answers |= matches!(&*key, "result" | "error");
            let is_twin = match &*key {
                "jsonrpc" => self.jsonrpc.replace(next_text(&mut map)?).is_some(),
                "id" => self.id.replace(next_text(&mut map)?).is_some(),
                "method" => self.method.replace(next_text(&mut map)?).is_some(),
                "error" => self.error.replace(next_text(&mut map)?).is_some(),
                "params" => {
                    self.params.replace(map.next_value_seed(Shallow { open_meta: true })?).is_some()
                }
                "result" => self
                    .result
                    .replace(map.next_value_seed(Shallow { open_meta: false })?)
                    .is_some(),
                other => {
                    map.next_value::<IgnoredAny>()?;
                    twins::imitates(
                        other,
                        &["jsonrpc", "id", "method", "params", "result", "error"],
                    )
                }
            };
            if is_twin {
                self.twin = Some(key);
            }
        }
        Ok(())
    }
}

/// Opens an object one level deep.
pub(super) struct Shallow {
    pub(super) open_meta: bool,
}

impl<'a> DeserializeSeed<'a> for Shallow {
    type Value = Nested<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Nested<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! other_values {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, _: $type) -> Result<Nested<'a>, E> {
            Ok(Nested::Other)
        }
    )*};
}

impl<'a> Visitor<'a> for Shallow {
    type Value = Nested<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Nested<'a>, A::Error> {
        let (mut members, mut meta, mut bad_meta) = (Vec::new(), None, false);
        while let Some(key) = next_key(&mut map)? {
            if !self.open_meta || key != "_meta" {
                members.push((key, next_text(&mut map)?));
                continue;
            }
            bad_meta |= match map.next_value_seed(Shallow { open_meta: false })? {
                Nested::Object(members, _) => meta.replace(members).is_some(),
                Nested::Null => meta.replace(Vec::new()).is_some(),
                Nested::Other | Nested::BadMeta => true,
            };
        }
        Ok(if bad_meta {
            Nested::BadMeta
        } else {
            Nested::Object(members, meta.unwrap_or_default())
        })
    }

    fn visit_seq<A: SeqAccess<'a>>(self, items: A) -> Result<Nested<'a>, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Nested::Other)
    }

    fn visit_unit<E>(self) -> Result<Nested<'a>, E> {
        Ok(Nested::Null)
    }

    other_values!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);
}

fn next_key<'a, A: MapAccess<'a>>(map: &mut A) -> Result<Option<Cow<'a, str>>, A::Error> {
    Ok(map.next_key::<&RawValue>()?.map(|key| unquote(key.get()).unwrap_or(key.get().into())))
}

fn next_text<'a, A: MapAccess<'a>>(map: &mut A) -> Result<&'a str, A::Error> {
    map.next_value::<&RawValue>().map(RawValue::get)
}
