//! Large calls and replies pass the same steps as small ones, on another thread.

use std::pin::pin;
use std::sync::mpsc::channel;

use futures_util::FutureExt;
use serde_json::json;
use trunkline::wire::Request;
use trunkline::{Outcome, work};

use crate::fake::Fake;
use crate::guarded::{Guarded, calls, desk};
use crate::user::{User, settled, value};

/// Runs `other` while `owner`'s jobs can't, and requires that `held` waits for them.
async fn held_up<T>(owner: &str, held: impl Future<Output = T>, other: impl Future) -> T {
    let (release, wait) = channel::<()>();
    let (mut blocker, mut held) = (pin!(work::offload(owner, move || wait.recv())), pin!(held));
    assert!(blocker.as_mut().now_or_never().is_none());
    tokio::select! {
        biased;
        _ = &mut held => panic!("it stayed on the serving thread"),
        _ = other => drop(release),
    }
    held.await
}

#[tokio::test]
async fn large_arguments_are_judged_while_others_are_served() {
    let desk = desk();
    let guarded = Guarded::new(&desk).await;
    let (hana, sam) = (guarded.helper(), guarded.stranger());
    let padding = "x".repeat(work::LARGE);
    for (tool, user, outcome) in [
        ("desk__search", json!("ceo"), Outcome::Ok),
        ("desk__reset", json!("ceo"), Outcome::Denied),
        ("desk__reset", json!([]), Outcome::InvalidArguments),
    ] {
        let large = Request::call_tool(tool, json!({ "padding": padding, "user": user }));
        let before = calls(&desk);
        let other = async {
            assert_eq!(sam.try_call("desk__search").await.unwrap().0, Outcome::Ok);
            assert_eq!(calls(&desk), before + 1);
        };
        assert_eq!(held_up("hana", hana.outcome(large), other).await, outcome);
    }
}

#[tokio::test]
async fn a_large_reply_is_renamed_while_other_servers_answer() {
    let text = json!({ "type": "text", "text": "x".repeat(work::LARGE) });
    let link = json!({ "type": "resource_link", "name": "a", "uri": "file:///a" });
    let large =
        Fake::new("large", &["t"]).replying(&json!({ "content": [text, link] }).to_string());
    let gateway = settled([large.in_process(), Fake::new("small", &["t"]).in_process()]).await;
    let user = User::of(&gateway);
    let call = user.send(Request::call_tool("large__t", json!({})));
    let reply = value(&held_up("large", call, user.call("small__t")).await.unwrap());
    assert_eq!(reply["content"][0], text);
    assert_eq!(reply["content"][1]["uri"], "trunkline://large/file:///a");
}
