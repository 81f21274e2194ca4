//! Handlers that ask, round by round.

use std::sync::atomic::{AtomicUsize, Ordering};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunkline::model::{Capabilities, Resource};
use trunkline::wire::{Reply, Request};
use trunkline::{Ask, AskKind, Context, Limits, Outcome, State, ToolResult};

use super::{Running, accept, answering, failure, retry, server, text};

#[derive(Deserialize, JsonSchema)]
struct Age {
    age: u8,
}

#[derive(Deserialize, JsonSchema)]
struct Consent {
    yes: bool,
}

async fn age(cx: Context) -> ToolResult<String> {
    let Age { age } = cx.ask("age", "How old are you?").await?;
    Ok(format!("{age} years"))
}

fn call() -> Request {
    answering(Request::call_tool("t", json!({})))
}

fn keys(asked: &Value) -> Vec<&str> {
    let asks = asked["inputRequests"].as_object().unwrap_or_else(|| panic!("no ask in {asked}"));
    asks.keys().map(String::as_str).collect()
}

fn aged(age: u8) -> Value {
    json!({ "age": accept(json!({ "age": age })) })
}

fn yes() -> Value {
    json!({ "sure": accept(json!({ "yes": true })) })
}

#[tokio::test]
async fn a_call_a_get_and_a_read_all_ask_and_then_finish() {
    let resource = Resource::new("a://b", "b", "");
    let running =
        Running::from(server().tool("t", "", age).prompt("p", "", age).resource(resource, age));
    for (request, pointer) in [
        (call(), "/content/0/text"),
        (answering(Request::get_prompt("p", json!({}))), "/messages/0/content/text"),
        (answering(Request::read_resource("a://b")), "/contents/0/text"),
    ] {
        let asked = running.send(request.clone()).await;
        assert_eq!(asked["resultType"], "input_required");
        assert_eq!(asked["inputRequests"]["age"]["method"], "elicitation/create");
        assert_eq!(asked["inputRequests"]["age"]["params"]["message"], "How old are you?");
        assert_eq!(asked.get("ttlMs"), None);
        let done = running.send(retry(&request, &asked, aged(36))).await;
        assert_eq!(done.pointer(pointer).unwrap(), "36 years");
    }
}

