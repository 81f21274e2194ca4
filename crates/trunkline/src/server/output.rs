//! What a handler can return.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Completing, ToolError, ToolResult};
use crate::model::{Content, Freshness, Prompt, PromptMessage, Resource, ResourceContents};
use crate::model::{Tool, ToolOutput};
use crate::schema;
use crate::wire::{Object, Raw, Reply};

/// What the handler of a `For` can return.
///
/// | For | Returns |
/// |---|---|
/// | A tool | `String`, `&str`, `()`, [`Json`], `(String, Json<T>)`, [`Content`], a `Vec` of it, [`ToolOutput`] |
/// | A resource | `String`, `&str`, `Vec<u8>`, [`Json`], [`ResourceContents`], a `Vec` of it; any of those in an `Option`, where `None` is "not found", or paired with a [`Freshness`] |
/// | A prompt | `String`, `&str`, [`PromptMessage`], a `Vec` of it |
/// | A completion | `Vec<String>` |
/// | Any | A [`Reply`], which is sent as it is; a `Result` of one of these |
#[diagnostic::on_unimplemented(message = "the handler of a `{For}` can't return a `{Self}`")]
pub trait Output<For> {
    /// The JSON Schema of a tool's structured result, if this type gives one.
    fn schema() -> Option<Value> {
        None
    }

    /// The result to send. For a type of your own, convert to one of the above and call this on it.
    fn into_reply(self) -> ToolResult<Reply>;
}

/// A structured result. The tool's output schema comes from `T`.
///
/// The model is shown the same value as JSON text, unless you return `(text, Json(value))`.
#[derive(Debug, Clone, Copy)]
pub struct Json<T>(pub T);

impl<For> Output<For> for Reply {
    fn into_reply(self) -> ToolResult<Reply> {
        Ok(self)
    }
}

impl<For, T: Output<For>, E: Into<ToolError>> Output<For> for Result<T, E> {
    fn schema() -> Option<Value> {
        T::schema()
    }

    fn into_reply(self) -> ToolResult<Reply> {
        self.map_err(Into::into)?.into_reply()
    }
}

/// Implements [`Output`] for types that convert to one that already has it.
macro_rules! outputs {
    ($for:ty: $($type:ty => |$value:pat_param| $converted:expr;)*) => {$(
        impl Output<$for> for $type {
            fn into_reply(self) -> ToolResult<Reply> {
                let $value = self;
                Output::<$for>::into_reply($converted)
            }
        }
    )*};
}

outputs! { Tool:
    ToolOutput => |output| Reply::complete(output);
    Vec<Content> => |content| ToolOutput::new(content);
    Content => |content| ToolOutput::new([content]);
    &str => |text| ToolOutput::of_text(text);
    String => |text| text.as_str();
    () => |()| ToolOutput::new([]);
}

impl<T: Serialize + JsonSchema> Output<Tool> for Json<T> {
    fn schema() -> Option<Value> {
        Some(schema::derive::output::<T>())
    }

    fn into_reply(self) -> ToolResult<Reply> {
        let value = Raw::of(&self.0)?;
        Ok(Reply::complete(ToolOutput::of_text(value.json()).with_structured(value)))
    }
}

impl<T: Serialize + JsonSchema> Output<Tool> for (String, Json<T>) {
    fn schema() -> Option<Value> {
        <Json<T> as Output<Tool>>::schema()
    }

    fn into_reply(self) -> ToolResult<Reply> {
        let (text, Json(value)) = self;
        Ok(Reply::complete(ToolOutput::of_text(&text).with_structured(Raw::of(&value)?)))
    }
}

outputs! { Resource:
    Vec<ResourceContents> => |contents| listing("contents", contents);
    ResourceContents => |contents| vec![contents];
    &str => |text| ResourceContents::text(text);
    String => |text| text.as_str();
    Vec<u8> => |bytes| ResourceContents::bytes(&bytes);
}

impl<T: Serialize> Output<Resource> for Json<T> {
    fn into_reply(self) -> ToolResult<Reply> {
        let contents = ResourceContents::text(Raw::of(&self.0)?.json());
        contents.with_mime_type("application/json").into_reply()
    }
}

impl<T: Output<Resource>> Output<Resource> for Option<T> {
    fn into_reply(self) -> ToolResult<Reply> {
        self.ok_or_else(ToolError::not_found)?.into_reply()
    }
}

impl<T: Output<Resource>> Output<Resource> for (T, Freshness) {
    fn into_reply(self) -> ToolResult<Reply> {
        let mut reply = self.0.into_reply()?;
        self.1.stamp(&mut reply);
        Ok(reply)
    }
}

outputs! { Prompt:
    Vec<PromptMessage> => |messages| listing("messages", messages);
    PromptMessage => |message| vec![message];
    &str => |text| PromptMessage::user(Content::text(text));
    String => |text| text.as_str();
}

impl Output<Completing> for Vec<String> {
    fn into_reply(self) -> ToolResult<Reply> {
        const MAX_VALUES: usize = 100;
        let total = self.len();
        let values = Raw::from_iter(self.into_iter().take(MAX_VALUES));
        let completion = Object::new()
            .with("values", values)
            .with("total", total)
            .with("hasMore", total > MAX_VALUES);
        Ok(Reply::complete(Object::new().with("completion", completion)))
    }
}

fn listing(key: &'static str, items: Vec<impl Into<Raw>>) -> Reply {
    Reply::complete(Object::new().with(key, Raw::from_iter(items)))
}
