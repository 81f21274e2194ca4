//! More calls, or more users, than a server is allowed.

use std::time::Duration;

use futures_util::future::join_all;
use tracing::Level;
use trunkline::model::{Capabilities, Filter};
use trunkline::wire::{Object, Reply, Request, method};
use trunkline::{Answer, Ask, AskKind, Era, Outcome};

use crate::config_machine::{Machine, assert_says};
use crate::fake::Fake;
use crate::log::LOG;
use crate::user::{User, advance_clock, pass, retry, settled, start};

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

    assert!(warnings_after(&["ann", "bob", "bob", "cy", "ann"]).await.is_empty());
    let warnings = warnings_after(&["bob", "cy", "ann", "bob", "cy"]).await;
    assert_eq!(warnings.len(), 1);
    assert_says(&warnings[0], &["2 sessions", "legacy_sessions", "shared = true"]);
    advance_clock(Duration::from_secs(60)).await;
    assert_eq!(warnings_after(&["ann", "bob"]).await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_parked_call_gets_its_answer_though_the_server_is_full() {
    let fake = Fake::new("s", &["asks", "slow"]).answering(|request, _| async move {
        if request.name() == "slow" {
            pass(10_000).await;
        } else if !request.is_retry() {
            let form = Ask::form("Go on?", serde_json::json!({ "type": "object" }));
            return Ok(Reply::input_required([("q", form)], None));
        }
        Ok(crate::fake::reply(r#"{"content": []}"#))
    });
    let mut limited = fake.piped(Era::Legacy);
    limited.concurrent_calls = 1;
    let gateway = settled([limited]).await;
    let user = User::of(&gateway).declaring(Capabilities::answering(&[AskKind::Form]));
    let request = Request::call_tool("s__asks", Object::new());
    let asked = user.send(request.clone()).await.unwrap();
    let request = retry(request, &asked, Answer::decline());
    let retry = async {
        pass(1000).await;
        user.outcome(request).await
    };
    assert_eq!(tokio::join!(user.call("s__slow"), retry).1, Outcome::Ok);
}
