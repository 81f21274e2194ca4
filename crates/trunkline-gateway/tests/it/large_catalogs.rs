//! Large lists, many users and large subscriptions, beside a caller who asks for little.

use std::sync::mpsc;

use futures_util::poll;
use serde_json::{Value, json};
use trunkline::model::{Change, Filter, List};
use trunkline::wire::{Request, method};
use trunkline::work;

use crate::fake::Fake;
use crate::guarded::Guarded;
use crate::user::{User, request};

const ALL: &str = "permit (principal, action, resource);";

fn with_numbered_tools(name: &str, count: usize) -> Fake {
    let names = Vec::from_iter((0..count).map(|number| format!("t{number}")));
    Fake::new(name, &Vec::from_iter(names.iter().map(String::as_str)))
}

/// Keeps every job that leaves this thread waiting, until the result is dropped.
async fn occupy_other_threads() -> Vec<mpsc::Sender<()>> {
    let mut releases = Vec::new();
    for number in 0..16 {
        let (release, released) = mpsc::channel();
        tokio::spawn(
            async move { work::offload(&number.to_string(), move || released.recv()).await },
        );
        releases.push(release);
    }
    tokio::task::yield_now().await;
    releases
}

#[tokio::test]
async fn a_large_list_is_put_together_elsewhere_while_another_server_is_used() {
    let long = json!([{ "name": "t0", "description": "word ".repeat(100_000) }]);
    for (large, count) in
        [(with_numbered_tools("large", 1500), 1500), (Fake::with_tools("large", long), 1)]
    {
        let small = Fake::new("small", &["echo"]);
        let guarded = Guarded::with(ALL, "", [large.in_process(), small.in_process()]).await;
        let (user, gateway) = (guarded.stranger(), &guarded.gateway);
        for server in ["large", "small"] {
            User::at(gateway, Some(server)).named("sam").tools().await;
        }

        let occupied = occupy_other_threads().await;
        let (mut listing, mut calling) = (Box::pin(user.tools()), Box::pin(user.call("large__t0")));
        for _ in 0..3 {
            assert!(poll!(&mut listing).is_pending() && poll!(&mut calling).is_pending());
            assert_eq!(user.call("small__echo").await, "small got echo");
            assert_eq!(User::at(gateway, Some("small")).named("ann").tools().await, ["echo"]);
        }
        drop(occupied);
        assert_eq!(listing.await.len(), count + 1);
        assert_eq!(calling.await, "large got t0");
    }
}

fn team_rules(teams: usize) -> String {
    let rule = |team| {
        format!(
            r#"permit (principal in Group::"g{team}", action, resource == Tool::"s/t{team}")
            when {{ context.arguments has a }};
            forbid (principal, action, resource in Server::"s") when {{ context.arguments has x{team} }};"#
        )
    };
    (0..teams).map(rule).collect()
}

#[tokio::test]
async fn each_of_many_users_is_listed_their_own_tools() {
    let guarded =
        Guarded::with(&team_rules(100), "", [with_numbered_tools("s", 500).in_process()]).await;
    for team in (0..100).chain(0..10) {
        let user = User::of(&guarded.gateway).member(&format!("u{team}"), &format!("g{team}"));
        assert_eq!(user.tools().await, [format!("s__t{team}")]);
    }
}

#[tokio::test(start_paused = true)]
async fn of_the_subscribers_to_a_large_list_only_the_one_concerned_is_told() {
    let server = with_numbered_tools("s", 1200);
    let guarded = Guarded::with(&team_rules(4), "", [server.in_process()]).await;
    let mut listeners = Vec::new();
    for team in 0..4 {
        let user = User::of(&guarded.gateway).member(&format!("u{team}"), &format!("g{team}"));
        user.tools().await;
        listeners.push(user.listen(&Filter::lists()).await.0);
    }
    server.script().lists.get_mut(&List::Tools).unwrap().remove(2);
    server.changes.announce(Change::Tools);
    for (team, listener) in listeners.iter_mut().enumerate() {
        assert_eq!(listener.changes().await.contains(&Change::Tools), team == 2, "{team}");
    }
}

#[tokio::test]
async fn what_subscriptions_hold_is_limited_and_shared_out() {
    let guarded = Guarded::with(ALL, "", [Fake::new("s", &[]).in_process()]).await;
    let filter = |count: usize| {
        let uri = |number| format!("trunkline://s/doc://{number}/{}", "a".repeat(1000));
        (0..count).map(uri).fold(Filter::default(), Filter::with_resource)
    };
    let greedy = guarded.stranger();
    let too_large = greedy.send(filter(300).request()).await.unwrap_err();
    assert!(too_large.message().contains("limit of 256 KiB"), "{too_large}");

    // Commas count as URIs do, and are quicker to check.
    let costly =
        Filter::default().with_resource(format!("trunkline://s/doc://a/{}", ",".repeat(30_000)));
    let mut open = Vec::new();
    let refusal = loop {
        let mut call = greedy.begin(costly.request());
        match call.acknowledgement().await {
            Ok(_) => open.push(call),
            Err(error) => break error,
        }
        assert!(open.len() < 10);
    };
    assert!(refusal.message().contains("share of the gateway's 8 MiB"), "{refusal}");
    assert_eq!(guarded.helper().listen(&filter(20)).await.1, filter(20));
    open.clear();
    assert_eq!(greedy.listen(&costly).await.1, costly);
}

#[tokio::test]
async fn a_completion_costs_no_more_than_its_limits_allow() {
    let values = Vec::from_iter((0..1200).map(|number| number.to_string()));
    let server =
        Fake::new("s", &[]).replying(&json!({ "completion": { "values": values } }).to_string());
    let guarded = Guarded::with(ALL, "", [server.in_process()]).await;
    let complete = |template: &str, filled: usize| {
        let reference =
            json!({ "type": "ref/resource", "uri": format!("trunkline://s/doc://{template}") });
        let context = json!({ "arguments": { "a": "a".repeat(filled) } });
        let params = json!({ "ref": reference, "argument": { "name": "id", "value": "" }, "context": context });
        request(method::COMPLETE, params)
    };
    let user = guarded.stranger();
    let count = async |request: Request| {
        let reply = user.send(request).await.unwrap();
        reply.get("completion").unwrap().decode::<Value>().unwrap()["values"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(count(complete("{a}/{id}", 10)).await, 1000);
    // In full, each of these URIs would have 200 MB.
    assert_eq!(count(complete(&"{a}".repeat(2000), 100_000)).await, 0);
    let refusal = user.send(complete("{a}/{id}", 300_000)).await.unwrap_err();
    assert!(refusal.message().contains("limit of 256 KiB"), "{refusal}");
}
