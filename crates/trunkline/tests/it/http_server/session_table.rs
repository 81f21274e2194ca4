//! Which legacy sessions are forgotten when there are too many.

use super::sessions::initialize;
use super::*;

#[tokio::test]
async fn a_user_who_opens_thousands_of_sessions_loses_only_their_own() {
    let frontend = server(&Gate::new()).into_frontend().unwrap().proxy();
    let service = frontend.into_http().authenticator(by_token);
    let open = async |user: &str| {
        let opening = initialize("2025-11-25")
            .header("authorization", &format!("Bearer token-of-{user}"))
            .edit(|body| body["params"]["capabilities"]["padding"] = "x".repeat(4000).into());
        let reply = opening.send(&service).await;
        opening.header("mcp-session-id", reply.header("mcp-session-id").unwrap())
    };
    // A session that has been forgotten is restored from its id, so only a deleted one can tell.
    let mut deletions = Vec::new();
    for user in ["bob", "ann"] {
        let deletion = open(user).await.method(Method::DELETE);
        assert_eq!(deletion.send(&service).await.status, 200);
        deletions.push(deletion);
    }
    for _ in 0..2400 {
        open("ann").await;
    }
    assert_eq!(deletions[0].send(&service).await.status, 404);
    assert_eq!(deletions[1].send(&service).await.status, 200);
}
