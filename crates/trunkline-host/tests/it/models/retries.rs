//! Rate limits and overloads.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use trunkline_host::Provider::{self, Anthropic, Gemini, OpenAi};

use super::endpoint::Response;
use super::frames::{frame, overloaded, pick};
use super::{Heard, SUM, answer, assert_fails, exchange, first_heard, proposal};

fn busy(provider: Provider, status: u16) -> Response {
    Response::new(status, &["retry-after: 0"], overloaded(provider, "Busy"))
}

fn gemini_limit(detail: Value) -> Response {
    Response::new(429, &[], json!({"error": {"code": 429, "message": "Slow", "details": [detail]}}))
}

async fn wait_in_seconds(provider: Provider, response: Response) -> f64 {
    match first_heard(provider, response).await {
        Heard::Wait(wait) => wait.as_secs_f64(),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn the_request_is_sent_again_and_the_call_is_not() {
    for &it in Provider::ALL {
        let overload = busy(it, pick(it, [503, 529, 503, 503]));
        let responses =
            [busy(it, 429), proposal(it, "add", SUM), overload, busy(it, 500), answer(it, "42")];
        let (turn, endpoint) = exchange(it, responses).await;
        assert_eq!(
            (turn.answer.unwrap().as_str(), turn.model_calls, turn.calls.len()),
            ("42", 2, 1)
        );
        let requests = endpoint.requests();
        assert_eq!(requests[0].body, requests[1].body);
        assert_eq!(requests[2].body, requests[4].body);
    }
}

#[tokio::test]
async fn the_wait_is_the_one_that_the_provider_asks_for() {
    let limited = |headers| Response::new(429, headers, "");
    assert_eq!(wait_in_seconds(Anthropic, limited(&["retry-after: 30"])).await, 30.0);
    let finer = limited(&["retry-after: 21", "retry-after-ms: 20500"]);
    assert_eq!(wait_in_seconds(OpenAi, finer).await, 20.5);
    assert_eq!(wait_in_seconds(Gemini, gemini_limit(json!({"retryDelay": "37s"}))).await, 37.0);
}

#[tokio::test]
async fn with_no_wait_given_the_first_is_half_a_second_or_so() {
    let within = |it| Response::ok(&[frame(it, overloaded(it, "Busy"))]);
    for (provider, response) in [
        (OpenAi, Response::new(429, &["retry-after: -1"], "")),
        (OpenAi, Response::new(520, &["retry-after: NaN"], "<html>")),
        (OpenAi, Response::new(400, &["x-should-retry: true"], "")),
        (OpenAi, Response::none()),
        (OpenAi, within(OpenAi)),
        (Anthropic, within(Anthropic)),
        (Gemini, within(Gemini)),
    ] {
        let wait = wait_in_seconds(provider, response).await;
        assert!((0.5..=0.625).contains(&wait), "{wait}");
    }
}

#[tokio::test]
async fn the_fifth_refusal_is_the_last() {
    let (turn, endpoint) = exchange(Anthropic, vec![busy(Anthropic, 529); 6]).await;
    assert_fails(&turn, "answered HTTP 529: Busy");
    assert_fails(&turn, "gave up after 5 attempts");
    assert_eq!(endpoint.requests().len(), 5);
}

#[tokio::test]
async fn what_a_short_wait_cannot_mend_fails_at_once() {
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    let no_credit = json!({"error": {"message": "Pay", "code": "insufficient_quota"}});
    let daily = json!({"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]});
    for (provider, response, words) in [
        (OpenAi, Response::new(429, &["retry-after: 61"], ""), "a wait of 61 s"),
        (OpenAi, Response::new(429, &[&format!("retry-after: {tomorrow}")], ""), "a wait of 8"),
        (OpenAi, Response::new(429, &[], no_credit), "quota and billing"),
        (Gemini, gemini_limit(daily), "quota and billing"),
        (Anthropic, Response::new(500, &["x-should-retry: false"], ""), "HTTP 500"),
        (OpenAi, busy(OpenAi, 400), "HTTP 400"),
        (OpenAi, busy(OpenAi, 501), "HTTP 501"),
    ] {
        let (turn, endpoint) = exchange(provider, [response]).await;
        assert_fails(&turn, words);
        assert_eq!(endpoint.requests().len(), 1);
    }
}
