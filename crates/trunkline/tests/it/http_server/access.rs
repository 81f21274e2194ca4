//! Access control: hosts, origins and credentials.

use futures_util::stream;
use http_body::Frame;
use http_body_util::StreamBody;
use trunkline::endpoint::BoxFuture;
use trunkline::http::Authenticator;

use super::*;

async fn status(service: &Service, host: &str, origin: Option<&str>) -> u16 {
    let post = Post::call("echo", "").header("host", host);
    origin.into_iter().fold(post, |post, it| post.header("origin", it)).send(service).await.status
}

#[tokio::test]
async fn only_hosts_that_no_stranger_can_point_here_are_answered() {
    let service = service().allow_host("mcp.example.com");
    for host in [
        "localhost",
        "LocalHost.:80",
        "app.localhost:3000",
        "127.0.0.1:8000",
        "[::1]",
        "[::1]:8000",
        "192.0.2.7:8000",
        "[2001:db8::7]:8000",
        "MCP.example.com:443",
    ] {
        assert_eq!(status(&service, host, None).await, 200, "{host}");
    }
    for host in [
        "example.com",
        "localhost.example.com",
        "notlocalhost",
        "127.0.0.1.example.com",
        "localhost:80@example.com",
        "a.mcp.example.com",
        "é",
        "",
    ] {
        assert_eq!(status(&service, host, None).await, 403, "{host}");
    }
}

#[tokio::test]
async fn a_page_on_this_machine_may_call_a_loopback_host_only() {
    let service = service().allow_host("mcp.example.com");
    for origin in ["http://localhost:6274", "https://127.0.0.1", "http://[::1]:3000"] {
        assert_eq!(status(&service, "localhost:8000", Some(origin)).await, 200, "{origin}");
        assert_eq!(status(&service, "mcp.example.com", Some(origin)).await, 403, "{origin}");
        assert_eq!(status(&service, "192.0.2.7", Some(origin)).await, 403, "{origin}");
    }
    for origin in
        ["https://example.com", "http://localhost.example.com", "http://192.0.2.7", "null"]
    {
        let post = Post::call("echo", "").header("origin", origin);
        assert_names(&post.send(&service).await.error(403, -32600).await, &[origin]);
    }
}

#[tokio::test]
async fn only_a_listed_origin_may_read_the_answers() {
    const LISTED: &str = "https://app.example.com";
    let service = service().allow_origin(LISTED).authenticator(by_token);
    let from = |origin| Post::call("echo", "").header("origin", origin);
    let wanted = "authorization, mcp-param-region";
    let preflight = |origin| {
        from(origin).method(Method::OPTIONS).header("access-control-request-headers", wanted)
    };

    let reply = preflight(LISTED).send(&service).await;
    assert_eq!((reply.status, reply.header("access-control-allow-origin")), (204, Some(LISTED)));
    assert_eq!(reply.header("access-control-allow-headers"), Some(wanted));

    let reply = from(LISTED).send(&service).await;
    assert_eq!((reply.status, reply.header("access-control-allow-origin")), (401, Some(LISTED)));
    let exposed = reply.header("access-control-expose-headers").unwrap();
    assert_names(exposed, &["Mcp-Session-Id", "WWW-Authenticate"]);

    for origin in
        ["http://localhost:6274", "http://app.example.com", "https://app.example.com:8443"]
    {
        for post in [preflight(origin), from(origin).header("authorization", "Bearer token-of-ada")]
        {
            assert_eq!(post.send(&service).await.header("access-control-allow-origin"), None);
        }
    }
}

#[tokio::test]
async fn the_principal_comes_from_the_credential() {
    let whoami = Post::call("whoami", "");
    assert_eq!(whoami.send(&service()).await.text().await, "local");

    let service = service().authenticator(by_token);
    for credential in ["Bearer token-of-ada", "bearer  token-of-ada"] {
        let post = whoami.clone().header("authorization", credential);
        assert_eq!(post.send(&service).await.text().await, "ada");
    }
    for credential in ["Bearer wrong", "Basic token-of-ada", "Bearer ", "token-of-ada"] {
        let reply = whoami.clone().header("authorization", credential).send(&service).await;
        assert_eq!((reply.status, reply.header("www-authenticate")), (401, Some("Bearer")));
        assert_eq!(reply.json().await["error"]["data"]["trunkline/outcome"], "auth");
    }
}

#[tokio::test]
async fn a_rejection_is_sent_with_its_challenge_before_the_body_is_read() {
    struct Rejecting(Rejection);

    impl Authenticator for Rejecting {
        fn authenticate<'a>(&'a self, _: &'a Parts) -> BoxFuture<'a, Result<Principal, Rejection>> {
            Box::pin(async {
                tokio::task::yield_now().await;
                Err(self.0.clone())
            })
        }
    }

    const CHALLENGE: &str = r#"Bearer scope="mcp:read""#;
    let challenge = || HeaderValue::from_static(CHALLENGE);
    for (rejection, expected) in [
        (Rejection::unauthorized("no").challenge(challenge()), (401, Some(CHALLENGE))),
        (Rejection::forbidden("no").challenge(challenge()), (403, Some(CHALLENGE))),
        (Rejection::unavailable("no"), (503, None)),
    ] {
        let service = service().authenticator(Rejecting(rejection));
        let silent = StreamBody::new(stream::pending::<Result<Frame<Bytes>, ()>>());
        let reply = Post::call("echo", "").send_body(&service, silent).await;
        assert_eq!((reply.status, reply.header("www-authenticate")), expected);
    }
}
