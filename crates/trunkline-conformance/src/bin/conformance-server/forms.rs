//! Forms whose schemas are written by hand, to show every kind of field.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunkline::wire::Raw;
use trunkline::{Args, Ask, Context, Server, ToolResult};

pub(crate) fn add(server: Server) -> Server {
    server
        .tool("test_elicitation", "Asks for a user name and an address", account)
        .tool("test_elicitation_sep1034_defaults", "Asks with a default for each type", defaults)
        .tool("test_elicitation_sep1330_enums", "Asks with each kind of choice", choices)
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    /// What the user is told.
    message: String,
}

async fn account(cx: Context, Args(Message { message }): Args<Message>) -> ToolResult<String> {
    let schema = json!({
        "type": "object",
        "properties": {
            "username": { "type": "string", "description": "User's response" },
            "email": { "type": "string", "description": "User's email address" },
        },
        "required": ["username", "email"],
    });
    Ok(format!("User response: {}", fill_in(&cx, &message, schema).await?))
}

async fn defaults(cx: Context) -> ToolResult<String> {
    let fields = json!({
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": {
            "type": "string",
            "enum": ["active", "inactive", "pending"],
            "default": "active",
        },
        "verified": { "type": "boolean", "default": true },
    });
    optional_fields(&cx, "Check these values", fields).await
}

async fn choices(cx: Context) -> ToolResult<String> {
    let untitled = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled = json!([
        { "const": "value1", "title": "First Option" },
        { "const": "value2", "title": "Second Option" },
        { "const": "value3", "title": "Third Option" },
    ]);
    let fields = json!({
        "untitledSingle": untitled,
        "titledSingle": { "type": "string", "oneOf": titled },
        "legacyEnum": {
            "type": "string",
            "enum": ["opt1", "opt2", "opt3"],
            "enumNames": ["Option One", "Option Two", "Option Three"],
        },
        "untitledMulti": { "type": "array", "items": untitled },
        "titledMulti": { "type": "array", "items": { "anyOf": titled } },
    });
    optional_fields(&cx, "Make your choices", fields).await
}

async fn optional_fields(cx: &Context, message: &str, fields: Value) -> ToolResult<String> {
    let schema = json!({ "type": "object", "properties": fields });
    Ok(format!("Elicitation completed: {}", fill_in(cx, message, schema).await?))
}

async fn fill_in(cx: &Context, message: &str, schema: Value) -> ToolResult<String> {
    let answer = cx.ask_with("form", Ask::form(message, schema)).await?;
    let action = answer.text("action").unwrap_or_default();
    Ok(format!("action={action}, content={}", answer.content().map_or("{}", Raw::json)))
}
