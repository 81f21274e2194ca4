//! The calls layer: really calls the tools that the user named, and checks their results.

use std::str::FromStr;

use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};
use trunkline::Limits;
use trunkline::schema::LenientSchema;
use trunkline::wire::{Object, Raw, code, method};

use super::client::{Client, header_value};
use super::report::{Check, Layer};
use super::schemas::output_schema;
use crate::text::counted;

/// A tool to call once. It parses from `NAME` or `NAME={"argument": …}`.
#[derive(Debug, Clone)]
pub struct Call {
    pub(super) tool: String,
    pub(super) arguments: Value,
    pub(super) is_disabled: bool,
}

impl FromStr for Call {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (tool, arguments) = text.split_once('=').unwrap_or((text, "{}"));
        let arguments = serde_json::from_str::<Value>(arguments)?;
        if !arguments.is_object() {
            return Err(serde::de::Error::custom("the arguments aren't a JSON object"));
        }
        Ok(Self { tool: tool.into(), arguments, is_disabled: false })
    }
}

pub(super) async fn check(client: &mut Client, call: &Call, tools: &[Object]) -> Check {
    let Call { tool: name, arguments, is_disabled } = call;
    let Some(tool) = tools.iter().find(|tool| tool.text("name").as_deref() == Some(name)) else {
        let check =
            Layer::Calls.fail("unknown", format!("{name} isn't listed, so it wasn't called"));
        return check.advice("See the names with `trunkline list`.");
    };
    if *is_disabled {
        let check =
            Layer::Calls.fail("disabled", format!("{name} is disabled, so it wasn't called"));
        return check.advice("Enable it in the server's entry.");
    }
    let mut headers = HeaderMap::new();
    let schema = tool.get("inputSchema");
    let decoded = schema.and_then(|it| it.decode().ok()).unwrap_or_default();
    mirror_headers(&decoded, arguments, &mut headers);
    let mismatch = Raw::of(arguments).ok().and_then(|it| mismatch(schema?, &it));
    let params = json!({ "name": name, "arguments": arguments });
    let answer = match client.request_with(method::CALL_TOOL, params, headers, client.timeout).await
    {
        Ok(answer) => answer,
        Err(check) if check.layer == Layer::Authorization => {
            return check.evidence([format!("seen when calling {name}, which didn't run")]);
        }
        Err(Check { name: "encoding", summary, evidence, advice, .. }) => {
            let check = Layer::Calls.fail("encoding", format!("{name} ran. {summary}"));
            return check.evidence(evidence).advice(advice);
        }
        Err(check) => {
            let summary = format!("{name} may have run. {}", check.summary);
            let Check { evidence, advice, .. } = check.blame(Layer::Calls);
            return Layer::Calls.fail("unanswered", summary).evidence(evidence).advice(advice);
        }
    };
    let output = match answer {
        Ok(result) if !result.is_true("isError") => return check_result(name, tool, &result),
        Ok(result) => {
            let blocks = result.objects::<Object>("content");
            let texts = blocks.iter().filter_map(|block| block.text("text"));
            texts.collect::<Vec<_>>().join("\n")
        }
        Err(refusal) if refusal.code == code::MISSING_CAPABILITY => return needs_input(name),
        Err(refusal) => refusal.to_string(),
    };
    match mismatch {
        Some(mismatch) => Layer::Calls
            .warn("arguments", format!("{name} refused arguments that don't fit it: {mismatch}"))
            .advice(format!("Give them: --call '{name}={{\"key\": \"value\"}}'")),
        None => Layer::Calls
            .fail("failed", format!("{name} failed"))
            .advice("The layers below work, so the fault is in the tool or behind it."),
    }
    .evidence(output.lines())
}

fn check_result(name: &str, tool: &Object, result: &Object) -> Check {
    if result.text("resultType").as_deref() == Some("input_required") {
        return needs_input(name);
    }
    let Some(blocks) = result.get("content").and_then(Raw::items) else {
        let check =
            Layer::Calls.fail("malformed", format!("The result of {name} has no `content`"));
        return check.advice("Return an array such as [{\"type\": \"text\", \"text\": \"…\"}].");
    };
    let fault = output_schema(tool).and_then(|schema| match result.get("structuredContent") {
        Some(value) => mismatch(schema, value),
        None => Some("there is no structuredContent".into()),
    });
    match fault {
        Some(fault) => Layer::Calls
            .fail("output", format!("The result of {name} doesn't fit its outputSchema"))
            .evidence([fault])
            .advice("Make the two agree. A client that validates throws the result away."),
        None => {
            Layer::Calls.pass(format!("{name} answered with {}", counted(blocks.len(), "block")))
        }
    }
}

fn needs_input(name: &str) -> Check {
    let check = Layer::Calls.warn("asks", format!("{name} needs an answer from the user"));
    check.advice("Run it with `trunkline call`, which puts the question to you.")
}

fn mismatch(schema: &Raw, value: &Raw) -> Option<String> {
    Some(LenientSchema::new(schema, &Limits::default()).check(value).err()?.to_string())
}

/// The headers for the arguments that the schema marks with `x-mcp-header`.
fn mirror_headers(schema: &Value, value: &Value, headers: &mut HeaderMap) {
    if let Some(name) = schema["x-mcp-header"].as_str().filter(|_| !value.is_null()) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let name = HeaderName::try_from(format!("mcp-param-{name}")).ok();
        headers.extend(name.zip(header_value(&text)));
    }
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        mirror_headers(property, &value[key], headers);
    }
}
