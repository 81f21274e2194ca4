//! Reads from a stream's raw frames what `genai` drops.
//!
//! `genai` ignores vLLM's bare errors and a refusal's text, loses a call that has no index, and
//! rewrites arguments that a server should get as the model wrote them.

use std::collections::HashMap;

use serde_json::Value;

use crate::Provider;
use crate::message::ProposedCall;

#[derive(Default)]
pub(super) struct Frames {
    pub(super) bytes: usize,
    /// Whether anything came that looked like this provider's stream.
    pub(super) has_begun: bool,
    pub(super) error: Option<Value>,
    pub(super) refusal: String,
    /// The latest frame was Gemini's and had only token counts, which genai takes for an error.
    pub(super) is_usage_only: bool,
    /// How a reply in OpenAI's format ended. genai keeps it back unless `[DONE]` follows.
    pub(super) finish_reason: Option<String>,
    pub(super) usage: Option<genai::chat::Usage>,
    /// Some services in OpenAI's format want this back.
    pub(super) reasoning: String,
    /// The calls of the formats that send them in pieces.
    pub(super) proposals: Vec<ProposedCall>,
    /// From the stream's index to the position in `proposals`.
    positions: HashMap<Option<u64>, usize>,
}

impl Frames {
    pub(super) fn read(&mut self, provider: Provider, data: &str) {
        self.bytes = self.bytes.saturating_add(data.len());
        self.is_usage_only = false;
        let Ok(frame) = serde_json::from_str::<Value>(data) else { return };
        self.has_begun = true;
        match provider {
            Provider::OpenAi if frame["object"] == "error" => self.error = Some(frame),
            Provider::OpenAi => self.read_openai(&frame),
            Provider::Anthropic => self.read_anthropic(&frame),
            Provider::Gemini => {
                self.refusal.push_str(text(&frame["promptFeedback"]["blockReason"]));
                self.is_usage_only = frame["usageMetadata"].is_object()
                    && frame.get("candidates").or(frame.get("error")).is_none()
                    && self.refusal.is_empty();
            }
            Provider::Ollama => {}
        }
    }

    fn read_openai(&mut self, frame: &Value) {
        let (delta, reason) =
            (&frame["choices"][0]["delta"], &frame["choices"][0]["finish_reason"]);
        if !text(reason).is_empty() {
            self.finish_reason = Some(text(reason).into());
        }
        if frame["usage"].is_object() {
            self.usage = serde_json::from_value(frame["usage"].clone()).ok();
        }
        self.refusal.push_str(text(&delta["refusal"]));
        self.reasoning.push_str(text(&delta["reasoning_content"]));
        for piece in delta["tool_calls"].as_array().into_iter().flatten() {
            let (index, id) = (piece["index"].as_u64(), text(&piece["id"]));
            let name = text(&piece["function"]["name"]);
            // Some servers give every call the same index, or none.
            let is_another = |call: &mut ProposedCall| {
                !name.is_empty()
                    && !call.name.is_empty()
                    && if id.is_empty() { index.is_none() } else { id != call.id }
            };
            if self.proposal(index).is_none_or(is_another) {
                self.begin(index, id, name);
            }
            let Some(call) = self.proposal(index) else { continue };
            if call.name.is_empty() {
                name.clone_into(&mut call.name);
            }
            match &piece["function"]["arguments"] {
                Value::Null => {}
                Value::String(more) => call.arguments.push_str(more),
                whole => call.arguments = whole.to_string(),
            }
        }
    }

    fn read_anthropic(&mut self, frame: &Value) {
        let (index, block) = (frame["index"].as_u64(), &frame["content_block"]);
        let is_start = block["type"] == "tool_use";
        if is_start {
            self.begin(index, text(&block["id"]), text(&block["name"]));
        }
        let Some(call) = self.proposal(index) else { return };
        if is_start && block["input"].as_object().is_some_and(|input| !input.is_empty()) {
            call.arguments = block["input"].to_string();
        }
        call.arguments.push_str(text(&frame["delta"]["partial_json"]));
    }

    fn begin(&mut self, index: Option<u64>, id: &str, name: &str) {
        self.positions.insert(index, self.proposals.len());
        let (id, name) = (id.to_owned(), name.to_owned());
        self.proposals.push(ProposedCall { id, name, arguments: String::new() });
    }

    fn proposal(&mut self, index: Option<u64>) -> Option<&mut ProposedCall> {
        self.proposals.get_mut(*self.positions.get(&index)?)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
