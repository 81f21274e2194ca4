//! Each failure is named after the layer where it happened.

use serde_json::json;
use trunkline::http::Address;
use trunkline::{Client, Era, Outcome};

use super::mock::{JSON, Mock, text};
use super::{call, detail};

const HTML: (&str, &str) = ("content-type", "text/html");

#[tokio::test]
async fn a_refused_probe_leads_to_initialize() {
    let error =
        |id, code| json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "No"}});
    for (status, body) in [
        (400, error(json!(null), -32000).to_string()),
        (400, error(json!("server-error"), -32600).to_string()),
        (200, error(json!(1), -32601).to_string()),
        (200, json!({"jsonrpc": "2.0", "id": 1, "result": {}}).to_string()),
        (400, "Bad Request".to_owned()),
        (404, String::new()),
        (422, r#"{"detail": "unexpected message"}"#.to_owned()),
    ] {
        let mut mock = Mock::start().await;
        let (client, ()) = tokio::join!(mock.builder().connect(), async {
            mock.expect("server/discover").await.respond(status, &[JSON], &body).await;
            mock.handshake("first").await.status(405).await;
        });
        let client = client.unwrap();
        assert_eq!(
            (client.connection().era(), client.connection().version()),
            (Era::Legacy, "2025-06-18")
        );
    }
}

