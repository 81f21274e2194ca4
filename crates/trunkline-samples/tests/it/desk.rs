//! `desk`: its articles, issues and resets, and sharing them between instances.

use serde_json::json;
use tempfile::tempdir;
use trunkline::Outcome;
use trunkline_samples::desk;

use crate::{call, connect};

#[tokio::test]
async fn a_question_finds_the_article_which_is_also_a_resource() {
    let state = tempdir().unwrap();
    let client = connect(desk(state.path()).unwrap()).await;
    for query in ["vpn", "How do I renew my VPN certificate?", "expired certificates"] {
        let found = call(&client, "search_kb", json!({ "query": query })).await;
        assert_eq!(found["articles"][0]["uri"], "kb://articles/vpn-certificate", "{query}");
    }
    assert_eq!(client.resources().await.unwrap().len(), 12);
    let article = client.read("kb://articles/vpn-certificate").await.unwrap();
    assert!(article[0].as_text().unwrap().starts_with("# Renewing a VPN certificate\n"));
}

#[tokio::test]
async fn a_query_is_words_and_never_syntax() {
    let state = tempdir().unwrap();
    let client = connect(desk(state.path()).unwrap()).await;
    for query in ["", "\"", "*", "NEAR(", "x:y", "'); DROP TABLE comments; --", "\0", "東京"] {
        assert_eq!(
            call(&client, "search_kb", json!({ "query": query })).await["articles"],
            json!([])
        );
        assert_eq!(
            call(&client, "search_issues", json!({ "query": query })).await["issues"],
            json!([])
        );
    }
}

#[tokio::test]
async fn instances_share_issues_comments_and_resets() {
    let state = tempdir().unwrap();
    let one = connect(desk(state.path()).unwrap()).await;
    let other = connect(desk(state.path()).unwrap()).await;
    let title = "The export button does nothing in Safari";
    call(&one, "create_issue", json!({ "repo": "acme/web", "title": "Slow sign-in" })).await;
    let filed = call(&one, "create_issue", json!({ "repo": "acme/web", "title": title })).await;
    other.call("add_comment", json!({ "issue": filed["issue"], "body": "Fixed" })).await.unwrap();
    assert_eq!(
        call(&one, "search_issues", json!({ "query": "Safari bug" })).await["issues"],
        json!([{ "issue": 2, "repo": "acme/web", "title": title, "comments": ["Fixed"] }])
    );
    let error = one.call("add_comment", json!({ "issue": 3, "body": "Hi" })).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::ToolFailed);

    one.call("reset_password", json!({ "user": "bob" })).await.unwrap();
    other.call("reset_password", json!({ "user": "ada" })).await.unwrap();
    let resets = json!({ "resets": [{ "user": "bob" }, { "user": "ada" }] });
    assert_eq!(call(&one, "list_resets", json!({})).await, resets);
}

#[test]
fn instances_can_start_at_once_in_a_directory_that_is_not_there_yet() {
    let parent = tempdir().unwrap();
    let state = parent.path().join("new/state");
    std::thread::scope(|scope| {
        let starting = Vec::from_iter((0..8).map(|_| scope.spawn(|| desk(&state).map(drop))));
        for instance in starting {
            instance.join().unwrap().unwrap();
        }
    });
}

#[test]
fn a_file_that_is_no_database_is_named() {
    let state = tempdir().unwrap();
    std::fs::write(state.path().join("desk.sqlite"), "not a database ".repeat(20)).unwrap();
    let error = desk(state.path()).unwrap_err();
    assert!(error.message().contains("desk.sqlite: file is not a database"), "{error}");
}
