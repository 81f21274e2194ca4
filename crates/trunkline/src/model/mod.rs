//! What the protocol's messages are about: tools, resources, prompts, content and asks.
//!
//! Most types here are views of a JSON [`Object`](crate::wire::Object), to which they deref. They
//! keep every member that a peer sent, whether or not this crate knows it, and `with` sets any
//! member that has no method of its own.

/// Declares types that are JSON objects with some known members.
macro_rules! object_type {
    ($($(#[$attribute:meta])* $name:ident),+) => {$(
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
        pub struct $name(pub(crate) $crate::wire::Object);

        impl $name {
            /// Sets any member.
            #[must_use]
            pub fn with(self, key: &'static str, value: impl Into<$crate::wire::Raw>) -> Self {
                Self(self.0.with(key, value))
            }
        }

        impl std::ops::Deref for $name {
            type Target = $crate::wire::Object;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl From<$crate::wire::Object> for $name {
            fn from(object: $crate::wire::Object) -> Self {
                Self(object)
            }
        }

        impl From<$name> for $crate::wire::Object {
            fn from(value: $name) -> Self {
                value.0
            }
        }

        impl From<$name> for $crate::wire::Raw {
            fn from(value: $name) -> Self {
                value.0.into()
            }
        }
    )+};
}

mod apps;
mod ask;
mod capabilities;
mod content;
mod definition;
mod discovery;
mod freshness;
mod level;
mod list;
mod output;
mod subscription;
#[cfg(feature = "full-schema")]
mod validity;

pub use apps::AppMeta;
pub use ask::{Answer, Ask, AskKind};
pub use capabilities::Capabilities;
pub use content::{Content, PromptMessage, ResourceContents};
pub use definition::{Prompt, Resource, ResourceTemplate, Tool};
pub use discovery::Discovery;
pub use freshness::Freshness;
pub use level::Level;
pub use list::List;
pub use output::ToolOutput;
pub use subscription::{Change, Filter};
