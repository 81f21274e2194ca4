//! What a handler returns or is answered is checked off the serving thread, if that is costly.

use std::sync::mpsc;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use trunkline::model::Tool;
use trunkline::wire::Request;
use trunkline::{Ask, Context, Json, ToolResult, work};

use super::{Running, accept, answering, retry, server, text};

fn schema() -> Value {
    json!({"type": "object", "properties": {"all": {"items": {"type": "integer"}}}})
}

fn numbers() -> Value {
    json!({"all": vec![1; 100_000]})
}

/// Sends a request while its principal's turn is taken, and expects it to wait for that.
async fn send_behind_other_work(running: &Running, request: Request) -> Value {
    let ((started, has_started), (release, released)) = (oneshot::channel(), mpsc::channel::<()>());
    let mut other = Box::pin(work::offload(running.principal.name(), move || {
        started.send(()).unwrap();
        _ = released.recv();
    }));
    tokio::select! {
        () = &mut other => panic!("it ended by itself"),
        _ = has_started => {}
    }
    let mut sent = Box::pin(running.send(request));
    tokio::select! {
        biased;
        _ = &mut sent => panic!("it was checked on the serving thread"),
        () = async { for _ in 0..20 { tokio::task::yield_now().await } } => drop(release),
    }
    sent.await
}

#[tokio::test]
async fn a_long_result_is_checked_elsewhere() {
    let tool = Tool::new("t", "").with_output_schema(schema());
    let running = Running::from(server().tool_with(tool, async || Json(numbers())));
    let result = send_behind_other_work(&running, Request::call_tool("t", json!({}))).await;
    assert_eq!(result["structuredContent"], numbers());
}

#[tokio::test]
async fn a_long_answer_is_checked_elsewhere_and_one_that_is_not_awaited_is_kept() {
    let both = async |cx: Context| {
        let [a, b] = ["a", "b"].map(|key| cx.ask_with(key, Ask::form(key, schema())));
        let (_a, _b) = (a.await?, b.await?);
        ToolResult::Ok("done")
    };
    let running = Running::from(server().tool("t", "", both));
    let call = answering(Request::call_tool("t", json!({})));
    let asked = running.send(call.clone()).await;
    assert_eq!(asked["inputRequests"].as_object().unwrap().len(), 2);
    let asked = running.send(retry(&call, &asked, json!({"b": accept(json!({}))}))).await;
    let last = retry(&call, &asked, json!({"a": accept(numbers())}));
    assert_eq!(text(&send_behind_other_work(&running, last).await), "done");
}
