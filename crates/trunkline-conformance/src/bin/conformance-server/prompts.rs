//! Prompts with each kind of content, one that asks, and completion of their arguments.

use schemars::JsonSchema;
use serde::Deserialize;
use trunkline::model::{Content, List, Prompt, PromptMessage, ResourceContents};
use trunkline::server::{Completing, Offerings};
use trunkline::{Args, Context, Result, Server, ToolResult};

use crate::tools::PNG;

pub(crate) fn add(server: Server) -> Server {
    server
        .prompt("test_simple_prompt", "Takes no arguments", simple)
        .prompt("test_prompt_with_arguments", "Repeats two arguments", with_arguments)
        .prompt("test_prompt_with_embedded_resource", "Holds a resource", with_resource)
        .prompt("test_prompt_with_image", "Holds an image", with_image)
        .prompt("test_input_required_result_prompt", "Asks for its context", with_context)
        .tool("test_trigger_prompt_change", "Adds a prompt, or removes it again", toggle)
        .completion(suggest)
}

async fn simple() -> &'static str {
    "This is a simple prompt for testing."
}

#[derive(Deserialize, JsonSchema)]
struct Pair {
    /// First test argument
    arg1: String,
    /// Second test argument
    arg2: String,
}

async fn with_arguments(Args(Pair { arg1, arg2 }): Args<Pair>) -> String {
    format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Embedding {
    /// URI of the resource to embed
    resource_uri: String,
}

async fn with_resource(Args(Embedding { resource_uri }): Args<Embedding>) -> Vec<PromptMessage> {
    let contents = ResourceContents::text("Embedded resource content for testing.");
    let resource = Content::embedded(contents.with_uri(&resource_uri).with_mime_type("text/plain"));
    about(resource, "Please process the embedded resource above.")
}

async fn with_image() -> Vec<PromptMessage> {
    about(Content::image(PNG, "image/png"), "Please analyze the image above.")
}

fn about(subject: Content, request: &str) -> Vec<PromptMessage> {
    vec![PromptMessage::user(subject), PromptMessage::user(Content::text(request))]
}

#[derive(Deserialize, JsonSchema)]
struct Background {
    context: String,
}

async fn with_context(cx: Context) -> ToolResult<String> {
    let question = "What context should the prompt use?";
    let Background { context } = cx.ask("user_context", question).await?;
    Ok(format!("Answer with this in mind: {context}"))
}

async fn toggle(offerings: Offerings) -> Result<&'static str> {
    const NAME: &str = "transient_prompt";
    if offerings.remove(List::Prompts, NAME) {
        return Ok("Removed the prompt.");
    }
    offerings.add_prompt(Prompt::new(NAME, "Comes and goes"), simple)?;
    Ok("Added the prompt.")
}

async fn suggest(Args(typed): Args<Completing>) -> Vec<String> {
    let words = ["paris", "park", "party", "test"].into_iter();
    words.filter(|word| word.starts_with(&typed.value)).map(String::from).collect()
}
