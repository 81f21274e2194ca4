//! Asks, which are a server's elicitation, sampling and roots requests, and their answers.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Content;
use crate::wire::{Object, Raw, method};

/// What a server may ask of a client in the middle of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AskKind {
    /// The user fills in a form.
    Form,
    /// The user visits a page.
    Url,
    /// The client's model writes a message.
    Sampling,
    /// The client names the directories that it works in.
    Roots,
}

impl fmt::Display for AskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Form => "form",
            Self::Url => "url",
            Self::Sampling => "sampling",
            Self::Roots => "roots",
        })
    }
}

/// One question to the client.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ask {
    kind: AskKind,
    pub(crate) params: Object,
}

impl Ask {
    /// A form, whose schema is an object of strings, numbers, booleans and choices.
    /// Never ask for a password or a key in a form: send the user to a URL.
    pub fn form(message: &str, schema: impl Into<Raw>) -> Self {
        let params = Object::new().with("mode", "form").with("message", message);
        Self { kind: AskKind::Form, params: params.with("requestedSchema", schema) }
    }

    /// A page for the user to visit. What they enter there doesn't pass through the client.
    pub fn url(message: &str, url: &str) -> Self {
        let params = Object::new().with("mode", "url").with("message", message);
        Self { kind: AskKind::Url, params: params.with("url", url) }
    }

    /// The model's reply to one message from the user. Set more with [`Ask::with`].
    pub fn sampling(prompt: &str, max_tokens: u64) -> Self {
        let messages = Raw::from_iter([super::PromptMessage::user(Content::text(prompt))]);
        let params = Object::new().with("messages", messages).with("maxTokens", max_tokens);
        Self { kind: AskKind::Sampling, params }
    }

    /// The client's roots.
    pub fn roots() -> Self {
        Self { kind: AskKind::Roots, params: Object::new() }
    }

    /// Sets any parameter, such as `systemPrompt`.
    #[must_use]
    pub fn with(self, key: &'static str, value: impl Into<Raw>) -> Self {
        Self { kind: self.kind, params: self.params.with(key, value) }
    }

    /// Which kind of ask this is.
    pub fn kind(&self) -> AskKind {
        self.kind
    }

    /// What the user is told, for a form or a URL.
    pub fn message(&self) -> Cow<'_, str> {
        self.params.text("message").unwrap_or_default()
    }

    /// The schema of a form.
    pub fn schema(&self) -> Option<&Raw> {
        self.params.get("requestedSchema")
    }

    /// All its parameters, such as `url` or `messages`.
    pub fn params(&self) -> &Object {
        &self.params
    }

    pub(crate) fn method(&self) -> &'static str {
        match self.kind {
            AskKind::Form | AskKind::Url => method::ELICIT,
            AskKind::Sampling => method::SAMPLE,
            AskKind::Roots => method::LIST_ROOTS,
        }
    }

    pub(crate) fn is_for_the_user(&self) -> bool {
        self.method() == method::ELICIT
    }

    pub(crate) fn from_parts(method: &str, params: Object) -> Option<Self> {
        let kind = match (method, params.text("mode").as_deref()) {
            (method::ELICIT, None | Some("form")) => AskKind::Form,
            (method::ELICIT, Some("url")) => AskKind::Url,
            (method::SAMPLE, _) => AskKind::Sampling,
            (method::LIST_ROOTS, _) => AskKind::Roots,
            _ => return None,
        };
        Some(Self { kind, params })
    }

    pub(crate) fn read(request: &Raw) -> Option<Self> {
        let request = request.object()?;
        Self::from_parts(&request.text("method")?, request.object("params").unwrap_or_default())
    }
}

impl From<Ask> for Raw {
    fn from(ask: Ask) -> Self {
        Object::new().with("method", ask.method()).with("params", ask.params).into()
    }
}

object_type! {
    /// The client's answer to an [`Ask`].
    Answer
}

impl Answer {
    /// The user filled in the form with this object.
    pub fn form(content: impl Into<Raw>) -> Self {
        Self::accept().with("content", content)
    }

    /// The user agreed to visit the URL.
    pub fn accept() -> Self {
        Self(Object::new().with("action", "accept"))
    }

    /// The user said no.
    pub fn decline() -> Self {
        Self(Object::new().with("action", "decline"))
    }

    /// The user dismissed the question.
    pub fn cancel() -> Self {
        Self(Object::new().with("action", "cancel"))
    }

    /// The named model replied with this content.
    pub fn sampled(model: &str, content: Content) -> Self {
        Self(super::PromptMessage::assistant(content).0.with("model", model))
    }

    /// The client's roots, as `file:` URIs.
    pub fn roots(uris: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let roots = uris.into_iter().map(|uri| Object::new().with("uri", uri.as_ref()));
        Self(Object::new().with("roots", Raw::from_iter(roots)))
    }

    /// Whether the user accepted a form or a URL.
    pub fn is_accepted(&self) -> bool {
        self.text("action").is_some_and(|action| action == "accept")
    }

    /// A form's values, or what the model wrote.
    pub fn content(&self) -> Option<&Raw> {
        self.get("content").filter(|content| **content != Raw::NULL)
    }

    /// The text that the model wrote, one block to a line.
    pub fn sampled_text(&self) -> String {
        let one = self.object("content").map(Content::from);
        let blocks = one.map_or_else(|| self.objects("content"), |block| vec![block]);
        blocks.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }

    /// The URIs of the client's roots.
    pub fn root_uris(&self) -> Vec<String> {
        let roots: Vec<Object> = self.objects("roots");
        roots.iter().filter_map(|root| root.text("uri")).map(Cow::into_owned).collect()
    }
}
