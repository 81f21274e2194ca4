//! A legacy server that keeps its old roots when it dislikes the new ones.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use trunkline::http::{Address, Listener};
use trunkline::{Answer, AskKind, Era};

use super::client::Client;
use super::server::MISSING;
use super::{Behaviour, Setup};

const A: &str = "file:///a";

async fn setup(behaviour: Behaviour, sessions: &str) -> Setup {
    Setup::new(behaviour, &format!("asks = ['roots']\nsessions = '{sessions}'")).await
}

async fn change_roots(client: &mut Client, folders: &[&str]) {
    let roots = Vec::from_iter(folders.iter().map(|uri| json!({ "uri": uri })));
    client.roots = Some(json!({ "result": { "roots": roots } }));
    client.post(json!({ "method": "notifications/roots/list_changed" })).await;
}

#[tokio::test]
async fn roots_that_a_client_has_given_up_reach_no_other() {
    for sessions in ["client", "user"] {
        for later in [&[][..], &[MISSING]] {
            let setup = setup(Behaviour::AsksForRoots, sessions).await;
            let (mut first, mut next) = (setup.client_in(A).await, setup.client_in(A).await);
            first.call("note", "mine").await;
            change_roots(&mut first, later).await;
            assert_eq!(first.call("roots", "").await, A);
            assert_eq!(first.call("note", "").await, "mine");
            first.delete().await;
            change_roots(&mut next, later).await;
            assert_eq!(next.call("roots", "").await, later.concat());
        }
    }
}

#[tokio::test]
async fn a_process_is_started_again_for_a_client_with_other_roots() {
    for behaviour in
        [Behaviour::AsksForRoots, Behaviour::AsksForRootsInACall, Behaviour::AsksForRootsOnce]
    {
        let setup = setup(behaviour, "user").await;
        assert_eq!(setup.client_in(A).await.call("roots", "").await, A);
        assert_eq!(setup.client_in(MISSING).await.call("roots", "").await, MISSING);
    }
}

#[tokio::test]
async fn of_two_clients_with_the_same_roots_either_may_change_them() {
    let setup = setup(Behaviour::AsksForRoots, "user").await;
    let (mut first, second) = (setup.client_in(A).await, setup.client_in(A).await);
    first.call("note", "one").await;
    assert_eq!(second.call("note", "two").await, "one");
    change_roots(&mut first, &["file:///b"]).await;
    assert_eq!(first.call("note", "three").await, "two");
    assert_eq!(second.call("note", "").await, "");
}

#[tokio::test]
async fn a_modern_client_keeps_its_state_when_it_changes_its_roots() {
    for is_on_stdio in [true, false] {
        let setup = setup(Behaviour::AsksForRoots, "user").await;
        let client = if is_on_stdio {
            trunkline::Client::builder(setup.on_stdio(None))
        } else {
            let listener = Listener::bind("127.0.0.1:0").await.unwrap();
            let address = Address::new(&format!("http://{}/mcp", listener.address())).unwrap();
            tokio::spawn(listener.serve_mcp(setup.service.clone(), std::future::pending()));
            trunkline::Client::builder(address.bearer("ann").unwrap())
        };
        let folders = Arc::new(Mutex::new(vec![A]));
        let current = folders.clone();
        let answer = move |_| std::future::ready(Ok(Answer::roots(current.lock().clone())));
        let client = client.era(Era::Modern).on_ask(&[AskKind::Roots], answer);
        let client = client.connect().await.unwrap();
        // On HTTP, one with no roots may be another client.
        let without_roots = if is_on_stdio { "mine" } else { "" };
        for (roots, note) in [(vec![A], ""), (vec!["file:///b"], "mine"), (vec![], without_roots)] {
            *folders.lock() = roots;
            assert_eq!(client.call("note", json!({ "text": "mine" })).await.unwrap().text(), note);
        }
    }
}
