//! A legacy server that sends requests, and is slow to take the answers.

use serde_json::json;

use super::mock::{Mock, text};

#[tokio::test]
async fn answers_to_a_flood_of_requests_are_posted_eight_at_a_time_and_none_is_lost() {
    let mut mock = Mock::start().await;
    let (client, get) = mock.legacy(mock.builder()).await;
    let mut stream = get.events().await;
    let batch = (0..40).map(|id| json!({"jsonrpc": "2.0", "id": id, "method": "no/such"}));
    stream.message(batch.collect()).await;
    let mut ids = Vec::new();
    for _ in 0..5 {
        let mut posts = Vec::new();
        for _ in 0..8 {
            posts.push(mock.next().await);
        }
        // The next POST is this call, and not a ninth answer.
        let server = async { mock.expect("tools/call").await.result(text("done")).await };
        tokio::join!(client.call("work", ()), server).0.unwrap();
        for post in posts {
            ids.push(post.body["id"].as_u64().unwrap());
            post.status(202).await;
        }
    }
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..40));
}
