//! Asking again when a provider refuses an optional part of a request.
//!
//! A server suggests these parts without knowing the model, and a client may change or ignore them.

use super::ModelRequest;
use super::failure::{Failure, words_of};

/// A smaller number in an error is a status or part of the model's name, not a limit on tokens.
const LEAST_LIMIT: u32 = 1000;
/// Of a model that takes no system prompt: Gemini's, OpenAI's, and chat templates' words.
const NO_SYSTEM: [&str; 3] = ["developer instruction", "not support 'system'", "system role"];

/// The changes to a request that don't show in its parts.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Amended {
    /// The limit is sent as `max_completion_tokens`, which `genai` guesses only from a model's name.
    pub(super) says_completion_tokens: bool,
    pub(super) system_as_user: bool,
    is_limit_lowered: bool,
}

/// The request without what the failure names. Each change leaves less to change, so they end.
pub(super) fn amend<'a>(request: ModelRequest<'a>, failure: &Failure) -> Option<ModelRequest<'a>> {
    let words = match failure {
        Failure::Status { status, .. } if matches!(status.as_u16(), 401 | 403 | 429) => {
            return None;
        }
        Failure::Status { body, .. } | Failure::Reported(body) => words_of(body),
        _ => return None,
    };
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let mut tokens = words.split(|c: char| !c.is_ascii_alphanumeric());
    let (mut next, done) = (request, request.amended);
    if request.temperature.is_some() && says(&["temperature"]) {
        next.temperature = None;
    } else if !request.stop.is_empty() && tokens.any(|it| matches!(it, "stop" | "stopsequences")) {
        next.stop = &[];
    } else if !done.says_completion_tokens && says(&["use 'max completion tokens'"]) {
        next.amended.says_completion_tokens = true;
    } else if !done.system_as_user && !request.system.is_empty() && says(&NO_SYSTEM) {
        next.amended.system_as_user = true;
    } else if !done.is_limit_lowered && says(&["max tokens", "completion tokens", "outputtokens"]) {
        // A server's limit must be respected, so it is never left out.
        next.max_tokens = Some(stated_limit(&words, request.max_tokens?)?);
        next.amended.is_limit_lowered = true;
    } else {
        return None;
    }
    Some(next)
}

/// The model's own limit, which is the largest number in the error below the one that it refuses.
fn stated_limit(words: &str, refused: u32) -> Option<u32> {
    let numbers = words.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
    let limit: u32 = numbers.filter(|number| (LEAST_LIMIT..refused).contains(number)).max()?;
    // Gemini states the first that is too large.
    Some(limit - u32::from(words.contains("exclusive")))
}
