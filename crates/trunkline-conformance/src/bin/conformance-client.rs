//! The client that the official conformance suite runs, with the server's URL as its last argument.
//!
//! It behaves the same in every scenario: it uses everything that the server offers, accepts every
//! form, and signs in when asked. Only the arguments of its tool calls and a client that was
//! registered by hand come from the suite.

use std::env;

use http_body_util::Empty;
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::rt::TokioExecutor;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use trunkline::auth::OAuth;
use trunkline::http::Address;
use trunkline::model::{Content, List};
use trunkline::wire::{Object, Raw, code};
use trunkline::{Answer, Ask, AskKind, Client, Error, Outcome, Result, Tool};

/// Where the suite expects a client's metadata document to be.
const METADATA_DOCUMENT: &str = "https://conformance-test.local/client-metadata.json";

/// `MCP_CONFORMANCE_CONTEXT`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Instructions {
    #[serde(rename = "toolCalls")]
    tool_calls: Option<Vec<ToolCall>>,
    client_id: Option<String>,
    client_secret: Option<String>,
    issuer: Option<String>,
}

#[derive(Deserialize)]
struct ToolCall {
    name: String,
    arguments: Value,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let usage = || Error::new(Outcome::InvalidArguments, "usage: conformance-client URL");
    let url = env::args().skip(1).next_back().ok_or_else(usage)?;
    let client = Client::builder(Address::new(&url)?.oauth(oauth()?))
        .info("trunkline-conformance-client", env!("CARGO_PKG_VERSION"))
        .on_ask(&[AskKind::Form, AskKind::Url, AskKind::Sampling, AskKind::Roots], answer)
        .connect()
        .await?;
    let used = use_everything(&client).await;
    client.close().await;
    used
}

fn oauth() -> Result<OAuth> {
    let oauth = OAuth::new().metadata_document(METADATA_DOCUMENT).browser(browse);
    let Instructions { client_id, client_secret, issuer, .. } = instructions()?;
    let oauth = issuer.as_deref().into_iter().fold(oauth, OAuth::issuer);
    Ok(match client_id {
        Some(id) => oauth.client(&id, client_secret.as_deref()),
        None => oauth,
    })
}

/// The suite's authorization servers agree at once, so a browser has only to follow redirects.
async fn browse(mut url: String) -> Result<()> {
    let failed = |error: &dyn std::error::Error| Error::new(Outcome::Transport, error.to_string());
    let browser = HttpClient::builder(TokioExecutor::new()).build_http::<Empty<&[u8]>>();
    loop {
        let uri = url.parse().map_err(|error| failed(&error))?;
        let page = browser.get(uri).await.map_err(|error| failed(&error))?;
        match page.headers().get("location").and_then(|next| next.to_str().ok()) {
            Some(next) => url = next.to_owned(),
            None if page.status().is_success() => return Ok(()),
            None => {
                return Err(Error::new(Outcome::Auth, format!("a page said {}", page.status())));
            }
        }
    }
}

async fn use_everything(client: &Client) -> Result<()> {
    let offers = |list| client.discovery().offers(list);
    if offers(List::Tools) {
        let tools = client.tools().await?;
        let placeholders = || tools.iter().map(|tool| placeholder_call(tool, &tools)).collect();
        for ToolCall { name, arguments } in instructions()?.tool_calls.unwrap_or_else(placeholders)
        {
            match client.call(&name, arguments).await {
                // A server that only tests listing has no way to run its tools.
                Err(error) if error.code() == Some(code::METHOD_NOT_FOUND) => {}
                output => println!("{name}: {}", output?.text()),
            }
        }
    }
    if offers(List::Resources) {
        for resource in client.resources().await? {
            client.read(&resource.uri()).await?;
        }
    }
    if offers(List::Prompts) {
        for prompt in client.prompts().await? {
            client.prompt(&prompt.name(), ()).await?;
        }
    }
    Ok(())
}

fn instructions() -> Result<Instructions> {
    let Ok(json) = env::var("MCP_CONFORMANCE_CONTEXT") else { return Ok(Instructions::default()) };
    serde_json::from_str(&json).map_err(|error| {
        Error::new(Outcome::InvalidArguments, format!("MCP_CONFORMANCE_CONTEXT: {error}"))
    })
}

/// A tool that takes a `schema` gets another tool's, which shows the server what survived listing.
fn placeholder_call(tool: &Tool, tools: &[Tool]) -> ToolCall {
    let mut arguments = placeholder_values(tool.input_schema());
    let other = tools.iter().find(|other| *other != tool).and_then(Tool::input_schema);
    if let Some((argument, schema)) = arguments.get_mut("schema").zip(other) {
        *argument = schema.decode().unwrap_or_default();
    }
    ToolCall { name: tool.name().into(), arguments: arguments.into() }
}

async fn answer(ask: Ask) -> Result<Answer> {
    Ok(match ask.kind() {
        AskKind::Form => Answer::form(Value::from(placeholder_values(ask.schema()))),
        AskKind::Sampling => Answer::sampled("none", Content::text("Hello")),
        AskKind::Roots => Answer::roots(["file:///workspace"]),
        _ => Answer::accept(),
    })
}

/// A value of the right type for each property that has no default.
fn placeholder_values(schema: Option<&Raw>) -> Map<String, Value> {
    let properties =
        schema.and_then(|schema| schema.object()?.object("properties")).unwrap_or_default();
    let value = |property: Object| match &*property.text("type")? {
        _ if property.get("default").is_some() => None,
        "string" => Some(json!("text")),
        "integer" | "number" => Some(json!(1)),
        "boolean" => Some(json!(true)),
        "object" => Some(json!({})),
        _ => None,
    };
    properties
        .iter()
        .filter_map(|(name, it)| Some((name.to_owned(), value(it.object()?)?)))
        .collect()
}
