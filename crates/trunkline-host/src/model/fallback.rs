//! Changes a request for another attempt when the provider refuses an optional parameter.
//!
//! A server that samples sets these without knowing the model, and a client may change or ignore them.

use super::ModelRequest;
use super::failure::{Failure, search_text};

/// A smaller number in an error is a status or part of the model's name, not a limit on tokens.
const MIN_TOKEN_LIMIT: u32 = 1000;
/// How Gemini, OpenAI and chat templates say that a model takes no system prompt.
const NO_SYSTEM: [&str; 3] = ["developer instruction", "not support 'system'", "system role"];

/// The fallbacks applied so far that aren't a change to one of the request's fields.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Fallbacks {
    /// The limit is sent as `max_completion_tokens`, which `genai` guesses only from a model's name.
    pub(super) uses_completion_tokens: bool,
    pub(super) system_as_user: bool,
    is_limit_lowered: bool,
}

/// The request without what the failure names. Each fallback applies once, so the retries end.
pub(super) fn apply<'a>(request: ModelRequest<'a>, failure: &Failure) -> Option<ModelRequest<'a>> {
    let words = match failure {
        Failure::Status { status, .. } if matches!(status.as_u16(), 401 | 403 | 429) => {
            return None;
        }
        Failure::Status { body, .. } | Failure::Reported(body) => search_text(body),
        _ => return None,
    };
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let mut tokens = words.split(|c: char| !c.is_ascii_alphanumeric());
    let (mut next, done) = (request, request.fallbacks);
    if request.temperature.is_some() && says(&["temperature"]) {
        next.temperature = None;
    } else if !request.stop.is_empty() && tokens.any(|it| matches!(it, "stop" | "stopsequences")) {
        next.stop = &[];
    } else if !done.uses_completion_tokens && says(&["use 'max completion tokens'"]) {
        next.fallbacks.uses_completion_tokens = true;
    } else if !done.system_as_user && !request.system.is_empty() && says(&NO_SYSTEM) {
        next.fallbacks.system_as_user = true;
    } else if !done.is_limit_lowered && says(&["max tokens", "completion tokens", "outputtokens"]) {
        // A server's limit must be respected, so it is never left out.
        next.max_tokens = Some(stated_limit(&words, request.max_tokens?)?);
        next.fallbacks.is_limit_lowered = true;
    } else {
        return None;
    }
    Some(next)
}

/// The model's own limit, which is the largest number in the error below the one that it refuses.
fn stated_limit(words: &str, refused: u32) -> Option<u32> {
    let numbers = words.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
    let limit: u32 = numbers.filter(|number| (MIN_TOKEN_LIMIT..refused).contains(number)).max()?;
    // Gemini states the first that is too large.
    Some(limit - u32::from(words.contains("exclusive")))
}