#[tokio::test]
async fn a_response_that_is_no_result_is_named_by_its_layer_and_keeps_its_status() {
    let (mut mock, client) = Mock::with_client().await;
    let fault = r#""error": {"code": -32603, "message": "Broken"}"#;
    for (status, content_type, body, outcome) in [
        (502, HTML, "<h1>Bad gateway</h1>", Outcome::Http),
        (200, HTML, "<h1>Sign in</h1>", Outcome::Http),
        (500, JSON, r#"{"error": "oops"}"#, Outcome::Http),
        (202, HTML, "", Outcome::OutcomeUnknown),
        (401, JSON, r#"{"jsonrpc": "2.0", "id": ID, FAULT}"#, Outcome::Auth),
        (500, JSON, r#"{"jsonrpc": "2.0", "id": ID, FAULT}"#, Outcome::Protocol),
        (400, JSON, r#"{"jsonrpc": "2.0", "id": null, FAULT}"#, Outcome::Protocol),
        (200, JSON, r#"{"jsonrpc": "2.0", "id": "other", FAULT}"#, Outcome::Protocol),
        (200, JSON, r#"{"jsonrpc": "2.0", "id": ID, "result": {}, FAULT}"#, Outcome::Protocol),
        (200, JSON, r#"{"jsonrpc": "2.0", "id": "other", "result": {}}"#, Outcome::Protocol),
        (200, JSON, r#"{"jsonrpc": "2.0", "id": ID, "res"#, Outcome::Protocol),
        (200, JSON, "", Outcome::Protocol),
    ] {
        let failed = call(&client, &mut mock, async |request| {
            let body = body.replace("ID", &request.body["id"].to_string()).replace("FAULT", fault);
            request.respond(status, &[content_type], &body).await;
        });
        let error = failed.await.unwrap_err();
        assert_eq!(
            (error.outcome(), error.http_status()),
            (outcome, Some(status)),
            "{body}: {error:?}"
        );
    }
}

#[tokio::test]
async fn a_result_is_read_despite_a_null_error_a_quoted_id_or_a_batch_around_it() {
    let (mut mock, client) = Mock::with_client().await;
    for body in [
        r#"{"jsonrpc": "2.0", "id": ID, "result": RESULT, "error": null}"#,
        r#"{"jsonrpc": "2.0", "id": "ID", "result": RESULT}"#,
        r#"[{"jsonrpc": "2.0", "id": ID, "result": RESULT}]"#,
    ] {
        let output = call(&client, &mut mock, async |request| {
            let body = body.replace("ID", &request.body["id"].to_string());
            request.respond(200, &[JSON], &body.replace("RESULT", &text("done").to_string())).await;
        });
        assert_eq!(output.await.unwrap().text(), "done");
    }
}

#[tokio::test]
async fn a_call_that_was_sent_is_never_repeated_and_one_that_was_not_says_so() {
    let (mut mock, client) = Mock::with_client().await;
    let unanswered = call(&client, &mut mock, async |request| drop(request)).await.unwrap_err();
    assert_eq!(unanswered.outcome(), Outcome::OutcomeUnknown);
    let cut_off = call(&client, &mut mock, async |mut request| {
        request.head(200, &[JSON, ("content-length", "99")]).await
    });
    assert_eq!(cut_off.await.unwrap_err().outcome(), Outcome::OutcomeUnknown);
    assert!(mock.is_quiet());

    mock.stop_listening().await;
    let unsent = client.call("work", ()).await.unwrap_err();
    assert_eq!(unsent.outcome(), Outcome::Transport);
    assert_eq!(detail(&unsent, "url"), mock.url());
}

#[tokio::test]
async fn a_request_that_only_reads_is_sent_once_more() {
    let (mut mock, client) = Mock::with_client().await;
    let (tools, ()) = tokio::join!(client.tools(), async {
        drop(mock.expect("tools/list").await);
        mock.expect("tools/list").await.result(json!({"tools": [{"name": "work"}]})).await;
    });
    assert_eq!(tools.unwrap().len(), 1);
    let (contents, ()) = tokio::join!(client.read("file:///a"), async {
        drop(mock.expect("resources/read").await);
        drop(mock.expect("resources/read").await);
    });
    assert_eq!(contents.unwrap_err().outcome(), Outcome::OutcomeUnknown);
}

#[tokio::test]
async fn a_message_past_the_limit_fails_its_call_before_it_has_ended() {
    let (mut mock, client) = Mock::with_message_size(1000).await;
    let flood = "x".repeat(10_000);
    let announced = call(&client, &mut mock, async |mut request| {
        request.head(200, &[JSON, ("content-length", "1001")]).await;
        request.disconnected().await;
    });
    let mut errors = vec![announced.await.unwrap_err()];
    for (content_type, start) in
        [("application/json", ""), ("text/event-stream", "data: "), ("text/event-stream", "id: ")]
    {
        let endless = call(&client, &mut mock, async |request| {
            let mut stream = request.chunked(content_type).await;
            stream.bytes(format!("{start}{flood}")).await;
            stream.disconnected().await;
        });
        errors.push(endless.await.unwrap_err());
    }
    let whole =
        call(&client, &mut mock, async |request| request.events().await.result(text(&flood)).await);
    errors.push(whole.await.unwrap_err());
    for error in errors {
        assert_eq!(error.outcome(), Outcome::Protocol);
        assert!(error.message().contains("1000 bytes (message_size)"), "{error}");
    }
}

#[tokio::test]
async fn a_refusal_keeps_its_challenge_and_repeats_no_secret() {
    let mut mock = Mock::start().await;
    let url = format!("{}/a-long-path-secret?key=query-secret", mock.url());
    let address = Address::new(&url).unwrap().bearer("header-secret").unwrap();
    let client = mock.modern(Client::builder(address.clone())).await;
    let challenge = r#"Bearer error="invalid_token", resource_metadata="/.well-known/x""#;
    let echo = "header-secret is\r\n\x1b wrong for /mcp/a-long-path-secret?key=query-secret";
    let refused = call(&client, &mut mock, async |it| {
        it.respond(401, &[("www-authenticate", challenge)], echo).await
    });
    let refused = refused.await.unwrap_err();
    assert_eq!(detail(&refused, "www-authenticate"), challenge);
    assert_eq!(detail(&refused, "body"), "[hidden] is wrong for /mcp/[hidden]?key=[hidden]");
    let rejected =
        call(&client, &mut mock, async |it| it.error(400, -32000, echo).await).await.unwrap_err();
    let shown = format!("{refused:?} {rejected:?} {address:?} {client:?}");
    assert!(!shown.contains("secret"), "{shown}");
}

#[test]
fn a_bad_address_is_refused_without_repeating_it() {
    let address = || Address::new("https://127.0.0.1/mcp").unwrap();
    for (made, says) in [
        (Address::new("localhost:8000/secret"), "http://"),
        (Address::new("/secret"), "http://"),
        (Address::new("ws://127.0.0.1/secret"), "http://"),
        (Address::new("http://127.0.0.1:99999/secret"), "port"),
        (address().header("Authorization secret", ""), "name"),
        (address().header("X-Key", "secret\r\nHost: other"), "x-key"),
        (address().proxy("socks5://user:secret@127.0.0.1"), "proxy"),
        (address().trust(b"secret"), "certificate"),
    ] {
        let error = format!("{:?}", made.unwrap_err());
        assert!(error.contains(says) && !error.contains("secret"), "{error}");
    }
}
