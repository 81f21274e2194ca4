//! `demo`.

use serde_json::{Value, json};
use trunkline::Outcome;
use trunkline::wire::Raw;
use trunkline_samples::demo;

use crate::connect;

#[tokio::test]
async fn it_adds_and_echoes() {
    let client = connect(demo(0)).await;
    let sum = client.call("add", json!({ "a": 19, "b": 23 })).await.unwrap();
    assert_eq!(sum.text(), "The sum is 42");
    assert_eq!(sum.structured::<Value>().unwrap(), json!({ "sum": 42.0 }));
    let echo = client.call("echo", json!({ "message": "Zürich\n東京" })).await.unwrap();
    assert_eq!(echo.text(), "Zürich\n東京");
}

#[tokio::test]
async fn a_sum_that_overflows_fails_instead_of_being_null() {
    let client = connect(demo(0)).await;
    let error = client.call("add", json!({ "a": 1e308, "b": 1e308 })).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::ToolFailed);
}

#[tokio::test]
async fn it_has_instructions_a_greeting_and_a_prompt() {
    let client = connect(demo(0)).await;
    assert!(client.discovery().instructions().unwrap().contains("`add`"));
    let greeting = client.read(&client.resources().await.unwrap()[0].uri()).await.unwrap();
    assert_eq!(greeting[0].as_text().unwrap(), "Hello from Trunkline!");
    let messages = client.prompt("greet", json!({ "name": "Ada" })).await.unwrap();
    assert!(messages[0].content().as_text().unwrap().ends_with("for Ada."));
}

#[tokio::test]
async fn extra_tools_are_of_a_realistic_size_and_check_their_arguments() {
    let client = connect(demo(20)).await;
    let tools = client.tools().await.unwrap();
    assert_eq!(tools.len(), 22);
    let size = Raw::from(tools[21].clone()).json().len();
    assert!((650..=690).contains(&size), "{size} bytes");
    let name = tools[21].name();
    assert!(client.call(&name, json!({ "query": "x" })).await.unwrap().text().contains("query"));
    let error = client.call(&name, json!({ "query": "x", "limit": 0 })).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::InvalidArguments);
}
