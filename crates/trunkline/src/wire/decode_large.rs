//! A faster decoder for a large object of mostly strings, such as arguments that hold a file.

use std::borrow::Cow;
use std::vec;

use serde::de::value::{CowStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Error as _, MapAccess};
use serde_json::{Deserializer, Error, Value};

use super::Raw;
use super::cursor::Cursor;

/// Below this size, `serde_json` alone is as fast.
const MIN_SIZE: usize = 2 << 10;

enum Member<'a> {
    Text(String),
    Other(&'a str),
}

struct Members<'a> {
    rest: vec::IntoIter<(Cow<'a, str>, Member<'a>)>,
    value: Option<Member<'a>>,
}

impl Raw {
    /// Decodes a large object, unescaping its top-level strings with our own scanner. `None` for
    /// any other value, and on any error, which [`Raw::decode`] is left to describe.
    pub(crate) fn decode_large<T: DeserializeOwned>(&self) -> Option<T> {
        let (json, mut members) =
            (Some(self.json()).filter(|it| it.len() >= MIN_SIZE)?, Vec::new());
        Cursor::new(json).members(|key, cursor| {
            let member = match cursor.peek()? {
                b'"' => Member::Text(cursor.text()?),
                _ => Member::Other(cursor.value()?),
            };
            members.push((key, member));
            Some(())
        })?;
        let members = Members { rest: members.into_iter(), value: None };
        T::deserialize(MapAccessDeserializer::new(members)).ok()
    }
}

impl<'a> MapAccess<'a> for Members<'a> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        self.value = Some(value);
        seed.deserialize(CowStrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        match self.value.take().ok_or_else(|| Error::custom("a value was read before its key"))? {
            Member::Text(text) => seed.deserialize(Value::String(text)),
            Member::Other(json) => seed.deserialize(&mut Deserializer::from_str(json)),
        }
    }
}
