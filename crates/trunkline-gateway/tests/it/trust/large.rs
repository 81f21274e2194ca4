//! Lists and definitions whose size would cost others something.

use std::sync::mpsc;

use futures_util::poll;
use serde_json::{Value, json};
use trunkline::model::{Filter, List};
use trunkline::wire::Raw;
use trunkline::{Outcome, work};

use super::{BOTH, Project, announce, calc, server};
use crate::fake::Fake;
use crate::user::{User, pass};

fn tool(name: &str, schema: &Value) -> Raw {
    json!({ "name": name, "inputSchema": schema }).into()
}

#[tokio::test]
async fn others_are_served_and_pinned_while_a_large_list_is_read() {
    let long = json!({ "name": "new", "description": " ".repeat(20_000) }).into();
    for (items, is_listed_meanwhile) in
        [(vec![tool("new", &json!({})); 9000], true), (vec![long], false)]
    {
        let (project, big, calc) = (Project::new(), server("big", &[("old", "Old.")]), calc());
        let gateway = project.serve("follow", &[&big, &calc]).await;
        let user = User::of(&gateway);
        // The server's turn at the other threads is taken, so only a serving thread could read its list.
        let (release, released) = mpsc::channel::<()>();
        let mut turn = Box::pin(work::offload("server big", move || released.recv()));
        assert!(poll!(&mut turn).is_pending());
        big.script().lists.insert(List::Tools, items);
        let (mut listener, _) = user.listen(&Filter::lists()).await;
        announce(&big);
        listener.next().await;
        let mut call = Box::pin(user.call("big__new"));
        for _ in 0..20 {
            assert!(poll!(&mut call).is_pending());
            assert_eq!(user.call("calc__add").await, "calc got add");
        }
        if is_listed_meanwhile {
            assert_eq!(user.tools().await, [&["big__old"][..], &BOTH].concat());
        }
        let other = project.serve("first-use", &[&server("other", &[("t", "New.")])]).await;
        assert_eq!(User::of(&other).call("other__t").await, "other got t");
        assert!(poll!(&mut call).is_pending());

        drop(release);
        assert_eq!(call.await, "big got new");
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_that_would_take_many_times_its_length_is_left_out() {
    let nest = |value, _| json!([value]);
    let header = |index| {
        (
            format!("{index:0>1000}"),
            json!({ "type": "string", "x-mcp-header": format!("h{index}") }),
        )
    };
    let headers = serde_json::Map::from_iter((0..100).map(header));
    let cases = [
        (tool("t", &json!({ "enum": vec![0; 200_001] })), "more than 200000 JSON values"),
        (tool("t", &json!({ "enum": (0..100).fold(json!(vec![0; 30_000]), nest) })), "too deeply"),
        (tool(&"t".repeat(5000), &json!({})), "longer than 4096 bytes"),
        (tool("t", &json!({ "properties": headers })), "fits in a request's headers"),
    ];
    for (item, fault) in cases {
        let (project, fake) = (Project::new(), Fake::new("s", &["fine"]));
        fake.script().lists.entry(List::Tools).or_default().insert(0, item);
        let gateway = project.serve("first-use", &[&fake]).await;

        let user = User::of(&gateway);
        assert_eq!(user.tools().await, ["s__fine"]);
        assert_eq!(user.try_call("s__t").await.unwrap_err().outcome(), Outcome::UnknownTool);
        let warnings = gateway.warnings().concat();
        assert!(warnings.contains(fault) && warnings.len() < 1000, "{warnings}");
        assert!(project.lock().len() < 1000);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_is_fetched_while_a_call_waits_for_its_table_is_not_called() {
    let (project, fake) = (Project::new(), Fake::new("s", &[]));
    let tools = (0..1500).map(|number| tool(&format!("t{number}"), &json!({})));
    fake.script().lists.insert(List::Tools, tools.collect());
    let gateway = project.serve("first-use", &[&fake]).await;
    let user = User::of(&gateway);
    pass(2000).await;
    fake.script().lists.entry(List::Tools).or_default()[0] = tool("t0", &json!({ "title": "New" }));
    announce(&fake);
    pass(10).await;

    let mut call = Box::pin(user.try_call("s__t0"));
    assert!(poll!(&mut call).is_pending());
    pass(10).await;
    User::at(&gateway, Some("s")).tools().await;
    assert_eq!(call.await.unwrap().0, Outcome::Denied);
}
