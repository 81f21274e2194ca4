//! When the gateway fetches a list again, and whom it shows a copy.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::Instant;
use trunkline::model::{Change, Filter, Freshness, List};
use trunkline::wire::{code, method};
use trunkline::{Era, Error, Outcome};

use crate::fake::Fake;
use crate::user::{User, pass, request, settled};

const MINUTE: Duration = Duration::from_secs(60);

fn fetches(fake: &Fake) -> usize {
    fake.requests(method::LIST_TOOLS).len()
}

#[tokio::test(start_paused = true)]
async fn a_copy_lives_as_long_as_its_hint_with_a_floor_and_a_default() {
    let cases = [(Some(MINUTE), 60_000), (Some(Duration::ZERO), 1000), (None, 30_000)];
    for (ttl, life) in cases {
        let fake = Fake::new("s", &["old"]);
        fake.script().hints = ttl.map(Freshness::public);
        let user = User::of(&settled([fake.in_process()]).await);
        fake.set_tools(&["new"]);

        pass(life - 10).await;
        assert_eq!(user.tools().await, ["s__old"]);
        pass(20).await;
        assert_eq!(user.tools().await, ["s__new"]);
        assert_eq!(fetches(&fake), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn clients_get_the_shortest_time_that_is_left() {
    let long = Fake::new("a", &["t"]).hinting(Freshness::public(10 * MINUTE));
    let short = Fake::new("b", &["t"]).hinting(Freshness::private(MINUTE));
    let gateway = settled([long.in_process(), short.in_process()]).await;
    pass(20_000).await;

    for (view, hints) in
        [(None, json!([40_000, "private"])), (Some("a"), json!([580_000, "public"]))]
    {
        let listed = User::at(&gateway, view).result(method::LIST_TOOLS, json!({})).await;
        assert_eq!(json!([listed["ttlMs"], listed["cacheScope"]]), hints);
    }
}

#[tokio::test(start_paused = true)]
async fn a_notification_bypasses_the_floor_and_the_hint() {
    for era in [Era::Modern, Era::Legacy] {
        let fake = Fake::new("s", &["a"]).hinting(Freshness::public(MINUTE));
        let user = User::of(&settled([fake.piped(era)]).await);
        let (mut listener, _) = user.listen(&Filter::lists()).await;
        pass(10).await;

        fake.add_tool("b");
        assert_eq!(listener.next().await, Change::Tools);
        assert_eq!(user.tools().await, ["s__a", "s__b"]);
        assert_eq!(listener.changes().await, []);
    }
}

#[tokio::test(start_paused = true)]
async fn concurrent_lists_share_one_fetch_even_if_the_first_gives_up() {
    let fake = Fake::new("s", &["t"]).slow_at(method::LIST_TOOLS, 2);
    let gateway = settled([fake.in_process()]).await;
    let (user, alone) = (User::of(&gateway), User::at(&gateway, Some("s")));
    fake.set_tools(&["u"]);
    pass(31_000).await;

    assert!(tokio::time::timeout(Duration::from_secs(1), alone.tools()).await.is_err());
    let lists = join_all((0..20).map(|_| user.tools())).await;
    assert!(lists.iter().all(|tools| *tools == ["s__u"]));
    assert_eq!(fetches(&fake), 2);
}

#[tokio::test(start_paused = true)]
async fn a_change_during_a_fetch_is_not_lost() {
    let fake = Fake::new("s", &["a"]).slow_at(method::LIST_TOOLS, 1);
    let user = User::of(&settled([fake.in_process()]).await);
    pass(31_000).await;

    let meanwhile = async {
        pass(500).await;
        fake.add_tool("b");
        pass(10).await;
        user.tools().await
    };
    let (_, after) = tokio::join!(user.tools(), meanwhile);
    assert_eq!(after, ["s__a", "s__b"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_fetch_holds_up_no_other_server_and_announces_what_it_finds() {
    let (slow, quick) = (Fake::new("slow", &["old"]), Fake::new("quick", &["t"]));
    let user = User::of(&settled([slow.in_process(), quick.in_process()]).await);
    let (mut listener, _) = user.listen(&Filter::lists()).await;
    let slow = slow.slow_at(method::LIST_TOOLS, 20);
    slow.set_tools(&["new"]);
    pass(31_000).await;

    let since = Instant::now();
    assert_eq!(user.tools().await, ["slow__old", "quick__t"]);
    assert_eq!(user.tools().await, ["slow__old", "quick__t"]);
    assert_eq!(user.call("slow__old").await, "slow got old");
    assert_eq!(since.elapsed(), Duration::from_secs(3));
    assert_eq!(listener.next().await, Change::Tools);
    assert_eq!(user.tools().await, ["slow__new", "quick__t"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_fetch_leaves_the_last_good_copy() {
    let fake = Fake::new("s", &["t"]);
    let user = User::of(&settled([fake.in_process()]).await);
    fake.script().refusals.insert(method::LIST_TOOLS, Error::rpc(code::INTERNAL_ERROR, "no"));
    pass(31_000).await;

    assert_eq!(user.tools().await, ["s__t"]);
    assert_eq!(user.call("s__t").await, "s got t");
}

#[tokio::test(start_paused = true)]
async fn a_name_that_is_missing_is_looked_for_again_but_not_more_often_than_the_floor() {
    let fake = Fake::new("s", &[]).hinting(Freshness::public(MINUTE));
    let user = User::of(&settled([fake.in_process()]).await);
    fake.set_tools(&["unannounced"]);
    pass(1500).await;

    assert_eq!(user.call("s__unannounced").await, "s got unannounced");
    for _ in 0..10 {
        assert_eq!(user.try_call("s__absent").await.unwrap_err().outcome(), Outcome::UnknownTool);
    }
    assert_eq!(fetches(&fake), 2);
}

#[tokio::test(start_paused = true)]
async fn calls_alone_keep_a_copy_up_to_date() {
    let fake = Fake::new("s", &["t"]);
    let user = User::of(&settled([fake.in_process()]).await);
    let (mut listener, _) = user.listen(&Filter::lists()).await;
    fake.set_tools(&["t", "u"]);
    pass(31_000).await;

    user.call("s__t").await;
    assert_eq!(listener.changes().await, [Change::Tools]);
}

#[tokio::test(start_paused = true)]
async fn a_private_list_is_never_shown_to_another_principal() {
    let fake = Fake::new("s", &["for_{principal}"])
        .listing(List::Resources, r#"[{"uri":"home://{principal}"}]"#)
        .hinting(Freshness::private(MINUTE));
    let gateway = settled([fake.in_process()]).await;

    for (view, prefix) in [(None, "s__"), (Some("s"), "")] {
        let user = User::at(&gateway, view);
        for name in ["alice", "bob", "alice", "local"] {
            assert_eq!(user.named(name).tools().await, [format!("{prefix}for_{name}")]);
            let resources = user.named(name).names(List::Resources).await;
            assert!(resources.len() == 1 && resources[0].ends_with(name), "{resources:?}");
        }
        for foreign in ["for_alice", "for_local"] {
            let refused = user.named("bob").try_call(&format!("{prefix}{foreign}")).await;
            assert_eq!(refused.unwrap_err().outcome(), Outcome::UnknownTool);
        }
    }
    assert_eq!(fetches(&fake), 3);
}

#[tokio::test(start_paused = true)]
async fn a_public_list_is_fetched_once_for_everyone() {
    let fake = Fake::new("s", &["t"]).hinting(Freshness::public(MINUTE));
    let user = User::of(&settled([fake.in_process()]).await);
    for name in ["alice", "bob"] {
        assert_eq!(user.named(name).tools().await, ["s__t"]);
    }
    assert_eq!(fetches(&fake), 1);
}

#[tokio::test(start_paused = true)]
async fn a_slow_error_from_the_server_does_not_delay_the_next_fetch() {
    let fake = Fake::new("s", &["a"]);
    let user = User::at(&settled([fake.in_process()]).await, Some("s"));
    let fake = fake.slow_at(method::LIST_TOOLS, 4);
    fake.script().refusals.insert(method::LIST_TOOLS, Error::rpc(code::INTERNAL_ERROR, "no"));
    pass(31_000).await;
    assert_eq!(user.tools().await, ["a"]);

    fake.script().refusals.clear();
    fake.script().delays.clear();
    fake.add_tool("b");
    pass(10).await;
    let since = Instant::now();
    assert_eq!(user.call("b").await, "s got b");
    assert_eq!(since.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn what_users_copies_share_counts_once_so_all_outlast_a_failure() {
    let shared = json!({ "uri": "file:///shared", "description": " ".repeat(1 << 20) });
    let items = json!([shared, { "uri": "home://{principal}" }]).to_string();
    let fake =
        Fake::new("s", &[]).listing(List::Resources, &items).hinting(Freshness::private(MINUTE));
    let user = User::at(&settled([fake.in_process()]).await, Some("s"));
    for number in 0..70 {
        user.named(&format!("u{number}"))
            .send(request(method::LIST_RESOURCES, json!({})))
            .await
            .unwrap();
        pass(2000).await;
    }

    fake.script().refusals.insert(method::LIST_RESOURCES, Error::rpc(code::INTERNAL_ERROR, "no"));
    assert_eq!(user.named("u0").names(List::Resources).await, ["file:///shared", "home://u0"]);
}
