//! Lists: their pages and hints, changing them while serving, and who is notified.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::sync::Notify;
use trunkline::endpoint::{Call, Event};
use trunkline::model::{Change, Filter, Freshness, List, Prompt, Resource};
use trunkline::server::Offerings;
use trunkline::wire::Request;
use trunkline::{Outcome, Server, State, Tool};

use super::{Running, failure, request, server, text, value};

fn with_tools(names: &str) -> Server {
    names.split(' ').fold(server(), |server, name| server.tool(name, "", async || "ran"))
}

/// The names on a page, and its `nextCursor`.
async fn page(running: &Running, cursor: &Value) -> (String, Value) {
    let mut result = running.send(request("tools/list", json!({ "cursor": cursor }))).await;
    let names = result["tools"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    (names.collect::<Vec<_>>().join(" "), result["nextCursor"].take())
}

/// The changes that are waiting on a subscription.
fn waiting(subscription: &mut Call) -> Vec<Change> {
    let next = || match subscription.next().now_or_never()? {
        Event::Notification(notification) => Change::of(&notification),
        Event::Done(result) => panic!("the subscription ended: {result:?}"),
    };
    std::iter::from_fn(next).collect()
}

#[tokio::test]
async fn every_list_has_cache_hints_even_when_empty() {
    let default = Running::from(server());
    let private =
        Running::from(server().list_freshness(Freshness::private(Duration::from_secs(2))));
    for list in List::ALL {
        for (running, ttl, scope) in [(&default, 60_000, "public"), (&private, 2000, "private")] {
            let result = running.get(list.method()).await;
            assert_eq!(result[list.key()], json!([]));
            assert_eq!((&result["ttlMs"], &result["cacheScope"]), (&json!(ttl), &json!(scope)));
        }
    }
}

#[tokio::test]
async fn pages_keep_the_order_of_adding_and_any_instance_takes_a_cursor() {
    let instance = || Running::from(with_tools("d b a c").page_size(2));
    let (first, cursor) = page(&instance(), &Value::Null).await;
    assert_eq!(first, "d b");
    assert_eq!(page(&instance(), &cursor).await, ("a c".into(), Value::Null));
}

#[tokio::test]
async fn a_change_between_pages_skips_and_repeats_nothing() {
    let server = with_tools("a b c d e").page_size(2);
    let (offerings, running) = (server.offerings(), Running::from(server));
    let (_, cursor) = page(&running, &Value::Null).await;
    offerings.remove(List::Tools, "a");
    let (second, cursor) = page(&running, &cursor).await;
    assert_eq!(second, "c d");
    offerings.remove(List::Tools, "e");
    assert_eq!(page(&running, &cursor).await, (String::new(), Value::Null));
    offerings.add_tool(Tool::new("f", ""), async || "").unwrap();
    assert_eq!(page(&running, &cursor).await, ("f".into(), Value::Null));
}

#[tokio::test]
async fn a_cursor_that_was_never_given_out_is_refused() {
    let running = Running::from(with_tools("a b c").page_size(2));
    for cursor in [json!("3"), json!("-1"), json!(""), json!("next"), json!(2), json!({})] {
        let error = running.refusal(request("tools/list", json!({ "cursor": cursor }))).await;
        assert_eq!(error.code(), Some(-32602), "{cursor}");
    }
}

#[tokio::test]
async fn a_handler_adds_and_removes_tools() {
    let unlock = async |it: Offerings| it.add_tool(Tool::new("secret", ""), async || "found");
    let server = server().tool("unlock", "", unlock);
    let (offerings, running) = (server.offerings(), Running::from(server));
    assert_eq!(page(&running, &Value::Null).await.0, "unlock");

    running.call("unlock", json!({})).await;
    assert_eq!(page(&running, &Value::Null).await.0, "unlock secret");
    assert_eq!(text(&running.call("secret", json!({})).await), "found");
    failure(&running.call("unlock", json!({})).await, "tool_failed");

    assert!(offerings.remove(List::Tools, "secret"));
    assert!(!offerings.remove(List::Tools, "secret"));
    assert_eq!(page(&running, &Value::Null).await.0, "unlock");
    let error = running.refusal(Request::call_tool("secret", json!({}))).await;
    assert_eq!(error.outcome(), Outcome::UnknownTool);
}

#[tokio::test]
async fn a_running_call_outlives_its_tool() {
    let go = Arc::new(Notify::new());
    let wait = async |go: State<Arc<Notify>>| go.notified().map(|()| "done").await;
    let server = server().state(go.clone()).tool("wait", "", wait);
    let (offerings, running) = (server.offerings(), Running::from(server));
    let mut call = running.start(Request::call_tool("wait", json!({})));
    assert!(call.next().now_or_never().is_none());
    offerings.remove(List::Tools, "wait");
    go.notify_one();
    let Event::Done(result) = call.next().await else { panic!("no result") };
    assert_eq!(text(&value(result.unwrap())), "done");
}

#[tokio::test]
async fn a_subscription_is_acknowledged_with_what_the_server_can_announce() {
    let wanted = Filter::lists().with_resource("a://b");
    let mut subscription = Running::from(server()).start(wanted.request());
    let acknowledgement = subscription.acknowledgement().await.unwrap();
    let expected = json!({ "notifications": { "toolsListChanged": true } });
    assert_eq!(json!(acknowledgement.params()), expected);

    let shapeless = request("subscriptions/listen", json!({ "notifications": true }));
    assert_eq!(Running::from(server()).refusal(shapeless).await.code(), Some(-32602));
}

#[tokio::test]
async fn each_subscriber_hears_what_it_asked_for_and_a_burst_once() {
    let server = server()
        .prompt("p", "", async || "")
        .resource(Resource::new("a://b", "b", ""), async || "");
    let (offerings, running) = (server.offerings(), Running::from(server));
    let mut lists = running.start(Filter::lists().request());
    let mut contents = running.start(Filter::default().with_resource("a://b").request());
    lists.acknowledgement().await.unwrap();
    contents.acknowledgement().await.unwrap();

    for number in 0..100 {
        offerings.add_tool(Tool::new(&format!("t{number}"), ""), async || "").unwrap();
    }
    offerings.add_prompt(Prompt::new("q", ""), async || "").unwrap();
    offerings.resource_updated("a://b");
    offerings.resource_updated("a://bc");
    offerings.remove(List::Resources, "a://b");

    assert_eq!(waiting(&mut lists), [Change::Tools, Change::Prompts, Change::Resources]);
    assert_eq!(waiting(&mut contents), [Change::Resource("a://b".into())]);
    offerings.remove(List::Tools, "absent");
    assert_eq!(waiting(&mut lists), []);
}
