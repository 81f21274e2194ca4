//! A client's side of asks.

use std::sync::Arc;

use serde_json::{Value, json};
use trunkline::wire::{code, method};
use trunkline::{Answer, AskKind, Error, Outcome};

use super::Scripted;

fn form() -> Value {
    let fields = json!({"name": {"type": "string", "default": "Bob"}, "age": {"type": "integer", "default": 30}});
    let params =
        json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": fields}});
    json!({"method": "elicitation/create", "params": params})
}

/// A server that makes these asks, and then returns the parameters of the retry as text.
fn asking(asks: Value) -> Arc<Scripted> {
    Scripted::new(move |request| match request.is_retry() {
        false => {
            json!({"resultType": "input_required", "inputRequests": asks, "requestState": "sealed"})
        }
        true => json!({"content": [{"type": "text", "text": json!(request.params()).to_string()}]}),
    })
}

#[tokio::test(start_paused = true)]
async fn each_kind_goes_to_its_own_answerer_and_a_form_gains_its_defaults() {
    let server = asking(json!({"who": form(), "where": {"method": "roots/list"}}));
    let builder = server
        .builder()
        .on_ask(&[AskKind::Form], async |_| Ok(Answer::form(json!({"name": "Ada"}))))
        .on_ask(&[AskKind::Roots], async |_| Ok(Answer::roots(["file:///src"])));
    let output = builder.connect().await.unwrap().call("work", json!({"n": 1})).await.unwrap();
    let answers = json!({
        "who": {"action": "accept", "content": {"name": "Ada", "age": 30}},
        "where": {"roots": [{"uri": "file:///src"}]},
    });
    let retry = json!({"arguments": {"n": 1}, "requestState": "sealed", "inputResponses": answers});
    assert_eq!(output.structured::<Value>().unwrap(), retry);
    for request in server.requests.lock().iter() {
        assert_eq!(
            json!(request.capabilities().to_object()),
            json!({"elicitation": {"form": {}}, "roots": {}})
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_declined_form_gains_nothing() {
    let builder = asking(json!({"who": form()}))
        .builder()
        .on_ask(&[AskKind::Form], async |_| Ok(Answer::decline()));
    let retry: Value =
        builder.connect().await.unwrap().call("work", ()).await.unwrap().structured().unwrap();
    assert_eq!(retry["inputResponses"], json!({"who": {"action": "decline"}}));
}

#[tokio::test(start_paused = true)]
async fn an_ask_that_gets_no_answer_ends_the_call_without_a_retry() {
    let server = asking(json!({"who": form()}));
    let undeclared = server.client().await.call("work", ()).await.unwrap_err();
    assert_eq!(undeclared.code(), Some(code::MISSING_CAPABILITY));

    let builder = server
        .builder()
        .on_ask(&[AskKind::Form], async |_| Err(Error::new(Outcome::Cancelled, "Closed")));
    let failed = builder.connect().await.unwrap().call("work", ()).await.unwrap_err();
    assert_eq!((failed.outcome(), server.count(method::CALL_TOOL)), (Outcome::Cancelled, 2));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_asks_forever_stops_at_the_limit() {
    let server = Scripted::new(
        |_| json!({"resultType": "input_required", "inputRequests": {"who": form()}}),
    );
    let client = server
        .builder()
        .on_ask(&[AskKind::Form], async |_| Ok(Answer::cancel()))
        .connect()
        .await
        .unwrap();
    let error = client.prompt("greet", ()).await.unwrap_err();
    assert!(error.message().contains("ask_rounds"), "{error}");
    assert_eq!((error.outcome(), server.count(method::GET_PROMPT)), (Outcome::InputRequired, 11));
}
