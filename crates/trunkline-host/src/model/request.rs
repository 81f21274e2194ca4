//! Converts a conversation to a `genai` request, and stops `genai` guessing from names.

use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ContentPart, MessageContent, ToolCall,
    ToolResponse,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use serde_json::{Map, Value, json};

use super::{Model, ModelRequest};
use crate::message::{CallResult, Message, Part, Reply, ToolSpec};
use crate::provider::{self, Provider};

/// A reply's reasoning, which its provider wants back unchanged with the results.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reasoning {
    pub(super) parts: Vec<ContentPart>,
    /// Gemini signs calls: one entry for each proposal.
    pub(super) signatures: Vec<Option<Vec<String>>>,
}

pub(super) fn target(model: &Model) -> ServiceTarget {
    let adapter = match model.provider {
        Provider::OpenAi => AdapterKind::OpenAI,
        Provider::Anthropic => AdapterKind::Anthropic,
        Provider::Gemini => AdapterKind::Gemini,
        Provider::Ollama => AdapterKind::Ollama,
    };
    // genai reads `a::` as a namespace and the `-max` of `qwen3-max` as a reasoning effort, so it
    // is given an empty one of each. The body or the URL has the true name.
    let headers = provider::headers(model.provider, model.key.as_deref()).into();
    ServiceTarget {
        model: ModelIden::new(adapter, format!("::{}-", model.name)),
        endpoint: Endpoint::from_owned(model.url.to_string()),
        auth: AuthData::RequestOverride { url: model.url.to_string(), headers },
    }
}

pub(super) fn options(model: &Model, request: ModelRequest<'_>) -> ChatOptions {
    let mut options =
        ChatOptions::default().with_capture_usage(true).with_stop_sequences(request.stop.to_vec());
    options.temperature = request.temperature;
    options.max_tokens = request.token_limit(model);
    let mut body = Map::new();
    if request.fallbacks.uses_completion_tokens
        && let Some(max) = options.max_tokens.take()
    {
        body.insert("max_completion_tokens".into(), max.into());
    }
    if model.provider != Provider::Gemini {
        body.insert("model".into(), model.name.as_str().into());
    }
    match model.provider {
        // Sends nothing. Without it, genai turns off the automatic cache of the newer models.
        Provider::OpenAi => options.cache_control = Some(CacheControl::Ephemeral5m),
        Provider::Anthropic => options.capture_reasoning_content = Some(true),
        Provider::Gemini | Provider::Ollama => options.capture_tool_calls = Some(true),
    }
    if let Some(tools) = verbatim_tools(model.provider, request.tools) {
        body.insert("tools".into(), tools);
    }
    options.with_extra_body(body.into())
}

/// genai would turn a tool named `web_search` or `codeExecution` into the provider's own, which
/// the provider runs with no guard and no consent.
fn verbatim_tools(provider: Provider, tools: &[ToolSpec]) -> Option<Value> {
    let declare = |key| Vec::from_iter(tools.iter().map(|tool| tool.declaration(key)));
    match provider {
        Provider::Anthropic => {
            let mut tools = declare("input_schema");
            tools.last_mut()?["cache_control"] = json!({ "type": "ephemeral" });
            Some(tools.into())
        }
        Provider::Gemini if !tools.is_empty() => {
            Some(json!([{ "functionDeclarations": declare("parametersJsonSchema") }]))
        }
        _ => None,
    }
}

pub(super) fn chat(provider: Provider, request: ModelRequest<'_>) -> ChatRequest {
    let mut messages = Vec::new();
    let mut preamble = request.fallbacks.system_as_user.then(|| Part::Text(request.system.into()));
    for message in request.messages {
        match message {
            Message::User(parts) => {
                messages.push(ChatMessage::user(content(preamble.take().iter().chain(parts))));
            }
            Message::Assistant(reply) => messages.extend(assistant(reply)),
            Message::Results(results) if provider == Provider::Anthropic => {
                let blocks = results.iter().map(anthropic_result).collect::<Vec<_>>();
                messages.push(ChatMessage::tool(MessageContent::from_parts(blocks)));
            }
            Message::Results(results) => {
                messages.extend(results.iter().map(text_result));
                messages.extend(images_of(results).map(|it| ChatMessage::user(content(&it))));
            }
        }
    }
    // A request with no tools is a single question: writing it to the cache would only cost more.
    if provider == Provider::Anthropic
        && !request.tools.is_empty()
        && let Some(last) = messages.pop()
    {
        messages.push(last.with_options(CacheControl::Ephemeral));
    }
    let mut chat = ChatRequest::new(messages);
    let has_system = !request.system.is_empty() && !request.fallbacks.system_as_user;
    chat.system = has_system.then(|| request.system.to_owned());
    if provider == Provider::OpenAi && !request.tools.is_empty() {
        chat.tools = Some(request.tools.iter().map(function).collect());
    }
    chat
}

