//! Tools that use elicitation, sampling or roots. Each is written once, for both eras.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunkline::wire::Raw;
use trunkline::{Args, Ask, AskKind, Context, Server, ToolResult};

pub(crate) fn add(server: Server) -> Server {
    let named = |suffix| format!("test_input_required_result_{suffix}");
    server
        .tool("test_sampling", "Puts a prompt to the client's model", sample)
        .tool("test_missing_capability", "Needs a client that declares sampling", capital)
        .tool("test_streaming_elicitation", "Asks for a name", greet)
        .tool(&named("elicitation"), "Asks for a name", greet)
        .tool(&named("sampling"), "Asks the client's model for a capital", capital)
        .tool(&named("list_roots"), "Asks for the client's roots", roots)
        .tool(&named("request_state"), "Carries a value from one round to the next", confirm)
        .tool(&named("tampered_state"), "Refuses state that was altered", confirm)
        .tool(&named("multiple_inputs"), "Asks three things in one round", all_at_once)
        .tool(&named("multi_round"), "Asks two things, one after the other", one_by_one)
        .tool(&named("capabilities"), "Asks only what the client can answer", by_capability)
        .tool("test_elicitation", "Asks for a user name and an address", account)
        .tool("test_elicitation_sep1034_defaults", "Asks with a default for each type", defaults)
        .tool("test_elicitation_sep1330_enums", "Asks with each kind of choice", choices)
}

#[derive(Deserialize, JsonSchema)]
struct Prompt {
    /// What to say to the model.
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Color {
    color: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    ok: bool,
}

async fn sample(cx: Context, Args(Prompt { prompt }): Args<Prompt>) -> ToolResult<String> {
    let reply = cx.ask_with("reply", Ask::sampling(&prompt, 100)).await?;
    Ok(format!("LLM response: {}", reply.sampled_text()))
}

async fn greet(cx: Context) -> ToolResult<String> {
    let Name { name } = cx.ask("user_name", "What is your name?").await?;
    Ok(format!("Hello, {name}!"))
}

async fn capital(cx: Context) -> ToolResult<String> {
    let question = Ask::sampling("What is the capital of France?", 100);
    Ok(cx.ask_with("capital_question", question).await?.sampled_text())
}

async fn roots(cx: Context) -> ToolResult<String> {
    let roots = cx.ask_with("client_roots", Ask::roots()).await?;
    Ok(format!("The roots are: {}", roots.root_uris().join(", ")))
}

/// Says `state-ok` only if the value from the first round came back in `requestState`.
async fn confirm(cx: Context) -> ToolResult<String> {
    let mut is_first_round = false;
    let step = async {
        is_first_round = true;
        ToolResult::Ok(())
    };
    cx.once("started", step).await?;
    let Confirmation { ok } = cx.ask("confirm", "Please confirm").await?;
    let state = if is_first_round { "state-missing" } else { "state-ok" };
    Ok(format!("{state}: confirmed is {ok}"))
}

async fn all_at_once(cx: Context) -> ToolResult<String> {
    let name = cx.ask("user_name", "What is your name?").await;
    let greeting = cx.ask_with("greeting", Ask::sampling("Generate a greeting", 50)).await;
    let roots = cx.ask_with("client_roots", Ask::roots()).await;
    let (Name { name }, greeting, roots) = (name?, greeting?.sampled_text(), roots?.root_uris());
    Ok(format!("{greeting} {name}, you work in {}", roots.join(", ")))
}

async fn one_by_one(cx: Context) -> ToolResult<String> {
    let Name { name } = cx.ask("step1", "Step 1: What is your name?").await?;
    let Color { color } = cx.ask("step2", "Step 2: What is your favorite color?").await?;
    Ok(format!("{name} likes {color}."))
}

async fn by_capability(cx: Context) -> ToolResult<String> {
    let mut answers = Vec::new();
    if cx.can_ask(AskKind::Form) {
        answers.push(greet(cx.clone()).await);
    }
    if cx.can_ask(AskKind::Sampling) {
        answers.push(capital(cx.clone()).await);
    }
    if cx.can_ask(AskKind::Roots) {
        answers.push(roots(cx).await);
    }
    let answers: Vec<_> = answers.into_iter().collect::<ToolResult<_>>()?;
    Ok(format!("The client gave {} answers: {}", answers.len(), answers.join("; ")))
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    /// What the user is told.
    message: String,
}

// These forms' schemas are written by hand, to show every kind of field.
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
