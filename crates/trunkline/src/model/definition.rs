//! How a server describes what it offers.

use std::borrow::Cow;

use crate::wire::{Object, Raw};

object_type! {
    /// A tool's definition.
    Tool,
    /// A resource's definition.
    Resource,
    /// The definition of a family of resources, whose URIs fit an RFC 6570 template.
    ResourceTemplate,
    /// A prompt's definition.
    Prompt
}

macro_rules! described {
    ($($name:ident),*) => {$(
        impl $name {
            /// The name that programs use.
            pub fn name(&self) -> Cow<'_, str> {
                self.text("name").unwrap_or_default()
            }

            /// What it is for.
            pub fn description(&self) -> Cow<'_, str> {
                self.text("description").unwrap_or_default()
            }

            /// Sets the name that people see.
            #[must_use]
            pub fn with_title(self, title: &str) -> Self {
                self.with("title", title)
            }

            /// Adds an icon, by its `https:` or `data:` URI.
            #[must_use]
            pub fn with_icon(self, uri: &str) -> Self {
                let mut icons: Vec<Object> = self.objects("icons");
                icons.push(Object::new().with("src", uri));
                self.with("icons", Raw::from_iter(icons))
            }
        }
    )*};
}

described!(Tool, Resource, ResourceTemplate, Prompt);

fn named(name: &str, description: &str) -> Object {
    Object::new().with("name", name).with("description", description)
}

impl Tool {
    /// A tool whose schemas come from its handler's types, unless they are set here.
    pub fn new(name: &str, description: &str) -> Self {
        Self(named(name, description))
    }

    /// The JSON Schema of its arguments.
    pub fn input_schema(&self) -> Option<&Raw> {
        self.get("inputSchema")
    }

    /// The JSON Schema of its structured results.
    pub fn output_schema(&self) -> Option<&Raw> {
        self.get("outputSchema")
    }

    /// Sets the JSON Schema of its arguments.
    #[must_use]
    pub fn with_input_schema(self, schema: impl Into<Raw>) -> Self {
        self.with("inputSchema", schema)
    }

    /// Sets the JSON Schema of its structured results.
    #[must_use]
    pub fn with_output_schema(self, schema: impl Into<Raw>) -> Self {
        self.with("outputSchema", schema)
    }

    /// Hints that it changes nothing.
    #[must_use]
    pub fn read_only(self) -> Self {
        self.hint("readOnlyHint", true)
    }

    /// Hints whether it may destroy something. Clients assume so unless it is read-only.
    #[must_use]
    pub fn destructive(self, destructive: bool) -> Self {
        self.hint("destructiveHint", destructive)
    }

    /// Hints that repeating a call has no further effect.
    #[must_use]
    pub fn idempotent(self) -> Self {
        self.hint("idempotentHint", true)
    }

    /// Hints whether it reaches things outside the server, such as the web. Clients assume so.
    #[must_use]
    pub fn open_world(self, open: bool) -> Self {
        self.hint("openWorldHint", open)
    }

    fn hint(mut self, key: &'static str, value: bool) -> Self {
        self.0.edit("annotations", |annotations| annotations.insert(key, value));
        self
    }
}

impl Resource {
    /// A resource at `uri`.
    pub fn new(uri: &str, name: &str, description: &str) -> Self {
        Self(named(name, description).with("uri", uri))
    }

    /// Where to read it.
    pub fn uri(&self) -> Cow<'_, str> {
        self.text("uri").unwrap_or_default()
    }

    /// Sets the type of its contents.
    #[must_use]
    pub fn with_mime_type(self, mime_type: &str) -> Self {
        self.with("mimeType", mime_type)
    }
}

impl ResourceTemplate {
    /// The resources whose URIs fit `template`, such as `kb://articles/{id}`.
    pub fn new(template: &str, name: &str, description: &str) -> Self {
        Self(named(name, description).with("uriTemplate", template))
    }

    /// The template.
    pub fn uri_template(&self) -> Cow<'_, str> {
        self.text("uriTemplate").unwrap_or_default()
    }

    /// Sets the type of their contents.
    #[must_use]
    pub fn with_mime_type(self, mime_type: &str) -> Self {
        self.with("mimeType", mime_type)
    }
}

impl Prompt {
    /// A prompt whose arguments come from its handler's types.
    pub fn new(name: &str, description: &str) -> Self {
        Self(named(name, description))
    }
}
