//! A conversation that no longer fits the model, in each provider's words.

use serde_json::{Value, json};
use trunkline::Outcome;
use trunkline_host::ChatTurn;
use trunkline_host::Provider::{self, Anthropic, Gemini, Ollama, OpenAi};

use super::endpoint::Response;
use super::frames::{end_for, frame, overloaded, text};
use super::{answer, assert_fails, exchange};

#[track_caller]
fn assert_outgrown(turn: &ChatTurn) {
    assert_fails(turn, "has no room left for this conversation");
    assert_fails(turn, "/clear");
    assert_eq!(turn.answer.as_ref().unwrap_err().outcome(), Outcome::InputRequired);
}

fn errors() -> Vec<(Provider, u16, Value)> {
    let llama =
        "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it";
    let wrapped =
        json!({"error": {"code": 400, "message": llama, "type": "exceed_context_size_error"}});
    let worded = [
        (
            OpenAi,
            400,
            "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens",
        ),
        (OpenAi, 400, "Input tokens exceed the configured limit of 272000 tokens."),
        (OpenAi, 400, llama),
        (OpenAi, 500, "Context size has been exceeded."),
        (
            OpenAi,
            400,
            "The decoder prompt (length 9001) is longer than the maximum model length of 8192",
        ),
        (
            OpenAi,
            400,
            "The input (9001 tokens) is longer than the model's context length (8192 tokens).",
        ),
        (
            OpenAi,
            400,
            "The number of tokens to keep from the initial prompt is greater than the context length",
        ),
        (OpenAi, 400, "Please reduce the length of the messages or completion."),
        (
            OpenAi,
            400,
            "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        ),
        (
            OpenAi,
            422,
            "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.",
        ),
        (Anthropic, 400, "prompt is too long: 213462 tokens > 200000 maximum"),
        (
            Anthropic,
            400,
            "input length and `max_tokens` exceed context limit: 190000 + 64000 > 200000",
        ),
        (Anthropic, 400, llama),
        (
            Gemini,
            400,
            "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
        ),
        (Ollama, 400, "the input length exceeds the context length"),
        (
            Ollama,
            400,
            "the prompt is longer than the context length currently available to the model",
        ),
        (
            Ollama,
            500,
            "input length (9001 tokens) exceeds the model's maximum context length (8192 tokens)",
        ),
        (Ollama, 400, &wrapped.to_string()),
    ];
    let mut errors =
        Vec::from(worded.map(|(it, status, words)| (it, status, overloaded(it, words))));
    let vllm = "This model's maximum context length is 4096 tokens.";
    let relayed =
        json!({"message": "Provider returned error", "metadata": {"raw": wrapped.to_string()}});
    errors.extend([
        (OpenAi, 400, json!({"error": {"message": "No.", "code": "context_length_exceeded"}})),
        (OpenAi, 400, json!({"object": "error", "message": vllm, "code": 400})),
        (OpenAi, 400, json!({"error": relayed})),
    ]);
    errors
}

#[tokio::test]
async fn it_is_reported_at_once_whether_it_comes_as_a_status_or_within_the_stream() {
    for (provider, status, body) in errors() {
        let event = frame(provider, body.clone());
        for response in [
            Response::new(status, &[], &body),
            Response::ok(&[text(provider, "So"), event.clone()]),
            Response::ok(&[event]),
        ] {
            let (turn, endpoint) = exchange(provider, [response]).await;
            assert_outgrown(&turn);
            assert_eq!(endpoint.requests().len(), 1, "{body}");
        }
    }
    assert_outgrown(&exchange(Anthropic, [Response::new(413, &[], "<html>")]).await.0);
}

#[tokio::test]
async fn it_is_reported_when_it_is_why_a_reply_stops() {
    for (provider, reason) in
        [(Anthropic, "model_context_window_exceeded"), (OpenAi, "model_length")]
    {
        let response = Response::ok(&[text(provider, "So"), end_for(provider, reason)]);
        assert_outgrown(&exchange(provider, [response]).await.0);
    }
    let response = Response::ok(&[text(Ollama, "So"), end_for(Ollama, "length")]);
    assert_fails(&exchange(Ollama, [response]).await.0, "/clear");
}

#[tokio::test]
async fn other_limits_are_not_taken_for_it() {
    let each_minute =
        "Request too large on tokens per minute (TPM). Please reduce the length of the messages.";
    for (provider, status, words) in [
        (OpenAi, 413, each_minute),
        (OpenAi, 400, "max_tokens is too large: 99999. This model supports at most 16384"),
        (Ollama, 400, "context deadline exceeded"),
    ] {
        let response = Response::new(status, &[], overloaded(provider, words));
        let error = exchange(provider, [response]).await.0.answer.unwrap_err();
        assert_eq!(error.outcome(), Outcome::Http, "{words}");
    }
    let busy = Response::new(429, &["retry-after: 0"], overloaded(Gemini, "input token count"));
    assert_eq!(exchange(Gemini, [busy, answer(Gemini, "Hi")]).await.0.answer.unwrap(), "Hi");
}

#[tokio::test]
async fn ollama_is_told_to_drop_nothing_and_its_user_how_to_make_room() {
    let full =
        Response::new(400, &[], overloaded(Ollama, "the input length exceeds the context length"));
    let (turn, endpoint) = exchange(Ollama, [full]).await;
    assert_fails(&turn, "the input length exceeds");
    assert_fails(&turn, "OLLAMA_CONTEXT_LENGTH");
    let body = endpoint.requests().remove(0).body;
    assert_eq!([&body["truncate"], &body["shift"]], [false, false]);
}
