//! `workshops`.

use serde_json::{Value, json};
use trunkline::Outcome;
use trunkline_samples::{Fault, workshops};

use crate::{call, connect};

#[tokio::test]
async fn an_unknown_capacity_is_null_and_a_missing_workshop_is_an_answer() {
    let client = connect(workshops(None)).await;
    let read = async |id| call(&client, "read_workshop", json!({ "workshop_id": id })).await;
    assert_eq!(read("W1").await["workshop"]["capacity"], 24);
    assert_eq!(read("W2").await["workshop"].get("capacity"), Some(&Value::Null));
    assert_eq!(read("W99").await, json!({ "status": "not_found" }));
}

#[tokio::test]
async fn a_search_matches_any_word_in_any_case() {
    let client = connect(workshops(None)).await;
    for (query, expected) in [("RUST", 1), ("rust policy", 2), (" ", 3), ("pottery", 0)] {
        let found = call(&client, "search_workshops", json!({ "query": query })).await;
        assert_eq!(found["workshops"].as_array().unwrap().len(), expected, "{query}");
    }
}

#[tokio::test]
async fn a_backend_that_times_out_fails_both_tools() {
    let client = connect(workshops(Some(Fault::BackendTimeout))).await;
    for tool in ["read_workshop", "search_workshops"] {
        let arguments = json!({ "workshop_id": "W1", "query": "rust" });
        let error = client.call(tool, arguments).await.unwrap_err();
        assert_eq!(error.outcome(), Outcome::ToolFailed);
        assert!(error.message().contains("timed out"), "{error}");
    }
}
