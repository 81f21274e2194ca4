//! The result of a tool call.

use serde::de::DeserializeOwned;

use super::Content;
use crate::wire::{Object, Raw, text_content};
use crate::{Error, Outcome, Result};

object_type! {
    /// What a tool returned: content for the model, and perhaps a structured value for programs.
    ToolOutput
}

impl ToolOutput {
    /// A successful result.
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        Self(Object::new().with("content", Raw::from_iter(content)))
    }

    /// A failure, with text that a model can act on and a label that says which layer failed.
    pub fn failure(outcome: Outcome, text: &str) -> Self {
        let label = Object::new().with(Outcome::KEY, outcome.as_str());
        Self::of_text(text).with("isError", true).with("_meta", label)
    }

    /// Adds the structured value.
    #[must_use]
    pub fn with_structured(self, value: impl Into<Raw>) -> Self {
        self.with("structuredContent", value)
    }

    /// The content blocks.
    pub fn content(&self) -> Vec<Content> {
        self.objects("content")
    }

    /// The text blocks, one to a line.
    pub fn text(&self) -> String {
        self.content().iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }

    /// Decodes the structured value. Without one, as from an older server, it decodes the text.
    pub fn structured<T: DeserializeOwned>(&self) -> Result<T> {
        let decoded = match self.get("structuredContent") {
            Some(value) => value.decode(),
            None => serde_json::from_str(&self.text()),
        };
        decoded.map_err(|error| {
            Error::protocol(format!("the tool's result is not of the expected shape: {error}"))
        })
    }

    /// [`Outcome::Ok`], or which kind of failure this is.
    pub fn outcome(&self) -> Outcome {
        Self::outcome_of(self)
    }

    pub(crate) fn of_text(text: &str) -> Self {
        Self(Object::new().with("content", text_content(text)))
    }

    pub(crate) fn outcome_of(result: &Object) -> Outcome {
        if !result.is_true("isError") {
            return Outcome::Ok;
        }
        let label = result.object("_meta").and_then(|meta| Outcome::of_failure(&meta));
        label.unwrap_or(Outcome::ToolFailed)
    }
}
