//! A server that holds a lock or a port.

use std::time::Duration;

use super::{Behaviour, Setup};
use crate::config_machine::assert_says;
use crate::user::{User, advance_clock};

#[tokio::test]
async fn one_caller_gets_the_process_that_is_already_running() {
    let setup = Setup::new(Behaviour::Exits, "[trust]\nmode = 'follow'").await;
    let ann = User::of(&setup.gateway).named("ann");
    for _ in 0..3 {
        assert_eq!(ann.call("enable").await, "");
        // The pins are checked meanwhile.
        advance_clock(Duration::from_secs(31)).await;
        assert!(ann.tools().await.contains(&"note".into()));
    }
    assert_eq!(setup.server.started(), 1);
}

#[tokio::test]
async fn a_users_clients_share_it_and_another_user_is_told_the_setting() {
    for behaviour in [Behaviour::Exits, Behaviour::ExitsAfterTheHandshake] {
        let setup = Setup::new(behaviour, "").await;
        let first = setup.client("ann").await;
        first.call("note", "one").await;
        assert_eq!(setup.client("ann").await.call("note", "two").await, "one");
        assert_eq!(setup.client("ann").await.call("note", "three").await, "two");
        assert_eq!(setup.server.started(), 2, "it is tried once");

        let bob = setup.client("bob").await;
        assert!(bob.lists("note").await);
        assert_says(bob.call("note", "").await, &["\"s\"", "another user", "`shared = true`"]);
        assert_eq!(first.call("note", "").await, "three");
    }
}

#[tokio::test]
async fn a_second_process_that_waits_for_the_lock_is_given_up() {
    let setup = Setup::new(Behaviour::Hangs, "").await;
    setup.client("ann").await.call("note", "one").await;
    for (user, started, told) in [("ann", 2, "one"), ("bob", 3, "`shared = true`")] {
        let client = setup.client(user).await;
        let waiting = async {
            setup.server.until(started, 2).await;
            advance_clock(Duration::from_secs(25)).await;
        };
        assert_says(tokio::join!(client.call("note", ""), waiting).0, &[told]);
        setup.server.until(started, 1).await;
    }
}

#[tokio::test]
async fn a_second_process_that_exits_a_moment_later_shows_it_too() {
    for second in ["ann", "bob"] {
        let setup = Setup::new(Behaviour::ExitsBeforeItsFirstAnswer, "").await;
        setup.client("ann").await.call("note", "one").await;
        let client = setup.client(second).await;
        assert_says(client.call("note", "").await, &["was lost"]);
        let told = if second == "ann" { "one" } else { "`shared = true`" };
        assert_says(client.call("note", "one").await, &[told]);
        assert_eq!(setup.client("ann").await.call("note", "").await, "one");
        assert_says(setup.client("cy").await.call("note", "").await, &["`shared = true`"]);
        assert_eq!(setup.server.started(), 2, "it is tried once");
    }
}

#[tokio::test]
async fn a_crash_shows_nothing_once_a_second_process_has_answered() {
    let setup = Setup::new(Behaviour::Plain, "").await;
    setup.client("ann").await.call("note", "ann's").await;
    let (bob, cy) = (setup.client("bob").await, setup.client("cy").await);
    bob.call("note", "bob's").await;
    for client in [&cy, &bob] {
        assert_says(client.call("crash", "").await, &["was lost"]);
    }
    assert_eq!([bob.call("note", "").await, cy.call("note", "").await], ["", ""]);
}