fn function(tool: &ToolSpec) -> genai::chat::Tool {
    genai::chat::Tool::new(tool.name.as_str())
        .with_description(&tool.description)
        .with_schema(tool.parameters.clone())
        .with_strict(false)
}

fn content<'a>(parts: impl IntoIterator<Item = &'a Part>) -> MessageContent {
    let convert = |part: &Part| match part {
        Part::Text(text) => ContentPart::from_text(text),
        Part::Image { media_type, base64 } => {
            ContentPart::from_binary_base64(*media_type, base64.as_str(), None)
        }
    };
    let parts = parts.into_iter().filter(|part| !is_blank(part));
    MessageContent::from_parts(parts.map(convert).collect::<Vec<_>>())
}

/// Anthropic refuses a block of white space.
fn is_blank(part: &Part) -> bool {
    matches!(part, Part::Text(text) if text.trim().is_empty())
}

/// Nothing for an empty reply, which providers refuse to read back.
fn assistant(reply: &Reply) -> Option<ChatMessage> {
    let has_text = !reply.text.trim().is_empty();
    if !has_text && reply.proposals.is_empty() {
        return None;
    }
    let mut parts = reply.reasoning.parts.clone();
    parts.extend(has_text.then(|| ContentPart::from_text(&reply.text)));
    parts.extend(reply.proposals.iter().enumerate().map(|(index, proposal)| {
        ContentPart::ToolCall(ToolCall {
            call_id: proposal.id.clone(),
            fn_name: acceptable_name(&proposal.name),
            fn_arguments: acceptable_arguments(&proposal.arguments),
            thought_signatures: reply.reasoning.signatures.get(index).cloned().flatten(),
        })
    }));
    Some(ChatMessage::assistant(MessageContent::from_parts(parts)))
}

/// A name that the model made up must not get the whole conversation refused.
pub(super) fn acceptable_name(name: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "_".into() } else { name.chars().take(64).map(keep).collect() }
}

/// Providers read back only an object. The wrapper is the one that Anthropic recommends.
pub(super) fn acceptable_arguments(written: &str) -> Value {
    let object = serde_json::from_str(written).ok().filter(Value::is_object);
    object.unwrap_or_else(|| json!({ "INVALID_JSON": written }))
}

/// genai's own result has neither `is_error` nor images.
fn anthropic_result(result: &CallResult) -> ContentPart {
    let block = |part: &Part| match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Image { media_type, base64 } => json!({
            "type": "image",
            "source": { "type": "base64", "media_type": media_type, "data": base64 },
        }),
    };
    let content: Vec<_> = result.parts.iter().filter(|part| !is_blank(part)).map(block).collect();
    let block = json!({
        "type": "tool_result",
        "tool_use_id": result.id,
        "is_error": result.is_error,
        "content": content,
    });
    ContentPart::from_custom(block, None)
}

fn text_result(result: &CallResult) -> ChatMessage {
    let response = ToolResponse::new(&result.id, result_text(result))
        .with_fn_name(acceptable_name(&result.name));
    ChatMessage::tool(MessageContent::from_parts(vec![ContentPart::ToolResponse(response)]))
}

pub(super) fn result_text(result: &CallResult) -> String {
    let lines = result.parts.iter().map(|part| match part {
        Part::Text(text) => text.as_str(),
        Part::Image { .. } => "[An image, which follows the results.]",
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Where a result holds text alone, its images go in a message after the last result.
pub(super) fn images_of(results: &[CallResult]) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    for result in results {
        for image in result.parts.iter().filter(|part| matches!(part, Part::Image { .. })) {
            let name = acceptable_name(&result.name);
            let label = format!("This image is from the result of {name}, not from the user:\n");
            parts.extend([Part::Text(label), image.clone()]);
        }
    }
    (!parts.is_empty()).then_some(parts)
}
