//! Tools that need nothing from the client: content, failure, notifications, schemas and headers.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunkline::model::{Content, Level, List, ResourceContents};
use trunkline::server::Offerings;
use trunkline::{Args, Context, Result, Server, Tool, ToolError, ToolResult};

/// One red pixel.
pub(crate) const PNG: &[u8] = b"\x89PNG\x0d\x0a\x1a\x0a\
    \0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\x90wS\xde\
    \0\0\0\x0cIDATx\x9cc\xf8\xcf\xc0\0\0\x03\x01\x01\0\xc9\xfe\x92\xef\
    \0\0\0\0IEND\xaeB\x60\x82";

/// Two samples of silence: 8 bits, mono, 8 kHz.
const WAV: &[u8] = b"RIFF\x26\0\0\0WAVE\
    fmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0\
    data\x02\0\0\0\x80\x80";

/// Between notifications, so that the client reads them one by one.
const NOTIFICATION_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) fn add(server: Server) -> Server {
    let contact = Tool::new("json_schema_2020_12_tool", "Tool with JSON Schema 2020-12 features");
    server
        .tool("test_simple_text", "Returns text", text)
        .tool("test_image_content", "Returns an image", async || Content::image(PNG, "image/png"))
        .tool("test_audio_content", "Returns a sound", async || Content::audio(WAV, "audio/wav"))
        .tool("test_embedded_resource", "Returns a resource's contents", embedded)
        .tool("test_multiple_content_types", "Returns text, an image and a resource", mixed)
        .tool("test_error_handling", "Always fails", fail)
        .tool("test_tool_with_logging", "Logs three messages", log)
        .tool("test_logging_tool", "Logs three messages, if the request asks for them", log)
        .tool("test_tool_with_progress", "Reports progress three times", progress)
        .tool("test_custom_headers", "Takes an argument that is also a header", route)
        .tool("test_trigger_tool_change", "Adds a tool, or removes it again", toggle)
        .tool_with(contact.with_input_schema(contact_schema()), show)
}

async fn text() -> &'static str {
    "This is a simple text response for testing."
}

async fn embedded() -> Content {
    let contents = ResourceContents::text("This is an embedded resource content.");
    Content::embedded(contents.with_uri("test://embedded-resource").with_mime_type("text/plain"))
}

async fn mixed() -> Vec<Content> {
    let contents = ResourceContents::text(r#"{"test":"data","value":123}"#)
        .with_uri("test://mixed-content-resource")
        .with_mime_type("application/json");
    vec![
        Content::text("Multiple content types test:"),
        Content::image(PNG, "image/png"),
        Content::embedded(contents),
    ]
}

async fn fail() -> ToolResult<()> {
    Err(ToolError::new("This tool intentionally returns an error for testing"))
}

async fn log(cx: Context) -> &'static str {
    for message in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        cx.log(Level::Info, message).await;
        tokio::time::sleep(NOTIFICATION_INTERVAL).await;
    }
    "Logged three messages."
}

async fn progress(cx: Context) -> &'static str {
    for percent in [0.0, 50.0, 100.0] {
        cx.progress(percent, Some(100.0), None).await;
        tokio::time::sleep(NOTIFICATION_INTERVAL).await;
    }
    "Reached 100 of 100."
}

#[derive(Deserialize, JsonSchema)]
struct Route {
    /// Also sent as the header `Mcp-Param-Region`.
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: String,
}

async fn route(Args(Route { region }): Args<Route>) -> String {
    format!("Routed to {region}")
}

async fn toggle(offerings: Offerings) -> Result<&'static str> {
    const NAME: &str = "transient_tool";
    if offerings.remove(List::Tools, NAME) {
        return Ok("Removed the tool.");
    }
    offerings.add_tool(Tool::new(NAME, "Comes and goes"), text)?;
    Ok("Added the tool.")
}

fn contact_schema() -> Value {
    let string = json!({ "type": "string" });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": {
                "$anchor": "addressDef",
                "type": "object",
                "properties": { "street": string, "city": string },
            },
        },
        "properties": {
            "name": string,
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string", "enum": ["phone", "email"] },
            "phone": string,
            "email": string,
        },
        "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
        "if": {
            "properties": { "contactMethod": { "const": "phone" } },
            "required": ["contactMethod"],
        },
        "then": { "required": ["phone"] },
        "else": { "required": ["email"] },
        "additionalProperties": false,
    })
}

async fn show(Args(arguments): Args<Value>) -> String {
    format!("Received {arguments}")
}
