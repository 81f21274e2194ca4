//! Streams one reply through `genai`. It succeeds only if the provider reports a finish reason.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use futures_util::StreamExt;
use genai::chat::{ChatStreamEvent, ContentPart, StopReason, StreamEnd};
use parking_lot::Mutex;
use serde_json::Value;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::failure::Failure;
use super::frames::Frames;
use super::{Model, ModelRequest, context_overflow, request};
use crate::Provider;
use crate::message::{Message, ProposedCall, Reply, Usage};

/// With its framing, the longest reply of today's models is about half of this.
pub(super) const MAX_STREAM_BYTES: usize = 64 << 20;

/// Finish reasons by which services in OpenAI's format report a failure.
const FAILED: &[&str] = &["error", "abort", "network_error", "insufficient_system_resource"];

pub(super) async fn attempt(
    model: &Model,
    request: ModelRequest<'_>,
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<Reply, Failure> {
    let provider = model.provider;
    let frames = Arc::new(Mutex::new(Frames::default()));
    let options = request::options(model, request).with_raw_frame_fn({
        let frames = Arc::clone(&frames);
        move |_, frame| frames.lock().read(provider, frame.data)
    });
    let chat = request::chat(provider, request);
    let response = model.client.exec_chat_stream(request::target(model), chat, Some(&options));
    let mut events = response.await.map_err(|error| Failure::of(error, false))?.stream;
    let mut text = String::new();
    // genai logs the URL and the body of a refusal, and either may hold the key.
    let unlogged = Dispatch::new(NoSubscriber::new());
    loop {
        let next = events.next().with_subscriber(unlogged.clone());
        let next = trunkline::time::timeout(model.timeout, next).await;
        let event = check(next.map_err(|_| Failure::TimedOut)?, &mut frames.lock())?;
        match event {
            ChatStreamEvent::Chunk(chunk) if !chunk.content.is_empty() => {
                on_text(&chunk.content);
                text.push_str(&chunk.content);
            }
            ChatStreamEvent::End(end) => {
                return finish(provider, text, end, mem::take(&mut frames.lock()));
            }
            _ => {}
        }
    }
}

fn check(
    next: Option<genai::Result<ChatStreamEvent>>,
    frames: &mut Frames,
) -> Result<ChatStreamEvent, Failure> {
    if let Some(body) = frames.error.take() {
        return Err(Failure::Reported(body));
    }
    match next {
        _ if frames.bytes > MAX_STREAM_BYTES => Err(Failure::TooLong),
        Some(Ok(event)) => Ok(event),
        _ if !frames.refusal.is_empty() => Err(Failure::Filtered(mem::take(&mut frames.refusal))),
        Some(Err(genai::Error::ChatResponse { .. })) if frames.is_usage_only => {
            Ok(ChatStreamEvent::Heartbeat)
        }
        Some(Err(error)) => Err(Failure::of(error, frames.has_begun)),
        // Not every server in OpenAI's format sends `[DONE]` after the reply's end.
        None if frames.finish_reason.is_some() => Ok(ChatStreamEvent::End(StreamEnd::default())),
        None => Err(Failure::unfinished(frames.has_begun)),
    }
}

fn finish(
    provider: Provider,
    text: String,
    end: StreamEnd,
    frames: Frames,
) -> Result<Reply, Failure> {
    let reason = frames.finish_reason.clone().map(StopReason::from).or(end.captured_stop_reason);
    let is_truncated = is_truncated(provider, reason, &frames)?;
    let usage = frames.usage.or(end.captured_usage).map(usage).unwrap_or_default();
    let proposals = frames.proposals;
    let mut reply = Reply { text, proposals, usage, is_truncated, ..Reply::default() };
    if !frames.reasoning.is_empty() {
        reply.reasoning.parts.push(ContentPart::ReasoningContent(frames.reasoning));
    }
    for part in end.captured_content.into_iter().flatten() {
        let ContentPart::ToolCall(call) = part else {
            reply.reasoning.parts.push(part);
            continue;
        };
        let arguments = match call.fn_arguments {
            Value::Null => String::new(),
            Value::String(written) => written,
            parsed => parsed.to_string(),
        };
        reply.proposals.push(ProposedCall { id: call.call_id, name: call.fn_name, arguments });
        reply.reasoning.signatures.push(call.thought_signatures);
    }
    let count = reply.proposals.len();
    for (number, proposal) in (1..).zip(&mut reply.proposals) {
        if proposal.arguments.trim().is_empty() {
            // A call that was cut off before its arguments is not a call without any.
            let is_unfinished = is_truncated && number == count;
            proposal.arguments = if is_unfinished { "{" } else { "{}" }.into();
        }
    }
    Ok(reply)
}

/// Fails unless the model stopped by itself or at its limit. genai reports an end for Gemini
/// even if the connection just closed.
fn is_truncated(
    provider: Provider,
    reason: Option<StopReason>,
    frames: &Frames,
) -> Result<bool, Failure> {
    if !frames.refusal.is_empty() {
        return Err(Failure::Filtered(frames.refusal.clone()));
    }
    match reason.filter(|reason| !reason.raw().is_empty()) {
        None => Err(Failure::unfinished(frames.has_begun)),
        Some(StopReason::ContentFilter(reason)) => Err(Failure::Filtered(reason)),
        Some(StopReason::ToolCall(_)) if frames.proposals.is_empty() => {
            Err(Failure::Broken("it announced a tool call and sent none".into()))
        }
        Some(reason) if context_overflow::STOP_REASONS.contains(&reason.raw()) => {
            Err(Failure::ContextOverflow(reason.raw().into()))
        }
        Some(reason) if reason.raw() == "MALFORMED_FUNCTION_CALL" => Err(Failure::MalformedCall),
        Some(StopReason::Other(reason))
            if provider == Provider::Gemini || FAILED.contains(&reason.as_str()) =>
        {
            Err(Failure::Broken(format!("the provider stopped with the reason {reason}")))
        }
        Some(reason) => Ok(reason.is_max_tokens()),
    }
}

fn usage(counted: genai::chat::Usage) -> Usage {
    let count = |tokens: Option<i32>| tokens.and_then(|it| it.try_into().ok()).unwrap_or(0);
    Usage {
        input: count(counted.prompt_tokens),
        cached: count(counted.prompt_tokens_details.and_then(|details| details.cached_tokens)),
        output: count(counted.completion_tokens),
    }
}

/// Gives a call an id if it has none, or one that the conversation has seen.
pub(super) fn assign_call_ids(
    provider: Provider,
    proposals: &mut [ProposedCall],
    earlier: &[Message],
) {
    let mut taken = HashSet::new();
    for message in earlier {
        if let Message::Assistant(reply) = message {
            taken.extend(reply.proposals.iter().map(|proposal| proposal.id.clone()));
        }
    }
    // genai doesn't send Gemini an id of this form, which Gemini never gave.
    let prefix = if provider == Provider::Gemini { "call#n#" } else { "call_" };
    let mut number = taken.len();
    for proposal in proposals {
        while proposal.id.is_empty() || !taken.insert(proposal.id.clone()) {
            number += 1;
            proposal.id = format!("{prefix}{number}");
        }
    }
}
