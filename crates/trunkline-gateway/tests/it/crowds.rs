//! More calls, or more users, than a server is allowed.

use std::time::Duration;

use futures_util::future::join_all;
use tracing::Level;
use trunkline::model::Filter;
use trunkline::wire::method;
use trunkline::{Era, Outcome};

use crate::config_machine::{Machine, assert_says};
use crate::fake::Fake;
use crate::log::LOG;
use crate::user::{User, leap, pass, settled, start};

#[tokio::test(start_paused = true)]
async fn past_its_limit_a_slow_server_refuses_calls_and_holds_up_nobody_else() {
    let slow = Fake::new("slow", &["t"]).slow_at(method::CALL_TOOL, 10);
    let mut limited = slow.piped(Era::Modern);
    limited.concurrent_calls = 2;
    let gateway = settled([limited, Fake::new("quick", &["t"]).in_process()]).await;
    let (user, mut filter) = (User::of(&gateway), Filter::default());
    filter.uris.insert("file:///x".into());
    let _listening = User::at(&gateway, Some("slow")).listen(&filter).await;

    let others = async {
        pass(1000).await;
        let (outcome, text) = user.try_call("slow__t").await.unwrap();
        assert_eq!(outcome, Outcome::Denied);
        assert_says(text, &["\"slow\"", "2 calls", "concurrent_calls"]);
        assert_eq!(user.call("quick__t").await, "quick got t");
    };
    tokio::join!(join_all([user.call("slow__t"), user.call("slow__t")]), others);
    assert_eq!(slow.requests(method::CALL_TOOL).len(), 2);

    // A call that is given up frees its place as one that ends does.
    for _ in 0..3 {
        tokio::select! {
            result = user.try_call("slow__t") => panic!("it ended early: {result:?}"),
            () = pass(1000) => {}
        }
    }
}

#[test]
fn the_limit_is_a_setting_of_each_server() {
    let file = "[servers.a]\ncommand = 'x'\nconcurrent_calls = 7\n[servers.b]\ncommand = 'y'";
    let servers = Machine::new(&[]).load("trunkline.toml", file).servers;
    assert_eq!(servers.iter().map(|it| it.concurrent_calls).collect::<Vec<_>>(), [7, 256]);
}

#[tokio::test]
async fn a_cap_on_sessions_that_keeps_being_hit_is_reported_once_a_minute() {
    let log = &*LOG;
    let server =
        Fake::new("crowded", &["t"]).on_http(Era::Legacy, ([127, 0, 0, 1], 0).into()).await;
    let file =
        format!("[limits]\nlegacy_sessions = 2\n[servers.crowded]\nurl = '{}'", server.url());
    let machine = Machine::new(&[]);
    let user = User::of(&start(machine.load("trunkline.toml", file)).await);
    let warnings_after = async |names: &[&str]| -> Vec<String> {
        for name in names {
            user.named(name).call("crowded__t").await;
        }
        let warnings = log.at(Level::WARN);
        warnings.lines().filter(|it| it.contains("\"crowded\"")).map(String::from).collect()
    };

    assert!(warnings_after(&["ann", "bob", "bob", "ann"]).await.is_empty());
    let warnings = warnings_after(&["bob", "ann", "bob", "ann", "bob"]).await;
    assert_eq!(warnings.len(), 1);
    assert_says(&warnings[0], &["2 sessions", "legacy_sessions", "shared = true"]);
    leap(Duration::from_secs(60)).await;
    assert_eq!(warnings_after(&["ann", "bob"]).await.len(), 2);
}
