//! Servers that are slow, missing or crashing.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use trunkline::endpoint::Event;
use trunkline::model::{Change, Filter};
use trunkline::wire::{Request, method};
use trunkline::{Era, Outcome};
use trunkline_gateway::ServerState;
use trunkline_gateway::config::{ServerConfig, Transport};

use crate::config_machine::assert_says;
use crate::fake::Fake;
use crate::user::{User, configure, is_down, is_ready, pass, request, settled, start, until};

fn starting_in(name: &str, seconds: u64) -> Fake {
    Fake::new(name, &["t"]).slow_at(method::DISCOVER, seconds)
}

#[tokio::test(start_paused = true)]
async fn servers_that_hang_die_or_cannot_be_used_cost_only_themselves() {
    let dead = Fake::new("dead", &["t"]);
    dead.set_up(false);
    let unusable =
        ServerConfig::new("unset", Transport::Unusable { reason: "TOKEN is not set".into() });
    let good = Fake::new("good", &["t"]);
    good.script().instructions = Some("Call t first.");
    let hung = starting_in("hung", 1000).piped(Era::Modern);
    let gateway =
        start(configure([hung, dead.piped(Era::Modern), unusable, good.piped(Era::Legacy)])).await;
    let (user, since) = (User::of(&gateway), Instant::now());

    assert_eq!(user.call("good__t").await, "good got t");
    assert!(since.elapsed() < Duration::from_secs(1));
    assert_eq!(user.tools().await, ["good__t"]);
    assert_eq!(since.elapsed().as_secs(), 25);
    assert!(!gateway.is_settled());

    let discovery = user.result(method::DISCOVER, json!({})).await;
    let instructions = discovery["instructions"].as_str().unwrap();
    assert_says(
        instructions,
        &["fail: \"dead\", \"unset\".", "later: \"hung\"", "good__", "Call t first."],
    );
    assert!(!instructions.contains("TOKEN"));
    for name in ["dead", "unset", "hung"] {
        let (outcome, text) = user.try_call(&format!("{name}__t")).await.unwrap();
        assert_eq!(outcome, Outcome::Transport);
        assert_says(text, &[name, "is down"]);
    }

    let states: Vec<_> =
        gateway.servers().into_iter().map(|server| format!("{:?}", server.state)).collect();
    assert_says(&states[0], &["Down", "startup_timeout"]);
    assert_says(&states[2], &["Down", "TOKEN is not set"]);
    assert_says(&states[3], &["Legacy", "2025-11-25", "tools: 1"]);
    assert!(gateway.is_settled());
}

