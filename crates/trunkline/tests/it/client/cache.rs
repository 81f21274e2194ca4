//! What a client reuses, and for how long.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use trunkline::model::{Change, Filter};
use trunkline::wire::method;
use trunkline::{Error, Outcome};

use super::{Scripted, settle};

const MINUTE: Duration = Duration::from_secs(60);

fn fresh_for(ttl_ms: i64) -> Arc<Scripted> {
    Scripted::new(
        move |_| json!({"tools": [], "prompts": [], "contents": [], "ttlMs": ttl_ms, "cacheScope": "private"}),
    )
}

#[tokio::test(start_paused = true)]
async fn a_result_is_reused_until_its_time_is_up_by_clones_and_by_no_other_client() {
    let server = fresh_for(60_000);
    let client = server.client().await;
    client.tools().await.unwrap();
    sleep(MINUTE - Duration::from_secs(1)).await;
    client.clone().tools().await.unwrap();
    assert_eq!(server.count(method::LIST_TOOLS), 1);
    server.client().await.tools().await.unwrap();
    assert_eq!(server.count(method::LIST_TOOLS), 2);
    sleep(Duration::from_secs(1)).await;
    client.tools().await.unwrap();
    assert_eq!(server.count(method::LIST_TOOLS), 3);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_reused_without_a_positive_hint_or_against_the_owners_wish() {
    let unhinted = Scripted::new(|_| json!({"tools": []}));
    for (server, caches) in
        [(fresh_for(0), true), (fresh_for(-5), true), (unhinted, true), (fresh_for(60_000), false)]
    {
        let builder = if caches { server.builder() } else { server.builder().without_cache() };
        let client = builder.connect().await.unwrap();
        client.tools().await.unwrap();
        client.tools().await.unwrap();
        assert_eq!(server.count(method::LIST_TOOLS), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_empties_its_own_list_before_the_owner_hears_of_it() {
    let server = fresh_for(60_000);
    let (hear, mut heard) = mpsc::unbounded_channel();
    let client =
        server.builder().on_notification(move |it| hear.send(it).unwrap()).connect().await.unwrap();
    for _ in 0..2 {
        client.tools().await.unwrap();
        client.prompts().await.unwrap();
        server.changes.announce(Change::Tools);
        assert_eq!(heard.recv().await.unwrap().method(), method::TOOLS_CHANGED);
    }
    assert_eq!(
        [method::LIST_TOOLS, method::LIST_PROMPTS, method::LISTEN].map(|it| server.count(it)),
        [2, 1, 1]
    );
    drop(client);
    assert_eq!(heard.recv().await, None, "the subscription outlived its client");
}

#[tokio::test(start_paused = true)]
async fn a_list_that_changed_while_it_was_on_its_way_is_not_kept() {
    let server = fresh_for(60_000);
    let changes = server.changes.clone();
    *server.results.lock() = Box::new(move |_| {
        changes.announce(Change::Tools);
        json!({"tools": [], "ttlMs": 60_000})
    });
    let client = server.client().await;
    client.tools().await.unwrap();
    client.tools().await.unwrap();
    assert_eq!(server.count(method::LIST_TOOLS), 2);
}

#[tokio::test(start_paused = true)]
async fn a_refused_subscription_harms_nothing_and_is_not_repeated() {
    let server = fresh_for(600_000);
    server.refusals.lock().push(Error::unknown_method(method::LISTEN));
    let client = server.client().await;
    client.tools().await.unwrap();
    sleep(MINUTE).await;
    client.tools().await.unwrap();
    assert_eq!([method::LIST_TOOLS, method::LISTEN].map(|it| server.count(it)), [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_comes_late_empties_what_it_could_not_vouch_for() {
    let server = fresh_for(600_000);
    *server.refusals.lock() = vec![Error::new(Outcome::Transport, "Down"); 3];
    let client = server.client().await;
    client.tools().await.unwrap();
    sleep(MINUTE).await;
    client.tools().await.unwrap();
    assert_eq!([method::LIST_TOOLS, method::LISTEN].map(|it| server.count(it)), [2, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_resource_is_reused_by_its_uri_until_it_is_said_to_have_changed() {
    let server = fresh_for(60_000);
    let client = server.client().await;
    let mut subscription = client.listen(Filter::default().with_resource("kb://a")).await.unwrap();
    let reads = async || {
        client.read("kb://a").await.unwrap();
        client.read("kb://b").await.unwrap();
        server.count(method::READ_RESOURCE)
    };
    assert_eq!([reads().await, reads().await], [2, 2]);
    server.changes.announce(Change::Resource("kb://a".into()));
    assert_eq!(subscription.next().await.unwrap(), Some(Change::Resource("kb://a".into())));
    assert_eq!(reads().await, 3);
    server.changes.announce(Change::Resources);
    settle().await;
    assert_eq!(reads().await, 5);
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_took_a_second_round_is_not_kept() {
    let server = Scripted::new(|request| match request.is_retry() {
        false => json!({"resultType": "input_required", "requestState": "wait"}),
        true => json!({"contents": [], "ttlMs": 60_000}),
    });
    let client = server.client().await;
    client.read("kb://a").await.unwrap();
    client.read("kb://a").await.unwrap();
    assert_eq!(server.count(method::READ_RESOURCE), 4);
}

#[tokio::test(start_paused = true)]
async fn a_full_cache_drops_what_would_expire_first() {
    let server = fresh_for(60_000);
    let client = server.client().await;
    for number in (0..=1024).chain([1024, 1]) {
        client.read(&format!("kb://{number}")).await.unwrap();
    }
    assert_eq!(server.count(method::READ_RESOURCE), 1025);
    client.read("kb://0").await.unwrap();
    assert_eq!(server.count(method::READ_RESOURCE), 1026);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_is_never_acknowledged_times_out_and_holds_up_no_list() {
    let server = fresh_for(60_000);
    server.ignores_subscriptions.store(true, Ordering::Relaxed);
    let client = server.builder().timeout(MINUTE).connect().await.unwrap();
    timeout(Duration::from_secs(2), client.tools()).await.unwrap().unwrap();
    let error = client.listen(Filter::lists()).await.unwrap_err();
    assert!(error.message().contains("60s (timeout)"), "{error}");
}
