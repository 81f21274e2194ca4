//! Which session's state a call gets.

use std::time::Duration;

use http::Method;
use serde_json::json;
use trunkline::client::Sessions;

use super::{Behaviour, Setup};
use crate::config_machine::{Machine, assert_says};
use crate::user::{User, advance_clock};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn two_clients_of_one_user_each_have_their_own_state() {
    for is_alone in [false, true] {
        let setup = Setup::new(Behaviour::Plain, "").await.serving_it_alone(is_alone);
        let first = setup.client("ann").await;
        assert_eq!(first.call("note", "one").await, "");
        let second = setup.client("ann").await;
        assert_eq!(second.call("note", "two").await, "");
        assert_eq!([first.call("note", "").await, second.call("note", "").await], ["one", "two"]);
        assert_eq!(setup.server.started(), 2);
    }
}

#[tokio::test]
async fn the_settings_widen_a_session_to_a_user_or_to_everyone() {
    for (settings, bob_sees) in [("sessions = 'user'", ""), ("shared = true", "two")] {
        let setup = Setup::new(Behaviour::Plain, settings).await;
        setup.client("ann").await.call("note", "one").await;
        assert_eq!(setup.client("ann").await.call("note", "two").await, "one");
        assert_eq!(setup.client("bob").await.call("note", "").await, bob_sees);
    }
}

#[test]
fn the_settings_are_read_and_a_wrong_value_is_named() {
    let (machine, entry) = (Machine::new(&[]), "[servers.s]\ncommand = 'x'\n");
    let config = machine.load("trunkline.toml", format!("{entry}[limits]\nsession_idle = '1m'"));
    assert_eq!(
        (config.servers[0].sessions, config.limits.session_idle),
        (Sessions::Client, MINUTE)
    );
    let error =
        machine.try_load("trunkline.toml", format!("{entry}sessions = 'each'")).unwrap_err();
    assert_says(format!("{error:#}"), &["sessions", "client", "user"]);
}

#[tokio::test]
async fn a_deleted_session_passes_to_the_same_user_and_to_no_other() {
    let setup = Setup::new(Behaviour::Plain, "").await;
    let deleted = setup.client("ann").await;
    deleted.call("note", "ann's").await;
    deleted.delete().await;
    assert_eq!(deleted.post(json!({ "id": 1, "method": "ping" })).await.status(), 404);

    assert_eq!(setup.client("bob").await.call("note", "bob's").await, "");
    assert_eq!(setup.client("ann").await.call("note", "").await, "ann's");
    assert_eq!(setup.server.started(), 2);
}

#[tokio::test]
async fn another_user_cannot_delete_a_session() {
    let setup = Setup::new(Behaviour::Plain, "").await;
    let ann = setup.client("ann").await;
    let mut bob = ann.clone();
    bob.headers[0].1 = "Bearer bob".into();
    assert_eq!(bob.send(Method::DELETE, String::new()).await.status(), 404);
    assert!(ann.lists("note").await);
}

#[tokio::test]
async fn a_client_that_opens_a_session_for_each_call_piles_up_no_processes() {
    for (deletes, listens, processes) in [(true, false, 1), (false, true, 4), (false, false, 16)] {
        let setup = Setup::new(Behaviour::Plain, "").await;
        for _ in 0..20 {
            let client = setup.client("ann").await;
            let _stream = if listens { Some(client.listen().await) } else { None };
            assert!(client.lists("note").await);
            assert_eq!(client.call("roots", "").await, "");
            if deletes {
                client.delete().await;
            }
        }
        assert_eq!(setup.server.started(), processes);
    }
}

#[tokio::test]
async fn quiet_clients_that_come_one_after_another_keep_their_own_state() {
    let (setup, mut clients) = (Setup::new(Behaviour::Plain, "").await, Vec::new());
    for index in 0..16 {
        let client = setup.client("ann").await;
        assert_eq!(client.call("note", &index.to_string()).await, "");
        clients.push(client);
    }
    for (index, client) in clients.iter().enumerate() {
        assert_eq!(client.call("note", "").await, index.to_string());
    }
}

