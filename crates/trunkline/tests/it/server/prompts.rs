//! Prompts, and completion of their arguments and of templates' variables.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunkline::model::{Content, PromptMessage, ResourceTemplate};
use trunkline::server::Completing;
use trunkline::wire::Request;
use trunkline::{Args, Outcome, Server};

use super::{Running, request, server};

#[derive(Deserialize, JsonSchema)]
struct Review {
    /// The change to review.
    change: String,
    remarks: Option<u8>,
}

async fn review(Args(Review { change, remarks }): Args<Review>) -> Vec<PromptMessage> {
    vec![
        PromptMessage::user(Content::text(&format!("Review {change} in {remarks:?} remarks"))),
        PromptMessage::assistant(Content::text("First,")),
    ]
}

fn reviewer() -> Server {
    server().prompt("review", "Review a change", review)
}

fn completion(reference: Value, argument: Value) -> Request {
    let context = json!({ "arguments": { "remarks": "3" } });
    let params = json!({ "ref": reference, "argument": argument, "context": context });
    request("completion/complete", params)
}

fn for_review(typed: &str) -> Request {
    let argument = json!({ "name": "change", "value": typed });
    completion(json!({ "type": "ref/prompt", "name": "review" }), argument)
}

#[tokio::test]
async fn a_prompts_arguments_come_from_its_type() {
    let expected = json!([
        { "name": "change", "description": "The change to review.", "required": true },
        { "name": "remarks", "required": false },
    ]);
    let listed = Running::from(reviewer()).get("prompts/list").await;
    assert_eq!(listed["prompts"][0]["arguments"], expected);
}

#[tokio::test]
async fn text_arguments_take_the_types_of_their_fields() {
    let get = Request::get_prompt("review", json!({ "change": "42", "remarks": "3" }));
    let expected = json!([
        { "role": "user", "content": { "type": "text", "text": "Review 42 in Some(3) remarks" } },
        { "role": "assistant", "content": { "type": "text", "text": "First," } },
    ]);
    assert_eq!(Running::from(reviewer()).send(get).await["messages"], expected);
}

#[tokio::test]
async fn a_wrong_argument_or_name_is_invalid_params() {
    let running = Running::from(reviewer());
    for (name, arguments, outcome, named) in [
        ("review", json!({}), Outcome::InvalidArguments, "`change`"),
        ("review", json!({ "change": "", "remarks": "x" }), Outcome::InvalidArguments, "`remarks`"),
        ("praise", json!({}), Outcome::UnknownTool, "Unknown prompt: praise"),
    ] {
        let error = running.refusal(Request::get_prompt(name, arguments)).await;
        assert_eq!((error.code(), error.outcome()), (Some(-32602), outcome));
        assert!(error.message().contains(named), "{error}");
    }
}

#[tokio::test]
async fn a_completer_learns_what_is_being_typed_and_where() {
    let describe = async |Args(it): Args<Completing>| {
        vec![it.target, it.argument, it.value, it.filled["remarks"].clone()]
    };
    let template = ResourceTemplate::new("a://{id}", "a", "");
    let server = reviewer().resource_template(template, async || "").completion(describe);
    let running = Running::from(server);
    let expected =
        json!({ "values": ["review", "change", "4", "3"], "total": 4, "hasMore": false });
    assert_eq!(running.send(for_review("4")).await["completion"], expected);

    let reference = json!({ "type": "ref/resource", "uri": "a://{id}" });
    let result = running.send(completion(reference, json!({ "name": "id", "value": "" }))).await;
    assert_eq!(result["completion"]["values"], json!(["a://{id}", "id", "", "3"]));
}

#[tokio::test]
async fn only_a_hundred_completions_are_sent() {
    let numbers = async || Vec::from_iter((0..250).map(|number| number.to_string()));
    let result = Running::from(reviewer().completion(numbers)).send(for_review("")).await;
    let completion = &result["completion"];
    assert_eq!(completion["values"].as_array().unwrap().len(), 100);
    assert_eq!((&completion["total"], &completion["hasMore"]), (&json!(250), &json!(true)));
}

#[tokio::test]
async fn a_completion_that_makes_no_sense_is_refused() {
    assert_eq!(Running::from(reviewer()).refusal(for_review("")).await.code(), Some(-32601));
    let running =
        Running::from(reviewer().completion(async |Args(it): Args<Completing>| vec![it.value]));
    let argument = json!({ "name": "change", "value": "" });
    for request in [
        completion(json!({ "type": "ref/prompt", "name": "praise" }), argument.clone()),
        completion(json!({ "type": "ref/resource", "uri": "a://{id}" }), argument.clone()),
        completion(json!("review"), argument),
        completion(json!({ "type": "ref/prompt", "name": "review" }), json!(7)),
    ] {
        assert_eq!(running.refusal(request).await.code(), Some(-32602));
    }
}
