//! `completion/complete`: suggestions for an argument that the user is typing.

use super::Client;
use super::calls::missing_member;
use crate::Result;
use crate::wire::{Object, Request, method};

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
    /// An argument of a prompt. `typed` is the text so far.
    pub fn prompt(name: &str, argument: &str, typed: &str) -> Self {
        Self::new(Object::new().with("type", "ref/prompt").with("name", name), argument, typed)
    }

    /// A variable of a resource template. `typed` is the text so far.
    pub fn template(template: &str, variable: &str, typed: &str) -> Self {
        Self::new(Object::new().with("type", "ref/resource").with("uri", template), variable, typed)
    }

    /// Tells the server the value of another argument.
    pub fn given(mut self, argument: &str, value: &str) -> Self {
        self.others.insert(argument.to_owned(), value);
        self
    }

    fn new(reference: Object, argument: &str, typed: &str) -> Self {
        let argument = Object::new().with("name", argument).with("value", typed);
        Self { reference, argument, others: Object::new() }
    }
}

impl Client {
    /// Suggests values for an argument of a prompt or of a resource template.
    pub async fn complete(&self, argument: PartialArgument) -> Result<Completions> {
        let PartialArgument { reference, argument, others } = argument;
        let mut params = Object::new().with("ref", reference).with("argument", argument);
        if !others.is_empty() {
            params.insert("context", Object::new().with("arguments", others));
        }
        let (reply, _) = self.run_to_completion(Request::new(method::COMPLETE, params)).await?;
        let completions = reply.get("completion").and_then(|it| it.decode().ok());
        completions.ok_or_else(|| missing_member("completion"))
    }
}
