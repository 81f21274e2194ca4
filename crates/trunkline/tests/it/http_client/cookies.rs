//! Cookies go back to the server, and only for whoever was given them.

use trunkline::client::{Connection, Connector};
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::http::Address;
use trunkline::wire::{Object, Request};
use trunkline::{Client, Era};

use super::mock::{Mock, SESSION, initialize_result, text};
use super::{call, detail};

const SET: &str = "set-cookie";

/// The `Cookie` of a call whose response sets these.
async fn exchange(
    connection: &Connection,
    mock: &mut Mock,
    who: Principal,
    set: &[&str],
) -> String {
    let request = Request::call_tool("work", Object::new());
    let (reply, sent) = tokio::join!(connection.call(request, Caller::new(who)), async {
        let request = mock.expect("tools/call").await;
        let sent = request.header("cookie").unwrap_or_default().to_owned();
        let headers: Vec<_> = set.iter().map(|cookie| (SET, *cookie)).collect();
        request.result_with(&headers, text("done")).await;
        sent
    });
    reply.unwrap();
    sent
}

async fn exchange_locally(client: &Client, mock: &mut Mock, set: &[&str]) -> String {
    exchange(client.connection(), mock, Principal::local(), set).await
}

/// Opens a session on a node, and checks that each of its requests finds that node.
async fn open_on(mock: &mut Mock, node: &str) {
    let hello = mock.expect("initialize").await;
    assert_eq!(hello.header("cookie"), None);
    hello.result_with(&[(SESSION, "id"), (SET, node)], initialize_result("2025-06-18")).await;
    for (line, status) in [("POST /mcp", 202), ("GET /mcp", 405)] {
        let request = mock.expect_line(line).await;
        assert_eq!(request.header("cookie"), Some(node));
        request.status(status).await;
    }
}

#[tokio::test]
async fn each_legacy_session_returns_its_own_cookies_to_its_end() {
    let mut mock = Mock::start().await;
    let connecting = mock.builder().era(Era::Legacy).connect();
    let client = tokio::join!(connecting, open_on(&mut mock, "node=1")).0.unwrap();
    assert_eq!(exchange_locally(&client, &mut mock, &[]).await, "node=1");
    for (name, node) in [("ada", "node=2"), ("bob", "node=3")] {
        let (request, caller) =
            (Request::call_tool("work", Object::new()), Principal::new(name, []));
        let (reply, ()) =
            tokio::join!(client.connection().call(request, Caller::new(caller)), async {
                open_on(&mut mock, node).await;
                let request = mock.expect("tools/call").await;
                assert_eq!(request.header("cookie"), Some(node));
                request.result(text("done")).await;
            });
        reply.unwrap();
    }
    assert_eq!(exchange_locally(&client, &mut mock, &[]).await, "node=1");
    let ((), mut ended) = tokio::join!(client.connection().close(), async {
        let mut ended = Vec::new();
        for _ in 0..3 {
            let request = mock.expect_line("DELETE /mcp").await;
            ended.push(request.header("cookie").unwrap().to_owned());
            request.status(200).await;
        }
        ended
    });
    ended.sort();
    assert_eq!(ended, ["node=1", "node=2", "node=3"]);
}

#[tokio::test]
async fn the_old_transport_posts_with_its_stream_s_cookie() {
    let mut mock = Mock::start().await;
    let (client, _open) = tokio::join!(mock.builder().era(Era::Legacy).connect(), async {
        mock.expect("initialize").await.status(405).await;
        let mut stream = mock.next().await.events_with((SET, "node=1; Path=/")).await;
        stream.bytes("event: endpoint\ndata: /post\n\n").await;
        let hello = mock.expect_line("POST /post").await;
        assert_eq!(hello.header("cookie"), Some("node=1"));
        stream.message(hello.response(initialize_result("2024-11-05"))).await;
        hello.status(202).await;
        let initialized = mock.expect("notifications/initialized").await;
        assert_eq!(initialized.header("cookie"), Some("node=1"));
        initialized.status(202).await;
        stream
    });
    client.unwrap();
}

#[tokio::test]
async fn a_modern_server_s_cookies_never_cross_principals() {
    let (mut mock, client) = Mock::with_client().await;
    let everyone = [Principal::local(), Principal::new("local", []), Principal::new("ada", [])];
    for (index, who) in everyone.iter().enumerate() {
        assert_eq!(
            exchange(client.connection(), &mut mock, who.clone(), &[&format!("who={index}")]).await,
            ""
        );
    }
    for (index, who) in everyone.into_iter().enumerate() {
        assert_eq!(
            exchange(client.connection(), &mut mock, who, &[]).await,
            format!("who={index}")
        );
    }
}

