//! Reading a reply, and knowing whether it is whole.

use std::time::Duration;

use serde_json::json;
use trunkline::Outcome;
use trunkline_host::Provider::{self, Anthropic, Gemini, OpenAi};

use super::endpoint::{Endpoint, Response};
use super::frames::{call, delta, end, end_for, end_of_calls, frame, overloaded, pick, text};
use super::{Heard, SUM, answer, ask, assert_fails, exchange, first_heard, model, proposal};

#[tokio::test]
async fn text_calls_and_counts_are_read_in_every_format() {
    for &it in Provider::ALL {
        let echo = call(it, 1, "echo", r#"{"message":"hi"}"#);
        let calls =
            Response::ok(&[text(it, "So."), call(it, 0, "add", SUM), echo, end_of_calls(it)]);
        let words = Response::ok(&[text(it, "It is "), text(it, "42 ✓"), end(it)]);
        let (turn, _) = exchange(it, [calls, words]).await;
        assert_eq!(turn.answer.unwrap(), "It is 42 ✓");
        let calls = turn
            .calls
            .iter()
            .map(|it| format!("{} {} {}", it.call.tool, it.call.arguments, it.outcome));
        assert_eq!(
            calls.collect::<Vec<_>>(),
            [&format!("add {SUM} ok"), r#"echo {"message":"hi"} ok"#]
        );
        assert_eq!(
            (turn.usage.input, turn.usage.cached, turn.usage.output),
            (200, 120, 20),
            "{it}"
        );
    }
}

#[tokio::test]
async fn text_is_heard_while_the_stream_is_open() {
    for &it in Provider::ALL {
        let heard = first_heard(it, Response::ok(&[text(it, "It is")]).left_open()).await;
        assert_eq!(heard, Heard::Text("It is".into()));
    }
}

#[tokio::test]
async fn a_stream_cut_anywhere_before_its_end_gives_no_answer_and_no_call() {
    for &it in Provider::ALL {
        let whole = [text(it, "Adding."), call(it, 0, "add", SUM), end_of_calls(it)].concat();
        let reason =
            whole.rfind(pick(it, ["\"tool_calls\"}", "stop_reason", "STOP", "\"stop\""])).unwrap();
        let line_ends = whole[..reason].match_indices('\n').map(|(at, _)| at + 1);
        for length in (0..reason).step_by(53).chain(line_ends).chain([reason]) {
            let (turn, endpoint) = exchange(it, [Response::ok(&[whole[..length].into()])]).await;
            assert!(turn.answer.is_err() && turn.calls.is_empty(), "{it} at {length}: {turn:?}");
            assert_eq!(endpoint.requests().len(), 1);
        }
    }
}

#[tokio::test]
async fn each_way_of_breaking_off_is_named() {
    for &it in Provider::ALL {
        let start = text(it, "No rooms are");
        let garbage = frame(it, json!({"type": "content_block_delta"})).replace('}', "");
        for (response, words) in [
            (Response::new(200, &[], &start), "the stream ended early"),
            (Response::new(200, &["content-length: 9999"], &start), "broke off"),
            (Response::ok(&[start.clone(), garbage, end(it)]), "an event is not JSON"),
            (Response::ok(&[start.clone(), frame(it, overloaded(it, "Busy")), end(it)]), ": Busy"),
            (Response::new(200, &[], "<html>Welcome</html>"), "not with a stream"),
        ] {
            let (turn, endpoint) = exchange(it, [response, answer(it, "Again")]).await;
            assert_fails(&turn, words);
            assert_eq!(endpoint.requests().len(), 1);
        }
    }
}

#[tokio::test]
async fn a_reply_that_the_provider_stopped_is_no_answer() {
    for &it in Provider::ALL {
        let limit = pick(it, ["length", "max_tokens", "MAX_TOKENS", "length"]);
        let (turn, _) = exchange(it, [Response::ok(&[text(it, "No"), end_for(it, limit)])]).await;
        assert_fails(&turn, "limit on tokens");
    }
    for (it, reason, words) in [
        (OpenAi, "content_filter", "refused to reply: content_filter"),
        (OpenAi, "error", "the reason error"),
        (OpenAi, "tool_calls", "sent none"),
        (Anthropic, "refusal", "refused to reply"),
        (Anthropic, "tool_use", "sent none"),
        (Gemini, "SAFETY", "refused to reply: SAFETY"),
        (Gemini, "OTHER", "the reason OTHER"),
        (Gemini, "MALFORMED_FUNCTION_CALL", "not valid JSON"),
    ] {
        let (turn, _) = exchange(it, [Response::ok(&[text(it, "No"), end_for(it, reason)])]).await;
        assert_fails(&turn, words);
    }
    let blocked = json!({"promptFeedback": {"blockReason": "BLOCKLIST"}, "usageMetadata": {}});
    let (turn, _) = exchange(Gemini, [Response::ok(&[frame(Gemini, blocked)])]).await;
    assert_fails(&turn, "refused to reply: BLOCKLIST");
    let refusal = Response::ok(&[delta(json!({"refusal": "I can't."})), end(OpenAi)]);
    assert_fails(&exchange(OpenAi, [refusal]).await.0, "refused to reply: I can't.");
}

#[tokio::test]
async fn silence_ends_at_the_timeout() {
    let endpoint = Endpoint::start([Response::ok(&[text(OpenAi, "It is")]).left_open()]);
    let turn = ask(model(OpenAi, &endpoint).timeout(Duration::from_millis(50))).await;
    assert_fails(&turn, "was silent for 50ms");
}

#[tokio::test]
async fn broken_arguments_reach_the_loop_as_written() {
    let written = r#"{"a": 19,  "b": "#;
    for &it in Provider::ALL {
        let (turn, endpoint) = exchange(it, [proposal(it, "add", written), answer(it, "Oh")]).await;
        assert_eq!(turn.answer.unwrap(), "Oh");
        assert_eq!(turn.calls[0].outcome, Outcome::InvalidArguments);
        assert_eq!(turn.calls[0].call.arguments.decode::<String>().unwrap(), written);
        assert!(endpoint.requests()[1].body.to_string().contains("INVALID_JSON"));
    }
}

#[tokio::test]
async fn calls_are_told_apart_without_an_index_or_an_id() {
    let function = json!({"name": "add", "arguments": SUM});
    for pieces in [
        [json!({"function": function}), json!({"function": function})],
        ["a", "b"].map(|id| json!({"index": 0, "id": id, "function": function})),
        [0, 1].map(|index| json!({"index": index, "function": function})),
        [0, u32::MAX].map(|index| json!({"index": index, "id": "a", "function": function})),
    ] {
        let calls = Response::ok(&[delta(json!({"tool_calls": pieces})), end(OpenAi)]);
        let (turn, _) = exchange(OpenAi, [calls, answer(OpenAi, "42")]).await;
        assert_eq!(turn.calls.iter().map(|it| it.outcome).collect::<Vec<_>>(), [Outcome::Ok; 2]);
    }
}

#[tokio::test]
async fn harmless_departures_from_a_format_are_accepted() {
    let not_done = end(OpenAi).replace("data: [DONE]\n\n", "");
    let counts = frame(Gemini, json!({"usageMetadata": {"promptTokenCount": 100}}));
    let novel = frame(Anthropic, json!({"type": "a_new_event"}));
    for (it, rest) in [
        (OpenAi, format!(": keep-alive\n\n{not_done}")),
        (Gemini, counts + &end(Gemini)),
        (Anthropic, novel + &end(Anthropic)),
    ] {
        let (turn, _) = exchange(it, [Response::ok(&[text(it, "42"), rest])]).await;
        assert_eq!((turn.answer.unwrap().as_str(), turn.usage.output), ("42", 10));
    }
}
