//! Tools that one session has and another hasn't.

use std::time::Duration;

use futures_util::FutureExt;
use trunkline::model::{Change, Filter};

use super::{Behaviour, Setup};
use crate::config_machine::assert_says;
use crate::user::{User, advance_clock};

const FOLLOW: &str = "[trust]\nmode = 'follow'";
const CHANGED: &str = "notifications/tools/list_changed";

#[tokio::test]
async fn a_tool_that_a_call_adds_is_announced_listed_and_served_to_that_client_alone() {
    for is_alone in [false, true] {
        let setup = Setup::new(Behaviour::Plain, FOLLOW).await.serving_it_alone(is_alone);
        let (first, second) = (setup.client("ann").await, setup.client("ann").await);
        let (mut own_stream, mut other_stream) = (first.listen().await, second.listen().await);
        first.call("note", "").await;
        second.call("note", "").await;
        first.call("enable", "extra").await;
        assert_eq!(own_stream.next().await["method"], CHANGED);
        assert!(first.lists("extra").await);
        assert_eq!(first.call("extra", "").await, "extra ran");

        advance_clock(Duration::from_secs(31)).await;
        for other in [&second, &setup.client("ann").await, &setup.client("bob").await] {
            assert!(!other.lists("extra").await);
            assert_says(other.call("extra", "").await, &["Unknown tool"]);
        }
        assert_eq!(other_stream.next().now_or_never(), None);
        assert!(!User::of(&setup.gateway).tools().await.contains(&"extra".into()));
    }
}

#[tokio::test]
async fn a_server_that_runs_once_lists_no_users_tools_to_another() {
    let setup = Setup::new(Behaviour::Exits, FOLLOW).await;
    let (ann, bob) = (setup.client("ann").await, setup.client("bob").await);
    ann.call("enable", "extra").await;
    for _ in 0..2 {
        assert!(ann.lists("extra").await);
        assert!(bob.lists("note").await && !bob.lists("extra").await);
        advance_clock(Duration::from_secs(31)).await;
    }
}

#[tokio::test]
async fn the_next_session_lists_what_it_will_take_over() {
    let setup = Setup::new(Behaviour::Plain, FOLLOW).await;
    let first = setup.client("ann").await;
    first.call("enable", "extra").await;
    first.delete().await;
    let next = setup.client("ann").await;
    assert!(next.lists("extra").await);
    assert_eq!(next.call("extra", "").await, "extra ran");
    assert_eq!(setup.server.started(), 1);
}

#[tokio::test]
async fn a_change_for_everyone_reaches_a_listener_who_has_made_no_call() {
    let setup = Setup::new(Behaviour::Plain, FOLLOW).await;
    let (ann, bob) = (setup.client("ann").await, User::of(&setup.gateway).named("bob"));
    let (mut listener, _) = bob.listen(&Filter::lists()).await;
    setup.server.common_tools.lock().push("common");
    ann.call("enable", "extra").await;
    assert_eq!(listener.next().await, Change::Tools);
    let tools = bob.tools().await;
    assert!(tools.contains(&"common".into()) && !tools.contains(&"extra".into()), "{tools:?}");
}

#[tokio::test]
async fn pins_withhold_a_tool_that_only_one_session_has() {
    let setup = Setup::new(Behaviour::Plain, "").await;
    let ann = setup.client("ann").await;
    ann.call("enable", "extra").await;
    assert!(!ann.lists("extra").await);
    assert_says(ann.call("extra", "").await, &["new and not yet approved"]);
}
