//! A JSON object opened one level deep, so that one member can change and the rest stay as they are.

use std::borrow::Cow;
use std::fmt;

use bytestring::ByteString;
use serde::Serialize;

use super::Raw;
use super::write::Buffer;

/// A JSON object whose values stay [`Raw`], in their order.
///
/// Where a key appears twice the last one counts, as in most JSON readers.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Object {
    members: Vec<(ByteString, Raw)>,
}

impl Object {
    /// An empty object.
    pub const fn new() -> Self {
        Self { members: Vec::new() }
    }

    /// The value of a member.
    pub fn get(&self, key: &str) -> Option<&Raw> {
        self.members.iter().rfind(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The text of a member that is a string.
    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.text()
    }

    /// The members of a member that is an object.
    pub fn object(&self, key: &str) -> Option<Object> {
        self.get(key)?.object()
    }

    /// The objects in a member that is an array.
    pub fn objects<T: From<Object>>(&self, key: &str) -> Vec<T> {
        let items = self.get(key).and_then(Raw::items).unwrap_or_default();
        items.iter().filter_map(Raw::object).map(T::from).collect()
    }

    /// Whether a member is `true`.
    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.json() == "true")
    }

    /// Sets a member, in its old place if it had one.
    pub fn insert(&mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Raw>) {
        let key = key.into();
        let first = self.members.iter().position(|(name, _)| name == &*key);
        if first.is_some() {
            self.remove(&key);
        }
        let key = match key {
            Cow::Borrowed(key) => ByteString::from_static(key),
            Cow::Owned(key) => key.into(),
        };
        self.members.insert(first.unwrap_or(self.members.len()), (key, value.into()));
    }

    /// [`Object::insert`], for building.
    #[must_use]
    pub fn with(mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Raw>) -> Self {
        self.insert(key, value);
        self
    }

    /// Sets a member unless it is there already.
    pub fn insert_default(&mut self, key: &'static str, value: impl Into<Raw>) {
        if self.get(key).is_none() {
            self.push(ByteString::from_static(key), value.into());
        }
    }

    /// Takes a member out.
    pub fn remove(&mut self, key: &str) -> Option<Raw> {
        self.members.extract_if(.., |(name, _)| name == key).last().map(|(_, value)| value)
    }

    /// Changes a member that is an object. An absent one starts empty, and stays out if it ends so.
    pub fn edit(&mut self, key: &'static str, change: impl FnOnce(&mut Object)) {
        let mut inner = self.object(key).unwrap_or_default();
        change(&mut inner);
        if inner.is_empty() {
            self.remove(key);
        } else {
            self.insert(key, inner);
        }
    }

    /// Changes the objects in a member that is an array. `change` says whether it changed one:
    /// the others stay byte for byte as they were.
    pub fn edit_each(&mut self, key: &'static str, mut change: impl FnMut(&mut Object) -> bool) {
        let Some(items) = self.get(key) else { return };
        let mut changed = false;
        let edited = Raw::written(items.json().len(), |json| {
            json.put("[");
            items.each_item(|item| {
                match item.object().and_then(|mut object| change(&mut object).then_some(object)) {
                    Some(object) => {
                        json.put_object(&object);
                        changed = true;
                    }
                    None => json.put_raw(&item),
                }
                json.put(",");
            });
            json.pop_if(|byte| *byte == b',');
            json.put("]");
        });
        if changed {
            self.insert(key, edited);
        }
    }

    /// The members, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Raw)> {
        self.members.iter().map(|(key, value)| (&**key, value))
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn push(&mut self, key: ByteString, value: Raw) {
        self.members.push((key, value));
    }

    /// The approximate length of its JSON text.
    pub fn size(&self) -> usize {
        2 + self.iter().map(|(key, value)| key.len() + value.json().len() + 4).sum::<usize>()
    }
}

impl From<Object> for Raw {
    fn from(object: Object) -> Self {
        Self::from(&object)
    }
}

impl From<&Object> for Raw {
    fn from(object: &Object) -> Self {
        Self::written(object.size(), |json| json.put_object(object))
    }
}

impl<K: AsRef<str>, V: Into<Raw>> FromIterator<(K, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(members: I) -> Self {
        let members = members.into_iter().map(|(key, value)| (key.as_ref().into(), value.into()));
        Self { members: members.collect() }
    }
}

impl Serialize for Object {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