#[tokio::test]
async fn principals_share_cookies_only_in_a_session_that_has_an_id() {
    for (headers, bob_sends) in [(&[(SESSION, "id")][..], "user=ada"), (&[], "")] {
        let mut mock = Mock::start().await;
        let connector = Connector::new(Address::new(&mock.url()).unwrap());
        let connector = connector.era(Era::Legacy).shared(true);
        let (connection, ()) = tokio::join!(connector.connect(), async {
            mock.expect("initialize")
                .await
                .result_with(headers, initialize_result("2025-06-18"))
                .await;
            mock.expect("notifications/initialized").await.status(202).await;
            mock.expect_line("GET /mcp").await.status(405).await;
        });
        let (connection, named) = (connection.unwrap(), |name: &str| Principal::new(name, []));
        exchange(&connection, &mut mock, named("ada"), &["user=ada"]).await;
        for other in [named("bob"), Principal::local()] {
            assert_eq!(exchange(&connection, &mut mock, other, &[]).await, bob_sends);
        }
        assert_eq!(exchange(&connection, &mut mock, named("ada"), &[]).await, "user=ada");
    }
}

#[tokio::test]
async fn a_cookie_is_replaced_expired_and_kept_to_its_place() {
    let (mut mock, client) = Mock::with_client().await;
    for (set, returned) in [
        (&["a=1; HttpOnly", r#"b="x%20y=="; Path=/"#][..], r#"a=1; b="x%20y==""#),
        (&["a=2", "b=; Max-Age=0"], "a=2"),
        (&["c=1; Path=/other", "d=1; Domain=example.com", "nonsense"], "a=2"),
        (&["z=1; Path=/mcp; Expires=Fri, 01-Jan-2100 00:00:00 GMT"], "z=1; a=2"),
        (&["a=2; Expires=Thu, 01 Jan 1970 00:00:00 GMT"], "z=1"),
    ] {
        exchange_locally(&client, &mut mock, set).await;
        assert_eq!(exchange_locally(&client, &mut mock, &[]).await, returned);
    }
}

#[tokio::test]
async fn a_secure_cookie_is_not_sent_in_the_clear() {
    let mut proxy = Mock::start().await;
    let address = Address::new("http://mcp.test/mcp").unwrap().proxy(&proxy.url()).unwrap();
    let client = proxy.modern(Client::builder(address)).await;
    exchange_locally(&client, &mut proxy, &["a=1; Secure", "b=2"]).await;
    assert_eq!(exchange_locally(&client, &mut proxy, &[]).await, "b=2");
}

#[tokio::test]
async fn a_full_jar_takes_no_more_and_still_replaces() {
    for (value, count, kept) in [("1".to_owned(), 60, 50), ("x".repeat(4000), 12, 5)] {
        let (mut mock, client) = Mock::with_client().await;
        let flood: Vec<_> = (0..count).map(|index| format!("c{index}={value}")).collect();
        let set: Vec<_> = ["node=1"].into_iter().chain(flood.iter().map(|it| &**it)).collect();
        exchange_locally(&client, &mut mock, &set).await;
        exchange_locally(&client, &mut mock, &["node=2"]).await;
        let sent = exchange_locally(&client, &mut mock, &[]).await;
        assert_eq!(sent.split("; ").count(), kept);
        assert!(sent.ends_with("node=2"));
    }
}

#[tokio::test]
async fn a_configured_cookie_stays_and_no_error_repeats_one() {
    let mut mock = Mock::start().await;
    let address = Address::new(&mock.url()).unwrap().header("Cookie", "login=mine").unwrap();
    let client = mock.modern(Client::builder(address)).await;
    let set = ["login=other", "node=secret-node"];
    assert_eq!(exchange_locally(&client, &mut mock, &set).await, "login=mine");
    let refused = call(&client, &mut mock, async |request| {
        assert_eq!(request.header("cookie"), Some("login=mine; node=secret-node"));
        request.respond(400, &[], "secret-node is gone").await;
    });
    assert_eq!(detail(&refused.await.unwrap_err(), "body"), "[hidden] is gone");
}
