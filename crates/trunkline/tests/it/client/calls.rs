//! Calls, lists, reads, prompts and completions.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use trunkline::client::PartialArgument;
use trunkline::model::{Level, Resource};
use trunkline::wire::{Object, Request, method};
use trunkline::{Args, Client, Context, Json, Limits, Outcome, Server, ToolError, ToolResult};

use super::Scripted;

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Number {
    value: u32,
}

async fn halve(Args(Number { value }): Args<Number>) -> ToolResult<Json<Number>> {
    if value % 2 == 1 {
        return Err(ToolError::new("It is odd."));
    }
    Ok(Json(Number { value: value / 2 }))
}

/// Takes a minute for each step.
async fn count(cx: Context, Args(Number { value }): Args<Number>) -> &'static str {
    for step in 1..=value {
        sleep(Duration::from_secs(60)).await;
        cx.progress(step.into(), Some(value.into()), None).await;
    }
    cx.log(Level::Debug, "detail").await;
    cx.log(Level::Warning, "careful").await;
    "counted"
}

fn server() -> Server {
    Server::new("numbers", "1")
        .page_size(1)
        .tool("count", "Count", count)
        .tool("halve", "Halve", halve)
        .resource(Resource::new("kb://pi", "pi", "Pi"), async || "3.14")
        .prompt("greet", "Greet", async || "Hello")
}

#[tokio::test]
async fn a_client_reaches_everything_that_a_server_offers() {
    let client = Client::in_process(server()).await.unwrap();
    assert_eq!(
        client.tools().await.unwrap().iter().map(|it| it.name()).collect::<Vec<_>>(),
        ["count", "halve"]
    );
    let half: Number =
        client.call("halve", Number { value: 84 }).await.unwrap().structured().unwrap();
    assert_eq!(half, Number { value: 42 });
    let uri = client.resources().await.unwrap()[0].uri().into_owned();
    assert_eq!(client.read(&uri).await.unwrap()[0].as_text().unwrap(), "3.14");
    let name = client.prompts().await.unwrap()[0].name().into_owned();
    assert_eq!(client.prompt(&name, ()).await.unwrap()[0].content().as_text().unwrap(), "Hello");
    assert_eq!(client.templates().await.unwrap(), []);
}

#[tokio::test]
async fn a_failure_is_an_error_with_its_outcome_and_the_tools_own_output() {
    let client = Client::in_process(server()).await.unwrap();
    let failed = client.call("halve", Number { value: 1 }).await.unwrap_err();
    assert_eq!(
        (failed.outcome(), &*failed.output().unwrap().text()),
        (Outcome::ToolFailed, "It is odd.")
    );
    for (tool, arguments, outcome) in [
        ("halve", json!({"value": "one"}), Outcome::InvalidArguments),
        ("halve", json!([1]), Outcome::InvalidArguments),
        ("double", json!({}), Outcome::UnknownTool),
    ] {
        assert_eq!(client.call(tool, arguments).await.unwrap_err().outcome(), outcome);
    }
    let reply = client.request(Request::call_tool("halve", json!({"value": 1}))).await.unwrap();
    assert_eq!(reply.outcome(), Outcome::ToolFailed);
}

#[tokio::test(start_paused = true)]
async fn calls_run_at_once_and_each_hears_only_its_own_progress_and_logs() {
    let client = Client::in_process(server()).await.unwrap();
    let (report, mut reports) = mpsc::unbounded_channel();
    let log = report.clone();
    let watched = client
        .with_progress(move |it| {
            report.send(format!("{}/{}", it.progress, it.total.unwrap())).unwrap()
        })
        .with_log(Level::Info, move |it| log.send(it.data.text().unwrap().into()).unwrap());
    let started = Instant::now();
    // The second outlasts the timeout, which its progress resets even without a callback.
    tokio::try_join!(
        watched.call("count", Number { value: 2 }),
        client.call("count", Number { value: 5 })
    )
    .unwrap();
    assert_eq!(started.elapsed().as_secs(), 300);
    assert_eq!(
        std::iter::from_fn(|| reports.try_recv().ok()).collect::<Vec<_>>(),
        ["1/2", "2/2", "careful"]
    );
}

/// A server that returns its arguments, and whose output schemas want these types in turn.
fn declaring(mut types: Vec<&'static str>) -> Arc<Scripted> {
    Scripted::new(move |request| match request.method() {
        method::CALL_TOOL => json!({"content": [], "structuredContent": request.arguments()}),
        _ => {
            let schema = json!({"properties": {"value": {"type": types.remove(0)}}});
            json!({"tools": [{"name": "echo", "outputSchema": schema}]})
        }
    })
}

