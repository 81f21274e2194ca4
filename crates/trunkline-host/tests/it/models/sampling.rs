//! A server's sampling, with parameters that the provider refuses.

use serde_json::{Value, json};
use trunkline::{Ask, Client, Context, Outcome, Server, ToolResult};
use trunkline_host::Provider::{self, Anthropic, Gemini, Ollama, OpenAi};
use trunkline_host::{Consent, Host};

use super::endpoint::{Endpoint, Response};
use super::frames::{frame, overloaded, pick};
use super::{answer, model, proposal};
use crate::fixtures::ScriptedUser;

/// The outcome of the call that samples, each request for the sample, and the request after them.
async fn sample(provider: Provider, responses: Vec<Response>) -> (Outcome, Vec<Value>, String) {
    let summarise = async |cx: Context| {
        let ask = Ask::sampling("Summarise", 100_000).with("systemPrompt", "Be brief");
        let ask = ask.with("temperature", json!(0.25)).with("stopSequences", json!(["END"]));
        let answer = cx.ask_with("summary", ask).await?;
        let reason = answer.text("stopReason").unwrap_or_default();
        ToolResult::Ok(format!("<{}> {reason}", answer.sampled_text()))
    };
    let server = Server::new("s", "1").tool("summarise", "Uses the model", summarise);
    let around =
        [vec![proposal(provider, "summarise", "{}")], responses, vec![answer(provider, "Done")]];
    let endpoint = Endpoint::start(around.concat());
    let client = Client::builder(server.into_endpoint().unwrap());
    let host = Host::builder(model(provider, &endpoint).build().unwrap(), client);
    let host = host.user(ScriptedUser::saying(&[Consent::Yes])).allow("*").sampling();
    let turn = host.connect().await.unwrap().ask("Go").await;
    assert_eq!(turn.answer.unwrap(), "Done");
    let mut bodies: Vec<_> = endpoint.requests().into_iter().skip(1).map(|it| it.body).collect();
    let last = bodies.pop().unwrap().to_string();
    (turn.calls[0].outcome, bodies, last)
}

fn refusal(provider: Provider, words: &str) -> Response {
    Response::new(400, &[], overloaded(provider, words))
}

#[tokio::test]
async fn a_refused_temperature_is_left_out_and_the_rest_is_kept() {
    for &provider in Provider::ALL {
        let words = [
            "Unsupported value: 'temperature' does not support 0.25 with this model.",
            "`temperature` is deprecated for this model.",
            "GenerateContentRequest.generation_config.temperature: must be in the range",
            "option \"temperature\" must be of type float32",
        ];
        let words = pick(provider, words);
        let within = Response::ok(&[frame(provider, overloaded(provider, words))]);
        for refusal in [refusal(provider, words), within] {
            let (_, bodies, told) =
                sample(provider, vec![refusal, answer(provider, "Quiet")]).await;
            let [first, second] = [0, 1].map(|at| bodies[at].to_string());
            assert!(first.contains(r#""temperature":0.25"#), "{first}");
            assert!(!second.contains("temperature"), "{second}");
            assert!(["END", "100000", "Be brief"].iter().all(|it| second.contains(it)), "{second}");
            assert!(told.contains("<Quiet> endTurn"), "{told}");
        }
    }
}

#[tokio::test]
async fn each_refused_parameter_is_changed_in_turn_and_stop_sequences_still_hold() {
    let refusals = [
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        "Unsupported parameter: 'stop' is not supported with this model.",
        "Unsupported value: 'messages[0].role' does not support 'system' with this model.",
        "max_tokens is too large: 100000. This model supports at most 65536 completion tokens.",
        "Unsupported parameter: 'temperature' is not supported with this model.",
    ];
    let mut responses = Vec::from(refusals.map(|words| refusal(OpenAi, words)));
    responses.push(answer(OpenAi, "QuietEND and more"));
    let (_, bodies, told) = sample(OpenAi, responses).await;
    let last = &bodies[5];
    assert_eq!(["max_tokens", "stop", "temperature"].map(|key| last.get(key)), [None; 3]);
    assert_eq!(last["max_completion_tokens"], 65536);
    assert_eq!(last["messages"], json!([{"role": "user", "content": "Be brief\n\nSummarise"}]));
    assert!(told.contains("<Quiet> stopSequence"), "{told}");
}

#[tokio::test]
async fn a_limit_past_the_models_is_lowered_to_it() {
    for (provider, words, pointer, limit) in [
        (
            Anthropic,
            "max_tokens: 100000 > 64000, the maximum for claude-sonnet-4-5-20250929",
            "/max_tokens",
            64000,
        ),
        (
            Gemini,
            "maxOutputTokens must be from 1 (inclusive) to 8193 (exclusive)",
            "/generationConfig/maxOutputTokens",
            8192,
        ),
    ] {
        let responses = vec![refusal(provider, words), answer(provider, "Quiet")];
        assert_eq!(sample(provider, responses).await.1[1].pointer(pointer), Some(&json!(limit)));
    }
}

#[tokio::test]
async fn a_refusal_that_no_change_would_mend_fails_the_call() {
    for (words, requests) in [("No such model", 1), ("Bad max_tokens", 1), ("Bad temperature", 2)] {
        let (outcome, bodies, _) = sample(Ollama, vec![refusal(Ollama, words); requests]).await;
        assert_eq!((outcome, bodies.len()), (Outcome::Http, requests), "{words}");
    }
}
