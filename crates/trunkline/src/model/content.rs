//! The pieces that results are made of.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Resource;
use crate::wire::{Object, Raw};

object_type! {
    /// A block of text, an image, a sound, a link to a resource, or a resource's contents.
    Content,
    /// The text or the bytes of a resource.
    ResourceContents,
    /// One message of a prompt.
    PromptMessage
}

impl Content {
    /// Text.
    pub fn text(text: &str) -> Self {
        Self(Object::new().with("type", Raw::literal("\"text\"")).with("text", text))
    }

    /// An image, such as `image/png`.
    pub fn image(bytes: &[u8], mime_type: &str) -> Self {
        Self::media("image", bytes, mime_type)
    }

    /// A sound, such as `audio/wav`.
    pub fn audio(bytes: &[u8], mime_type: &str) -> Self {
        Self::media("audio", bytes, mime_type)
    }

    /// A resource that the client can read if it wants to.
    pub fn link(resource: Resource) -> Self {
        Self(resource.0.with("type", "resource_link"))
    }

    /// A resource's contents, in place. Give them a URI with [`ResourceContents::with_uri`].
    pub fn embedded(contents: ResourceContents) -> Self {
        Self(Object::new().with("type", "resource").with("resource", contents))
    }

    /// Its `type`: `text`, `image`, `audio`, `resource_link`, `resource`, or a newer one.
    pub fn kind(&self) -> Cow<'_, str> {
        self.0.text("type").unwrap_or_default()
    }

    /// The text of a text block.
    pub fn as_text(&self) -> Option<Cow<'_, str>> {
        self.0.text("text").filter(|_| self.kind() == "text")
    }

    /// The bytes of an image or a sound.
    pub fn as_bytes(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&*self.0.text("data")?).ok()
    }

    fn media(kind: &str, bytes: &[u8], mime_type: &str) -> Self {
        let data = BASE64_STANDARD.encode(bytes);
        Self(Object::new().with("type", kind).with("data", data).with("mimeType", mime_type))
    }
}

impl ResourceContents {
    /// Text. Returned from a resource's handler, it takes that resource's URI and type.
    pub fn text(text: &str) -> Self {
        Self(Object::new().with("text", text))
    }

    /// Bytes. Returned from a resource's handler, they take that resource's URI and type.
    pub fn bytes(bytes: &[u8]) -> Self {
        Self(Object::new().with("blob", BASE64_STANDARD.encode(bytes)))
    }

    /// Sets the URI.
    #[must_use]
    pub fn with_uri(self, uri: &str) -> Self {
        self.with("uri", uri)
    }

    /// Sets the type.
    #[must_use]
    pub fn with_mime_type(self, mime_type: &str) -> Self {
        self.with("mimeType", mime_type)
    }

    /// The text, if the contents are text.
    pub fn as_text(&self) -> Option<Cow<'_, str>> {
        self.0.text("text")
    }

    /// The bytes, if the contents are binary.
    pub fn as_bytes(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&*self.0.text("blob")?).ok()
    }
}

impl PromptMessage {
    /// Something that the user says.
    pub fn user(content: Content) -> Self {
        Self(Object::new().with("role", "user").with("content", content))
    }

    /// Something that the model says.
    pub fn assistant(content: Content) -> Self {
        Self(Object::new().with("role", "assistant").with("content", content))
    }

    /// Who says it: `user` or `assistant`.
    pub fn role(&self) -> Cow<'_, str> {
        self.text("role").unwrap_or_default()
    }

    /// What is said.
    pub fn content(&self) -> Content {
        Content(self.object("content").unwrap_or_default())
    }
}