#[tokio::test(start_paused = true)]
async fn structured_output_is_held_to_the_schema_without_a_list_for_each_call() {
    let server = declaring(vec!["integer", "integer", "string"]);
    let client = server.client().await;
    let echo = |value: u32| client.call("echo", Number { value });
    tokio::try_join!(echo(0), echo(1)).unwrap();
    echo(2).await.unwrap();
    assert_eq!(server.count(method::LIST_TOOLS), 1);

    let error = client.call("echo", json!({"value": "three"})).await.unwrap_err();
    assert!(error.message().contains("`value`"), "{error}");
    assert_eq!((error.outcome(), error.output().is_some()), (Outcome::Protocol, true));
    client.call("echo", json!({"value": "allowed by now"})).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_schema_or_a_list_that_is_unusable_does_not_cost_the_result() {
    for server in [
        declaring(vec!["no such type"]),
        Scripted::new(|_| json!({"structuredContent": {"value": 1}})),
    ] {
        let output = server.client().await.call("echo", json!({"value": 1})).await.unwrap();
        assert_eq!(output.structured::<Number>().unwrap(), Number { value: 1 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_is_held_to_what_can_be_used_of_a_broken_schema() {
    let client = declaring(vec!["INTEGER"; 2]).client().await;
    client.call("echo", json!({"value": 1})).await.unwrap();
    let error = client.call("echo", json!({"value": "one"})).await.unwrap_err();
    assert!(error.message().contains("`value`"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_result_of_an_unknown_type_is_only_for_those_who_ask_for_it_raw() {
    let client = Scripted::new(|_| json!({"resultType": "task"})).client().await;
    assert_eq!(client.call("work", ()).await.unwrap_err().outcome(), Outcome::Protocol);
    let reply = client.request(Request::call_tool("work", Object::new())).await.unwrap();
    assert_eq!(reply.text("resultType").unwrap(), "task");
}

#[tokio::test(start_paused = true)]
async fn a_completion_names_its_reference_and_the_other_arguments() {
    let server = Scripted::new(|request| {
        let expected = json!({
            "ref": {"type": "ref/resource", "uri": "kb://{team}/{id}"},
            "argument": {"name": "id", "value": "v"},
            "context": {"arguments": {"team": "it"}},
        });
        assert_eq!(json!(request.params()), expected);
        json!({"completion": {"values": ["vpn"], "hasMore": true}})
    });
    let argument = PartialArgument::template("kb://{team}/{id}", "id", "v").given("team", "it");
    let found = server.client().await.complete(argument).await.unwrap();
    assert_eq!((found.values, found.has_more), (vec!["vpn".to_owned()], Some(true)));
}

#[tokio::test]
async fn a_list_past_a_limit_is_refused_by_the_limits_name() {
    for (pages, items, name) in [(1, 9, "list_pages"), (9, 1, "list_items")] {
        let mut limits = Limits::default();
        (limits.list_pages, limits.list_items) = (pages, items);
        let client = Client::builder(server().into_endpoint().unwrap())
            .limits(limits)
            .connect()
            .await
            .unwrap();
        assert!(client.tools().await.unwrap_err().message().contains(name));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_sent_as_a_failed_tool_is_recognised_where_the_list_agrees() {
    for (tool, n, text, outcome, lists) in [
        ("work", json!("x"), "Input validation error", Outcome::InvalidArguments, 1),
        ("work", json!(1), "Validation of the order failed", Outcome::ToolFailed, 1),
        ("work", json!("x"), "The disk is full", Outcome::ToolFailed, 0),
        ("wrok", json!(1), "MCP error -32602: Tool wrok not found", Outcome::UnknownTool, 1),
        ("work", json!(1), "Work order 1 not found", Outcome::ToolFailed, 1),
        ("unlisted", json!(1), "File not found", Outcome::ToolFailed, 0),
    ] {
        let server = Scripted::new(move |request| match request.method() {
            method::CALL_TOOL => {
                json!({"content": [{"type": "text", "text": text}], "isError": true})
            }
            _ => {
                let schema = json!({"properties": {"n": {"type": "number"}}});
                json!({"tools": [{"name": "work", "inputSchema": schema}]})
            }
        });
        let error = server.client().await.call(tool, json!({"n": n})).await.unwrap_err();
        assert_eq!((error.outcome(), error.message()), (outcome, text));
        assert_eq!(server.count(method::LIST_TOOLS), lists, "{text}");
    }
}
