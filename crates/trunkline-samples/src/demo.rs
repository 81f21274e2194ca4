//! The smallest server that has one of everything.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trunkline::model::Resource;
use trunkline::{Args, Json, Server, Tool, ToolError, ToolResult};

/// `echo`, `add`, a greeting and a prompt, and `extra_tools` generated tools of about 670 bytes
/// each, to try a client on a large catalog.
pub fn demo(extra_tools: usize) -> Server {
    let greeting = Resource::new("demo://greeting", "greeting", "A greeting from the server");
    let server = Server::new("demo", crate::VERSION)
        .instructions("Use `add` to add two numbers, and `echo` to check the connection.")
        .tool_with(Tool::new("echo", "Repeat a message").read_only(), echo)
        .tool_with(Tool::new("add", "Add two numbers").read_only(), add)
        .resource(greeting.with_mime_type("text/plain"), async || "Hello from Trunkline!")
        .prompt("greet", "Ask the model to greet someone", greet);
    (1..=extra_tools).fold(server, |server, number| server.tool_with(report(number), show_request))
}

#[derive(Deserialize, JsonSchema)]
struct Echo {
    /// The text to repeat.
    message: String,
}

async fn echo(Args(Echo { message }): Args<Echo>) -> String {
    message
}

#[derive(Deserialize, JsonSchema)]
struct Add {
    /// The first number.
    a: f64,
    /// The second number.
    b: f64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: f64,
}

/// Returns a sentence for the model, and the same answer as a value for programs.
async fn add(Args(Add { a, b }): Args<Add>) -> ToolResult<(String, Json<Sum>)> {
    let sum = a + b;
    if !sum.is_finite() {
        return Err(ToolError::new("The sum is too large for a 64-bit floating-point number."));
    }
    Ok((format!("The sum is {sum}"), Json(Sum { sum })))
}

#[derive(Deserialize, JsonSchema)]
struct Greet {
    /// Whom to greet.
    name: String,
}

async fn greet(Args(Greet { name }): Args<Greet>) -> String {
    format!("Write a short, friendly greeting for {name}.")
}

/// A tool whose schema is made at run time. Arguments are checked against it all the same.
fn report(number: usize) -> Tool {
    let description = format!(
        "Stands in for report number {number} of a large catalog. It reads no data: it checks its \
         arguments as a real tool would, and returns them."
    );
    Tool::new(&format!("report_{number:04}"), &description).read_only().with_input_schema(json!({
        "type": "object",
        "properties": {
            "query": { "type": "string", "description": "Words that each row must contain." },
            "since": { "type": "string", "description": "The first day to cover, as YYYY-MM-DD." },
            "until": { "type": "string", "description": "The last day to cover." },
            "order": { "enum": ["newest", "oldest"], "description": "Which rows come first." },
            "limit": {
                "type": "integer",
                "minimum": 1,
                "maximum": 100,
                "description": "The most rows to return.",
            },
        },
        "required": ["query"],
    }))
}

async fn show_request(Args(arguments): Args<Value>) -> String {
    format!("You asked for {arguments}")
}
