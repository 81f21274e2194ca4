//! What a server says about itself.

use std::borrow::Cow;

use super::{Filter, List};
use crate::wire::{Object, Raw, VERSION, key};

object_type! {
    /// The result of `server/discover`. For a legacy server it is made from `initialize`.
    Discovery
}

impl Discovery {
    /// A server with these capabilities. `info` has at least its `name` and `version`.
    pub fn new(info: Object, capabilities: Object) -> Self {
        Self(
            Object::new()
                .with("supportedVersions", Raw::from_iter([VERSION]))
                .with("capabilities", capabilities)
                .with("_meta", Object::new().with(key::SERVER, info)),
        )
    }

    /// The server's name and version, as it reports them. They are unverified: for display only.
    pub fn info(&self) -> Object {
        self.object("_meta").and_then(|meta| meta.object(key::SERVER)).unwrap_or_default()
    }

    /// The server's guidance for a model.
    pub fn instructions(&self) -> Option<Cow<'_, str>> {
        self.text("instructions")
    }

    /// The server's capabilities.
    pub fn capabilities(&self) -> Object {
        self.object("capabilities").unwrap_or_default()
    }

    /// Whether the server says that it has this list.
    pub fn offers(&self, list: List) -> bool {
        self.capabilities().get(list.capability()).is_some_and(Raw::is_object)
    }

    /// The part of `wanted` that the server's capabilities say it can announce.
    pub fn supported_changes(&self, wanted: &Filter) -> Filter {
        let capabilities = self.capabilities();
        let has =
            |capability, flag| capabilities.object(capability).is_some_and(|it| it.is_true(flag));
        Filter {
            tools: wanted.tools && has("tools", "listChanged"),
            prompts: wanted.prompts && has("prompts", "listChanged"),
            resources: wanted.resources && has("resources", "listChanged"),
            uris: if has("resources", "subscribe") { wanted.uris.clone() } else { [].into() },
        }
    }
}
