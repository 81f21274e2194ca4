//! Ollama's chat API. `genai` can't add a member to its request, and without `truncate` and `shift`
//! Ollama drops the start of a long conversation in silence.

use reqwest::Response;
use serde_json::{Value, json};
use trunkline::time::timeout;

use super::failure::Failure;
use super::request::{acceptable_arguments, acceptable_name, images_of, result_text};
use super::stream::MAX_STREAM_BYTES;
use super::{Model, ModelRequest};
use crate::message::{Message, Part, ProposedCall, Reply, ToolSpec, Usage};
use crate::provider;

pub(super) async fn attempt(
    model: &Model,
    request: ModelRequest<'_>,
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<Reply, Failure> {
    let headers = provider::headers(model.provider, model.key.as_deref()).into_iter();
    let post = model.http.post(model.url.clone()).json(&body(model, request));
    let post = headers.fold(post, |post, (name, value)| post.header(name, value));
    let mut response = with_timeout(model, post.send()).await?;
    let (mut reply, mut line, mut received, mut has_begun) =
        (Reply::default(), Vec::new(), 0, false);
    let is_stream = response.status().is_success();
    loop {
        let chunk = with_timeout(model, response.chunk()).await?;
        let bytes = chunk.as_deref().unwrap_or(b"\n");
        received += bytes.len();
        if received > MAX_STREAM_BYTES {
            return Err(Failure::TooLong);
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if !is_stream || !piece.ends_with(b"\n") || line.trim_ascii().is_empty() {
                continue;
            }
            let frame =
                serde_json::from_slice(&line).map_err(|it| Failure::not_json(&it, has_begun))?;
            (line, has_begun) = (Vec::new(), true);
            if read_frame(frame, &mut reply, on_text)? {
                return Ok(reply);
            }
        }
        match chunk {
            Some(_) => {}
            None if is_stream => return Err(Failure::unfinished(has_begun)),
            None => return Err(refusal(&response, &line)),
        }
    }
}

async fn with_timeout<T>(
    model: &Model,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Failure> {
    let result = timeout(model.timeout, step).await.map_err(|_| Failure::TimedOut)?;
    result.map_err(|error| Failure::of_http(&error))
}

fn refusal(response: &Response, body: &[u8]) -> Failure {
    let body = String::from_utf8_lossy(body).into_owned();
    Failure::status(response.status(), response.headers().clone().into(), body)
}

/// Adds a frame to the reply, and says whether it was the last.
fn read_frame(
    frame: Value,
    reply: &mut Reply,
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<bool, Failure> {
    if !frame["error"].is_null() {
        return Err(Failure::Reported(frame));
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let content = text(&frame["message"]["content"]);
    if !content.is_empty() {
        on_text(&content);
        reply.text += &content;
    }
    for call in frame["message"]["tool_calls"].as_array().into_iter().flatten() {
        let arguments = match &call["function"]["arguments"] {
            Value::Null => "{}".into(),
            Value::String(written) if written.trim().is_empty() => "{}".into(),
            Value::String(written) => written.clone(),
            parsed => parsed.to_string(),
        };
        let (id, name) = (text(&call["id"]), text(&call["function"]["name"]));
        reply.proposals.push(ProposedCall { id, name, arguments });
    }
    let count = |key: &str| frame[key].as_u64().unwrap_or(0);
    let (input, cached) = (count("prompt_eval_count"), count("prompt_eval_cached_count"));
    reply.usage = Usage { input, cached, output: count("eval_count") };
    reply.is_truncated = frame["done_reason"] == "length";
    Ok(frame["done"] == true)
}

fn body(model: &Model, request: ModelRequest<'_>) -> Value {
    let mut body = json!({
        "model": model.name,
        "stream": true,
        "truncate": false,
        "shift": false,
        "messages": messages(request),
    });
    if !request.tools.is_empty() {
        let function =
            |it: &ToolSpec| json!({ "type": "function", "function": it.declaration("parameters") });
        body["tools"] = request.tools.iter().map(function).collect();
    }
    if let Some(max) = request.token_limit(model) {
        body["options"]["num_predict"] = max.into();
    }
    if let Some(temperature) = request.temperature {
        body["options"]["temperature"] = temperature.into();
    }
    if !request.stop.is_empty() {
        body["options"]["stop"] = request.stop.into();
    }
    body
}

fn messages(request: ModelRequest<'_>) -> Vec<Value> {
    let mut messages = Vec::new();
    if !request.system.is_empty() {
        let role = if request.fallbacks.system_as_user { "user" } else { "system" };
        messages.push(json!({ "role": role, "content": request.system }));
    }
    for message in request.messages {
        match message {
            Message::User(parts) => messages.push(user(parts)),
            Message::Assistant(reply) => messages.extend(assistant(reply)),
            Message::Results(results) => {
                messages.extend(results.iter().map(|result| {
                    let (name, mut text) = (acceptable_name(&result.name), result_text(result));
                    // Many models' templates leave out `tool_name`.
                    if results.len() > 1 {
                        text = format!("[The result of {name}:]\n{text}");
                    }
                    json!({ "role": "tool", "tool_name": name, "content": text })
                }));
                messages.extend(images_of(results).as_deref().map(user));
            }
        }
    }
    messages
}

/// Ollama takes one text, and the images beside it.
fn user(parts: &[Part]) -> Value {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for part in parts {
        match part {
            Part::Text(text) => texts.push(text.as_str()),
            Part::Image { base64, .. } => images.push(base64.as_str()),
        }
    }
    let mut message = json!({ "role": "user", "content": texts.join("\n\n") });
    if !images.is_empty() {
        message["images"] = images.into();
    }
    message
}

/// Nothing for an empty reply.
fn assistant(reply: &Reply) -> Option<Value> {
    let mut message = json!({ "role": "assistant", "content": reply.text });
    if reply.proposals.is_empty() {
        return (!reply.text.trim().is_empty()).then_some(message);
    }
    let call = |ProposedCall { name, arguments, .. }: &ProposedCall| {
        let (name, arguments) = (acceptable_name(name), acceptable_arguments(arguments));
        json!({ "function": { "name": name, "arguments": arguments } })
    };
    message["tool_calls"] = reply.proposals.iter().map(call).collect();
    Some(message)
}
