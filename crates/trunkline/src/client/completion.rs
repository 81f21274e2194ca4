//! Asking a server how an argument that is being typed could go on.

use crate::wire::{Object, Reply, Request, method};

/// What to complete, for [`Client::complete`](super::Client::complete).
#[derive(Debug, Clone)]
#[must_use]
pub struct PartialArgument {
    reference: Object,
    argument: Object,
    others: Object,
}

/// A server's suggestions, best first.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Completions {
    /// At most 100 values.
    pub values: Vec<String>,
    /// How many there are in all, if the server says.
    pub total: Option<u64>,
    /// Whether there are more than these, if the server says.
    pub has_more: Option<bool>,
}

impl PartialArgument {
    /// A prompt's argument, of which `typed` is there so far.
    pub fn prompt(name: &str, argument: &str, typed: &str) -> Self {
        Self::new(Object::new().with("type", "ref/prompt").with("name", name), argument, typed)
    }

    /// A resource template's variable, of which `typed` is there so far.
    pub fn template(template: &str, variable: &str, typed: &str) -> Self {
        Self::new(Object::new().with("type", "ref/resource").with("uri", template), variable, typed)
    }

    /// Tells the server the value of another argument.
    pub fn given(mut self, argument: &str, value: &str) -> Self {
        self.others.insert(argument.to_owned(), value);
        self
    }

    pub(super) fn into_request(self) -> Request {
        let mut params = Object::new().with("ref", self.reference).with("argument", self.argument);
        if !self.others.is_empty() {
            params.insert("context", Object::new().with("arguments", self.others));
        }
        Request::new(method::COMPLETE, params)
    }

    fn new(reference: Object, argument: &str, typed: &str) -> Self {
        let argument = Object::new().with("name", argument).with("value", typed);
        Self { reference, argument, others: Object::new() }
    }
}

impl Completions {
    pub(super) fn of(reply: &Reply) -> Option<Self> {
        reply.get("completion")?.decode().ok()
    }
}
