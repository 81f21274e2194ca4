//! Responses that are event streams, and what happens when either side goes.

use std::time::Duration;

use tokio::time::Instant;
use trunkline::Tool;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_notification_turns_the_response_into_a_stream_that_is_kept_alive() {
    let gate = Gate::new();
    let mut reply = Post::call("wait", "a\nb").with_progress().send(&serve(server(&gate))).await;
    assert_eq!(reply.header("x-accel-buffering"), Some("no"));
    assert_eq!(reply.event().await.unwrap()["params"]["progressToken"], "p");

    let start = Instant::now();
    for seconds in [15, 30] {
        assert_eq!(reply.frame().await.unwrap(), ":\n\n");
        assert_eq!(start.elapsed(), Duration::from_secs(seconds));
    }
    gate.release();
    assert_eq!(text_of(&reply.event().await.unwrap()), "a\nb");
    assert_eq!(reply.frame().await, None);
}

#[tokio::test]
async fn a_client_that_goes_cancels_its_call_before_or_during_the_stream() {
    let gate = Gate::new();
    let service = serve(server(&gate));

    let waiting = Post::call("wait", "").spawn(&service);
    assert_eq!(gate.next().await, "started");
    waiting.abort();
    assert_eq!(gate.next().await, "dropped");

    let streaming = Post::call("wait", "").with_progress().send(&service).await;
    assert_eq!(gate.next().await, "started");
    drop(streaming);
    assert_eq!(gate.next().await, "dropped");
}

#[tokio::test]
async fn a_subscription_hears_changes_and_is_completed_by_draining() {
    let server = server(&Gate::new());
    let (offerings, service) = (server.offerings(), serve(server));
    let mut reply = Post::listen().send(&service).await;
    assert_eq!(reply.event().await.unwrap()["method"], "notifications/subscriptions/acknowledged");
    offerings.add_tool(Tool::new("new", "Repeats"), echo).unwrap();
    assert_eq!(reply.event().await.unwrap()["method"], "notifications/tools/list_changed");

    service.drain().await;
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": 1 });
    let result = json!({ "resultType": "complete", "_meta": meta });
    assert_eq!(reply.event().await, Some(json!({ "jsonrpc": "2.0", "id": 1, "result": result })));
    assert_eq!(reply.frame().await, None);
}

#[tokio::test]
async fn draining_lets_running_calls_finish_and_starts_no_more() {
    let gate = Gate::new();
    let service = serve(server(&gate));
    let mut running = Post::call("wait", "done").with_progress().send(&service).await;
    running.event().await.unwrap();

    service.drain().await;
    let refused = Post::call("echo", "").send(&service).await;
    assert_eq!(refused.header("retry-after"), Some("1"));
    assert_names(&refused.error(503, -32603).await, &["didn't run"]);
    gate.release();
    assert_eq!(text_of(&running.event().await.unwrap()), "done");
}
