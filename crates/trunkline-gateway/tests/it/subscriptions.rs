//! `subscriptions/listen` on both views.

use serde_json::json;
use trunkline::endpoint::Event;
use trunkline::model::{Change, Filter, List};
use trunkline::wire::{code, method};
use trunkline::{Era, Error};

use crate::fake::Fake;
use crate::user::{User, Wire, is_down, pass, request, settled, until, value};

fn updated(uri: &str) -> Change {
    Change::Resource(uri.into())
}

#[tokio::test(start_paused = true)]
async fn each_view_hears_of_its_own_servers_and_only_what_it_asked_for() {
    let (a, b) = (Fake::new("a", &[]), Fake::new("b", &[]));
    let gateway = settled([a.piped(Era::Modern), b.piped(Era::Modern)]).await;
    let mut prompts = Filter::default();
    prompts.prompts = true;
    let (mut merged, agreed) = User::of(&gateway).listen(&Filter::lists()).await;
    let (mut narrow, _) = User::of(&gateway).listen(&prompts).await;
    let (mut alone, _) = User::at(&gateway, Some("a")).listen(&Filter::lists()).await;
    assert_eq!(agreed, Filter::lists());

    a.changes.announce(Change::Tools);
    b.changes.announce(Change::Prompts);
    let changes = merged.changes().await;
    assert!(
        changes.len() == 2
            && changes.contains(&Change::Tools)
            && changes.contains(&Change::Prompts)
    );
    assert_eq!(narrow.changes().await, [Change::Prompts]);
    assert_eq!(alone.changes().await, [Change::Tools]);
}

#[tokio::test(start_paused = true)]
async fn updates_come_back_as_the_client_spelt_them() {
    let a = Fake::new("a", &[]).listing(List::Resources, r#"[{"uri":"kb://bare"}]"#);
    let b = Fake::new("b", &[]);
    let user = User::of(&settled([a.piped(Era::Modern), b.piped(Era::Modern)]).await);
    let known = Filter::default().with_resource("trunkline://a/dir://d").with_resource("kb://bare");
    let (mut listener, agreed) = user.listen(&known.clone().with_resource("kb://nobody's")).await;
    assert_eq!(agreed, known);

    b.changes.announce(updated("dir://d"));
    for uri in ["dir://d", "dir://d/below", "kb://bare", "kb://other"] {
        a.changes.announce(updated(uri));
    }
    let expected = ["trunkline://a/dir://d", "trunkline://a/dir://d/below", "kb://bare"];
    assert_eq!(listener.changes().await, expected.map(updated));
}

#[tokio::test(start_paused = true)]
async fn a_subscription_survives_a_restart_of_its_server() {
    for era in [Era::Modern, Era::Legacy] {
        for (view, uri) in [(None, "trunkline://s/kb://1"), (Some("s"), "kb://1")] {
            let fake = Fake::new("s", &["t"]);
            let gateway = settled([fake.piped(era)]).await;
            let mut filter = Filter::default().with_resource(uri);
            filter.tools = true;
            let (mut listener, agreed) = User::at(&gateway, view).listen(&filter).await;
            assert_eq!(agreed, filter);

            fake.set_up(false);
            until(&gateway, is_down).await;
            fake.set_up(true);
            let on_return = listener.changes().await;
            assert_eq!(
                on_return,
                [Change::Tools, updated(uri)],
                "either may have changed meanwhile"
            );

            fake.changes.announce(updated("kb://1"));
            assert_eq!(listener.changes().await, [updated(uri)]);
            fake.add_tool("u");
            assert_eq!(listener.changes().await, [Change::Tools]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_made_while_the_server_is_down_begins_when_it_is_up() {
    let fake = Fake::new("s", &[]);
    fake.set_up(false);
    let filter = Filter::default().with_resource("trunkline://s/kb://1");
    let (mut listener, agreed) =
        User::of(&settled([fake.piped(Era::Modern)]).await).listen(&filter).await;
    assert_eq!(agreed, filter);

    fake.set_up(true);
    listener.changes().await;
    fake.changes.announce(updated("kb://1"));
    assert_eq!(listener.changes().await, [updated("trunkline://s/kb://1")]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_refuses_to_be_listened_to_works_otherwise() {
    for refusal in [Error::unknown_method(method::LISTEN), Error::rpc(code::INTERNAL_ERROR, "no")] {
        let (deaf, other) = (Fake::new("deaf", &["t"]), Fake::new("other", &[]));
        deaf.script().refusals.insert(method::LISTEN, refusal);
        let user = User::of(&settled([deaf.piped(Era::Modern), other.piped(Era::Modern)]).await);
        let possible = Filter::lists().with_resource("trunkline://other/kb://1");
        let (mut listener, agreed) =
            user.listen(&possible.clone().with_resource("trunkline://deaf/kb://1")).await;
        assert_eq!(agreed, possible);

        assert_eq!(user.call("deaf__t").await, "deaf got t");
        other.changes.announce(updated("kb://1"));
        assert_eq!(listener.changes().await, [updated("trunkline://other/kb://1")]);
        deaf.set_tools(&["u"]);
        assert_eq!(user.tools().await, ["deaf__u"]);
        assert_eq!(deaf.script().connections, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_that_came_before_a_slow_subscription_is_found() {
    let fake = Fake::new("s", &["a"]).slow_at(method::LISTEN, 5);
    let user = User::of(&settled([fake.in_process()]).await);
    let (mut listener, _) = user.listen(&Filter::lists()).await;
    fake.add_tool("b");

    assert_eq!(listener.changes().await, [Change::Tools]);
    assert_eq!(user.tools().await, ["s__a", "s__b"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_alone_acknowledges_what_it_declares_and_gets_unknown_keys() {
    let fake = Fake::new("s", &[]);
    fake.script().capabilities = json!({ "tools": { "listChanged": true }, "prompts": {} });
    let user = User::at(&settled([fake.in_process()]).await, Some("s"));
    let wanted = json!({ "toolsListChanged": true, "promptsListChanged": true, "taskIds": ["1"] });

    let mut call = user.begin(request(method::LISTEN, json!({ "notifications": wanted })));
    let Event::Notification(agreed) = call.next().await else { panic!("it wasn't acknowledged") };
    assert_eq!(value(agreed.params()), json!({ "notifications": { "toolsListChanged": true } }));
    let sent = fake.requests(method::LISTEN).pop().unwrap();
    assert_eq!(value(sent.params()), json!({ "notifications": { "taskIds": ["1"] } }));
}

#[tokio::test(start_paused = true)]
async fn a_legacy_client_subscribes_through_the_catalog() {
    let fake = Fake::new("s", &[]);
    let mut wire = Wire::to(&settled([fake.piped(Era::Modern)]).await, None);
    wire.initialize(json!({})).await;
    let params = json!({ "uri": "trunkline://s/kb://1" });
    wire.write(json!({ "id": 1, "method": "resources/subscribe", "params": params })).await;
    assert_eq!(wire.read().await["id"], 1);
    pass(10).await;

    fake.changes.announce(updated("kb://1"));
    assert_eq!(wire.read().await["params"], params);
    fake.add_tool("t");
    assert_eq!(wire.read().await["method"], method::TOOLS_CHANGED);
}