#[tokio::test]
async fn several_asks_share_a_round_and_only_the_unanswered_come_again() {
    let all = async |cx: Context| {
        let years = age(cx.clone()).await;
        let page = cx.ask_with("page", Ask::url("Sign in", "https://example.com")).await;
        let model = cx.ask_with("model", Ask::sampling("Hello?", 5)).await;
        let roots = cx.ask_with("roots", Ask::roots()).await;
        let (years, page, model, roots) = (years?, page?, model?, roots?);
        let (signed_in, said, uris) = (page.is_accepted(), model.sampled_text(), roots.root_uris());
        ToolResult::Ok(format!("{years} {signed_in} {said} {uris:?}"))
    };
    let running = Running::from(server().tool("t", "", all));
    let first = running.send(call()).await;
    assert_eq!(keys(&first), ["age", "page", "model", "roots"]);

    let mut some = aged(36);
    some["page"] = json!({ "action": "decline" });
    some["model"] = json!({ "action": "accept" });
    some["unasked"] = json!({});
    let second = running.send(retry(&call(), &first, some)).await;
    assert_eq!(keys(&second), ["model", "roots"]);

    let rest = json!({
        "age": accept(json!({ "age": 99 })),
        "model": { "role": "assistant", "model": "m", "content": [{ "type": "text", "text": "Hi" }] },
        "roots": { "roots": [{ "uri": "file:///a" }] },
    });
    let done = running.send(retry(&call(), &second, rest)).await;
    assert_eq!(text(&done), r#"36 years false Hi ["file:///a"]"#);
}

#[tokio::test]
async fn an_answer_that_does_not_fit_is_asked_for_again() {
    let running = Running::from(server().tool("t", "", age));
    let mut asked = running.send(call()).await;
    for answer in [
        accept(json!({ "age": "old" })),
        accept(json!({ "age": 256 })),
        accept(json!([36])),
        json!({ "action": "accept" }),
        json!({ "action": "maybe", "content": { "age": 36 } }),
        json!({}),
    ] {
        asked = running.send(retry(&call(), &asked, json!({ "age": answer }))).await;
        assert_eq!(keys(&asked), ["age"], "{answer}");
    }
    assert_eq!(text(&running.send(retry(&call(), &asked, aged(36))).await), "36 years");
    for shapeless in [json!([]), json!({ "age": 36 })] {
        assert_eq!(running.refusal(retry(&call(), &asked, shapeless)).await.code(), Some(-32602));
    }
}

#[tokio::test]
async fn a_refusal_fails_the_tool_and_says_which_question() {
    let running = Running::from(server().tool("t", "", age));
    let asked = running.send(call()).await;
    for action in ["decline", "cancel"] {
        let answers = json!({ "age": { "action": action } });
        let result = running.send(retry(&call(), &asked, answers)).await;
        assert_eq!(failure(&result, "tool_failed"), "The user did not answer: How old are you?");
    }
}

#[tokio::test]
async fn only_what_the_client_declared_is_asked() {
    let polite = async |cx: Context| match cx.can_ask(AskKind::Form) {
        true => age(cx).await,
        false => Ok("unknown".to_owned()),
    };
    let running = Running::from(server().tool("t", "", age).tool("polite", "", polite));
    let mut request = call();
    request.set_capabilities(Capabilities::answering(&[AskKind::Url, AskKind::Sampling]));
    let error = running.refusal(request.clone()).await;
    assert_eq!(error.code(), Some(-32021));
    let required = json!({ "requiredCapabilities": { "elicitation": { "form": {} } } });
    assert_eq!(json!(error.data()), required);
    request.set_name("polite");
    assert_eq!(text(&running.send(request).await), "unknown");
}

#[tokio::test]
async fn asking_stops_at_the_limit() {
    let mut limits = Limits::default();
    limits.ask_rounds = 3;
    let running = Running::from(server().limits(limits).tool("t", "", age));
    let mut request = call();
    for _ in 0..3 {
        request = retry(&call(), &running.send(request).await, json!({}));
    }
    let error = running.refusal(request).await;
    assert_eq!(error.outcome(), Outcome::InputRequired);
    assert!(error.message().contains("3 rounds, the limit (ask_rounds)"), "{error}");
}

#[tokio::test]
async fn a_step_inside_once_runs_in_one_round_and_the_rest_in_each() {
    let count = async |cx: Context, runs: State<AtomicUsize>| {
        let next = || runs.fetch_add(1, Ordering::Relaxed);
        let first = cx.once("first", async { ToolResult::Ok(next()) }).await?;
        let latest = next();
        age(cx.clone()).await?;
        let Consent { yes } = cx.ask("sure", "Sure?").await?;
        ToolResult::Ok(format!("{first} {latest} {yes}"))
    };
    let running = Running::from(server().state(AtomicUsize::new(0)).tool("t", "", count));
    let first = running.send(call()).await;
    let second = running.send(retry(&call(), &first, aged(36))).await;
    assert_eq!(text(&running.send(retry(&call(), &second, yes())).await), "0 3 true");
}

#[tokio::test]
async fn an_answer_counts_only_for_the_question_that_was_put() {
    let quote = async |cx: Context, price: State<AtomicUsize>| {
        let price = price.fetch_add(1, Ordering::Relaxed).min(1);
        cx.ask::<Consent>("sure", format!("Pay {price}?")).await.map(|_| format!("Paid {price}"))
    };
    let running = Running::from(server().state(AtomicUsize::new(0)).tool("t", "", quote));
    let cheap = running.send(call()).await;
    let dear = running.send(retry(&call(), &cheap, yes())).await;
    assert_eq!(dear["inputRequests"]["sure"]["params"]["message"], "Pay 1?");
    assert_eq!(text(&running.send(retry(&call(), &dear, yes())).await), "Paid 1");
}

#[tokio::test]
async fn one_key_in_a_loop_asks_each_question() {
    let delete = async |cx: Context| {
        for file in ["a", "b"] {
            cx.ask::<Consent>("sure", format!("Delete {file}?")).await?;
        }
        ToolResult::Ok("Deleted both")
    };
    let running = Running::from(server().tool("t", "", delete));
    for first in [running.send(call()).await, json!({ "state": "none" })] {
        let second = running.send(retry(&call(), &first, yes())).await;
        assert_eq!(second["inputRequests"]["sure"]["params"]["message"], "Delete b?");
        assert_eq!(text(&running.send(retry(&call(), &second, yes())).await), "Deleted both");
    }
}

#[tokio::test]
async fn a_panic_after_an_ask_is_a_failure_and_not_a_question() {
    let careless = async |cx: Context| age(cx).await.unwrap();
    failure(&Running::from(server().tool("t", "", careless)).send(call()).await, "tool_failed");
}

#[tokio::test]
async fn a_handler_that_takes_the_request_runs_the_rounds_itself() {
    let manual = async |request: Request| {
        trunkline::Result::<Reply>::Ok(match request.state()? {
            None => Reply::input_required([("where", Ask::roots())], Some("plain")),
            Some(state) => Reply::complete(request.answers()?.with("state", &*state)),
        })
    };
    let running = Running::from(server().tool("t", "", manual));
    let asked = running.send(call()).await;
    assert_eq!((keys(&asked), &asked["requestState"]), (vec!["where"], &json!("plain")));
    let done = running.send(retry(&call(), &asked, json!({ "where": { "roots": [] } }))).await;
    assert_eq!((&done["state"], &done["where"]), (&json!("plain"), &json!({ "roots": [] })));
    assert_eq!(running.refusal(Request::call_tool("t", json!({}))).await.code(), Some(-32021));
}