#[tokio::test(start_paused = true)]
async fn the_first_list_waits_for_new_servers_as_long_as_clients_do() {
    let servers = [("a", 0), ("b", 8), ("c", 24), ("d", 40)];
    let gateway =
        start(configure(servers.map(|(name, after)| starting_in(name, after).in_process()))).await;
    let (user, since) = (User::of(&gateway), Instant::now());

    user.result(method::DISCOVER, json!({})).await;
    assert_eq!(since.elapsed().as_secs(), 4);
    assert_eq!(user.tools().await, ["a__t", "b__t", "c__t"]);
    assert_eq!(since.elapsed().as_secs(), 25);

    let (mut listener, _) = user.listen(&Filter::lists()).await;
    assert_eq!(listener.next().await, Change::Tools);
    assert_eq!(user.tools().await, ["a__t", "b__t", "c__t", "d__t"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_its_own_server_and_for_no_other_with_the_same_prefix() {
    let mut servers =
        [starting_in("hung", 1000).in_process(), starting_in("late", 40).in_process()];
    servers.iter_mut().for_each(|server| server.prefix.clear());
    let (user, since) = (User::of(&start(configure(servers)).await), Instant::now());

    assert_eq!(user.call("t").await, "late got t");
    assert_eq!(since.elapsed().as_secs(), 40);
}

#[tokio::test(start_paused = true)]
async fn attempts_grow_further_apart_and_go_on() {
    let fake = Fake::new("s", &["t"]);
    fake.set_up(false);
    let gateway = settled([fake.piped(Era::Modern)]).await;

    pass(2000).await;
    assert_eq!(fake.script().connections, 4);
    pass(600_000).await;
    assert!((24..=35).contains(&fake.script().connections));

    fake.set_up(true);
    until(&gateway, is_ready).await;
    assert_eq!(User::of(&gateway).call("s__t").await, "s got t");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_crashes_after_each_start_waits_longer_until_it_has_lasted() {
    let fake = Fake::new("s", &["t"]);
    let gateway = settled([fake.piped(Era::Modern)]).await;
    let downtime = async || {
        fake.set_up(false);
        until(&gateway, is_down).await;
        let since = Instant::now();
        fake.set_up(true);
        until(&gateway, is_ready).await;
        since.elapsed().as_millis()
    };

    for longest in [250, 500, 1000, 2000, 4000] {
        assert!((longest * 3 / 4..=longest + 1).contains(&downtime().await));
    }
    pass(30_000).await;
    assert!(downtime().await <= 251);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_lost_is_not_sent_again_and_the_next_waits_for_the_restart() {
    for era in [Era::Modern, Era::Legacy] {
        let fake = Fake::new("s", &["t"]).slow_at(method::CALL_TOOL, 10);
        let gateway = settled([fake.piped(era)]).await;
        let user = User::of(&gateway);
        let crash = async {
            pass(1000).await;
            fake.set_up(false);
            until(&gateway, is_down).await;
            fake.set_up(true);
        };

        let (lost, ()) = tokio::join!(user.try_call("s__t"), crash);
        let (outcome, text) = lost.unwrap();
        assert_eq!(outcome, Outcome::OutcomeUnknown);
        assert_says(text, &["may have run"]);
        assert_eq!(fake.requests(method::CALL_TOOL).len(), 1);
        assert_eq!(user.call("s__t").await, "s got t");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_goes_down_stays_listed_and_comes_back_with_its_new_tools() {
    let fake = Fake::new("s", &["old"]);
    let gateway = settled([fake.piped(Era::Modern)]).await;
    let (user, alone) = (User::of(&gateway), User::at(&gateway, Some("s")));
    fake.set_up(false);
    pass(60_000).await;

    assert_eq!(user.tools().await, ["s__old"]);
    assert_eq!(alone.tools().await, ["old"]);
    assert_eq!(alone.try_call("old").await.unwrap().0, Outcome::Transport);
    for request in [Request::read_resource("file:///x"), request(method::DISCOVER, json!({}))] {
        assert_eq!(alone.send(request).await.unwrap_err().outcome(), Outcome::Transport);
    }

    fake.set_tools(&["new", "newer"]);
    fake.set_up(true);
    assert!(matches!(until(&gateway, is_ready).await, ServerState::Ready { tools: 2, .. }));
    assert_eq!(user.tools().await, ["s__new", "s__newer"]);
}

#[tokio::test(start_paused = true)]
async fn shutting_down_ends_subscriptions_and_stops_reconnecting() {
    let fake = Fake::new("s", &["t"]);
    let gateway =
        start(configure([fake.piped(Era::Modern), starting_in("hung", 1000).piped(Era::Modern)]))
            .await;
    let user = User::of(&gateway);
    let (mut listener, _) = user.listen(&Filter::default()).await;
    until(&gateway, is_ready).await;

    gateway.shutdown().await;
    assert!(matches!(listener.0.next().await, Event::Done(Ok(_))));
    assert_eq!(user.try_call("s__t").await.unwrap().0, Outcome::Transport);
    pass(60_000).await;
    assert_eq!(fake.script().connections, 1);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_gateway_and_its_endpoints_stops_its_servers() {
    let fake = Fake::new("s", &["t"]);
    let user = User::of(&settled([fake.piped(Era::Modern)]).await);
    pass(1000).await;
    assert_eq!(user.call("s__t").await, "s got t");

    drop(user);
    fake.set_up(false);
    pass(60_000).await;
    assert_eq!(fake.script().connections, 1);
}