#[tokio::test]
async fn many_clients_that_are_there_together_are_not_taken_for_abandoned() {
    let (setup, mut clients) = (Setup::new(Behaviour::Plain, "").await, Vec::new());
    for _ in 0..6 {
        clients.push(setup.client("ann").await);
    }
    for round in ["", "mine"] {
        for client in &clients {
            assert_eq!(client.call("note", "mine").await, round);
        }
    }
}

#[tokio::test]
async fn a_silent_session_is_taken_over_and_one_with_an_open_stream_is_not() {
    let setup = Setup::new(Behaviour::Plain, "").await;
    let (silent, connected) = (setup.client("ann").await, setup.client("ann").await);
    let _stream = connected.listen().await;
    silent.call("note", "silent").await;
    connected.call("note", "connected").await;
    advance_clock(MINUTE * 11).await;
    assert_eq!(setup.client("ann").await.call("note", "").await, "silent");
    assert_eq!(silent.call("note", "").await, "");
    assert_eq!(connected.call("note", "").await, "connected");
}

#[tokio::test]
async fn idle_sessions_are_closed_and_the_last_gives_way_to_an_unused_one() {
    let setup = Setup::new(Behaviour::Plain, "").await;
    let (gone, staying) = (setup.client("ann").await, setup.client("ann").await);
    let stream = staying.listen().await;
    gone.call("note", "gone").await;
    staying.call("note", "staying").await;
    advance_clock(MINUTE * 21).await;
    setup.server.until(2, 1).await;
    assert_eq!(staying.call("note", "staying").await, "staying");

    drop(stream);
    advance_clock(MINUTE * 21).await;
    setup.server.until(3, 1).await;
    assert_eq!(staying.call("note", "").await, "");
    assert_eq!(setup.server.started(), 3);
}

#[tokio::test]
async fn at_the_cap_the_callers_own_session_gives_way_first() {
    let setup = Setup::new(Behaviour::Plain, "[limits]\nlegacy_sessions = 2").await;
    let (bob, ann) = (setup.client("bob").await, setup.client("ann").await);
    bob.call("note", "bob's").await;
    ann.call("note", "ann's").await;
    assert_eq!(setup.client("ann").await.call("note", "").await, "");
    assert_eq!(bob.call("note", "").await, "bob's");
    setup.server.until(3, 2).await;
}

#[tokio::test]
async fn the_crash_of_the_first_process_costs_other_callers_nothing() {
    let setup = Setup::new(Behaviour::Plain, "").await;
    let (ann, bob) = (setup.client("ann").await, setup.client("bob").await);
    ann.call("note", "ann's").await;
    bob.call("note", "bob's").await;
    assert_says(ann.call("crash", "").await, &["was lost"]);
    assert_eq!([ann.call("note", "").await, bob.call("note", "").await], ["", "bob's"]);
}

#[tokio::test]
async fn a_client_that_never_returns_its_id_is_served_in_its_users_session() {
    let setup = Setup::new(Behaviour::AsksForRoots, "asks = ['roots']").await;
    let mut client = setup.client_in("file:///a").await;
    // First without the id, then without the revision too.
    for before in ["", "one"] {
        client.headers.pop();
        client.notify_initialized().await;
        assert!(client.lists("note").await);
        assert_eq!(client.call("note", "one").await, before);
        assert_eq!(client.call("roots", "").await, "", "it is asked nothing");
    }
    let batch = json!([{ "jsonrpc": "2.0", "id": 1, "method": "ping" }]).to_string();
    assert_eq!(client.send(Method::POST, batch).await.status(), 200);
    assert_eq!(User::of(&setup.gateway).named("ann").call("note").await, "one");
    assert_eq!(setup.server.started(), 1);
}
