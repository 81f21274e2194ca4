//! Recognises a provider's error for a conversation that exceeds the model's context window.
//!
//! Few providers have a code for it, and some use a retryable status, so the text is matched.

use serde_json::Value;

use super::failure::search_text;
use crate::Provider;

/// Anthropic's and Mistral's reasons for a reply that ends because the context is full.
pub(super) const STOP_REASONS: [&str; 2] = ["model_context_window_exceeded", "model_length"];

/// Most errors name the context in one of these ways, and say that there is too much for it.
const CONTEXT: [&str; 4] = ["context length", "context window", "context size", "context limit"];
const TOO_MUCH: [&str; 7] =
    ["exceed", "maximum", "longer than", "greater than", "too long", "too large", "length of only"];

/// What the others say.
const PHRASES: [&str; 14] = [
    "prompt is too long",                 // Anthropic
    "input is too long",                  // Bedrock
    "input token count",                  // Gemini
    "input tokens exceed",                // OpenAI
    "maximum model length",               // vLLM
    "maximum allowed length",             // SGLang
    "maximum allowed input length",       // OpenRouter
    "maximum prompt length",              // xAI
    "reduce the length of the messages",  // Groq, Cerebras
    "`inputs` tokens + `max new tokens`", // TGI, Together
    "range of input length",              // Alibaba
    "exceeded model token limit",         // Moonshot
    "prompt too long",                    // Z.ai
    "prompt exceeds max length",          // Z.ai
];

/// `status` is absent for an error within a stream.
pub(super) fn is_overflow(status: Option<u16>, body: &Value) -> bool {
    let words = search_text(body);
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    // A limit on tokens for each minute is worded much the same.
    if matches!(status, Some(401 | 403 | 429)) || says(&["rate limit", "per min", "quota"]) {
        return false;
    }
    status == Some(413) || says(&PHRASES) || (says(&CONTEXT) && says(&TOO_MUCH))
}

pub(super) fn advice(provider: Provider, body: &Value) -> String {
    let more = match provider {
        Provider::Ollama => "; or give Ollama a larger OLLAMA_CONTEXT_LENGTH",
        _ if search_text(body).contains("max tokens") => {
            "; or leave more room with a lower --max-tokens"
        }
        _ => "",
    };
    format!("start over with /clear, lower --max-result-size, or offer fewer --tools{more}")
}
