//! Modern requests: their headers, their limits and their statuses.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use http_body::{Body as _, Frame};
use http_body_util::StreamBody;
use trunkline::Tool;

use super::*;

#[tokio::test]
async fn a_request_needs_nothing_before_it_and_opens_no_session() {
    let reply = Post::call("echo", "hello").send(&service()).await;
    assert_eq!(reply.header("mcp-session-id"), None);
    assert!(reply.body.size_hint().exact().is_some());
    assert_eq!(reply.text().await, "hello");
}

#[tokio::test]
async fn a_session_id_beside_a_self_contained_request_is_ignored() {
    let post = Post::call("echo", "hello").header("mcp-session-id", "left-over");
    assert_eq!(post.send(&service()).await.text().await, "hello");
}

#[tokio::test]
async fn a_header_that_disagrees_with_the_body_is_refused_naming_both_values() {
    for (header, sent, in_body) in [
        ("mcp-protocol-version", "2025-11-25", VERSION),
        ("mcp-protocol-version", "2099-01-01", VERSION),
        ("mcp-method", "tools/list", "tools/call"),
        ("mcp-method", "Tools/Call", "tools/call"),
        ("mcp-method", "=?base64?dG9vbHMvY2FsbA==?=", "tools/call"),
        ("mcp-name", "whoami", "echo"),
        ("mcp-name", "=?base64?!?=", "echo"),
        ("mcp-name", "=?BASE64?ZWNobw==?=", "echo"),
    ] {
        let reply = Post::call("echo", "").header(header, sent).send(&service()).await;
        assert_names(&reply.error(400, -32020).await, &[sent, in_body]);
    }
}

#[tokio::test]
async fn a_missing_or_repeated_header_is_refused() {
    for header in ["mcp-protocol-version", "mcp-method", "mcp-name"] {
        let mut post = Post::call("echo", "");
        let message = post.clone().without(header).send(&service()).await.error(400, -32020).await;
        assert_names(&message.to_lowercase(), &[header, "missing"]);

        post.headers.append(header, post.headers[header].clone());
        let message = post.send(&service()).await.error(400, -32020).await;
        assert_names(&message.to_lowercase(), &[header, "repeated"]);
    }
}

#[tokio::test]
async fn a_name_outside_ascii_travels_in_base64_only() {
    let service = serve(Server::new("test", "1").tool("écho", "Repeats", echo));
    let post = Post::call("écho", "hello");
    assert_names(&post.send(&service).await.error(400, -32020).await, &["base64"]);
    let encoded = post.header("mcp-name", " =?base64?w6ljaG8=?= ");
    assert_eq!(encoded.send(&service).await.text().await, "hello");
}

#[tokio::test]
async fn a_mirrored_argument_must_come_with_its_header() {
    let text = json!({ "type": "string", "x-mcp-header": "Text" });
    let schema = json!({ "type": "object", "properties": { "text": text } });
    let tool = Tool::new("echo", "Repeats").with_input_schema(schema);
    let service = serve(Server::new("test", "1").tool_with(tool, echo));
    let post = Post::call("echo", "eu").header("mcp-param-unknown", "ignored");

    for right in ["eu", "=?base64?ZXU=?="] {
        let reply = post.clone().header("mcp-param-text", right).send(&service).await;
        assert_eq!(reply.text().await, "eu");
    }
    post.clone().header("mcp-param-text", "us").send(&service).await.error(400, -32020).await;
    post.send(&service).await.error(400, -32020).await;
    Post::call("echo", "eu").send(&service).await.error(400, -32020).await;
}

#[tokio::test]
async fn missing_meta_is_refused_naming_both_fields_unless_lenient() {
    let client =
        json!({ "io.modelcontextprotocol/clientInfo": { "name": "curl", "version": "1" } });
    let post = Post::call("echo", "hello").edit(|body| body["params"]["_meta"] = client);
    let message = post.send(&service()).await.error(400, -32602).await;
    assert_names(&message, &[VERSION_KEY, CAPABILITIES_KEY]);

    let lenient = service().lenient(true);
    assert_eq!(post.send(&lenient).await.text().await, "hello");
    post.clone().without("mcp-name").send(&lenient).await.error(400, -32020).await;
    post.header("mcp-protocol-version", "2099-01-01").send(&lenient).await.error(400, -32022).await;
}

#[tokio::test]
async fn an_unknown_version_is_told_the_supported_one() {
    let post = Post::call("echo", "").header("mcp-protocol-version", "2099-01-01");
    let post = post.edit(|body| body["params"]["_meta"][VERSION_KEY] = json!("2099-01-01"));
    let reply = post.send(&service()).await;
    assert_eq!(reply.status, 400);
    let body = reply.json().await;
    assert_eq!((&body["id"], &body["error"]["code"]), (&json!(1), &json!(-32022)));
    assert_eq!(body["error"]["data"], json!({ "supported": [VERSION], "requested": "2099-01-01" }));
}

#[tokio::test]
async fn each_error_has_the_status_that_the_specification_gives_it() {
    let service = service();
    for method in ["no/such", "ping", "initialize", "logging/setLevel", "resources/subscribe"] {
        Post::request(method, json!({})).send(&service).await.error(404, -32601).await;
    }
    Post::call("absent", "").send(&service).await.error(200, -32602).await;
    Post::call("ask", "").send(&service).await.error(400, -32021).await;
}

#[tokio::test]
async fn what_is_not_one_request_is_refused() {
    let (service, post) = (service(), Post::call("echo", ""));
    for (text, code) in [
        ("", -32700),
        ("{\"jsonrpc\":", -32700),
        ("42", -32600),
        ("[]", -32600),
        (&format!("[{}]", post.body), -32600),
        (r#"{"id":1,"method":"tools/list"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":null,"method":"tools/list"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"result":{}}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":[]}"#, -32602),
    ] {
        post.send_text(&service, text).await.error(400, code).await;
    }
}

#[tokio::test]
async fn a_name_given_twice_is_refused() {
    let post = Post::call("echo", "");
    for twin in ["name", "Name"] {
        let twins = format!(r#""{twin}":"whoami","name":"echo""#);
        let text = post.body.to_string().replace(r#""name":"echo""#, &twins);
        let message = post.send_text(&service(), &text).await.error(400, -32602).await;
        assert_names(&message, &["repeated"]);
    }
}

#[tokio::test]
async fn a_notification_is_accepted_with_no_body() {
    let post = Post::bare(json!({ "jsonrpc": "2.0", "method": "notifications/anything" }));
    let reply = post.header("mcp-protocol-version", VERSION).send(&service()).await;
    assert_eq!((reply.status, reply.body.is_end_stream()), (202, true));
}

#[tokio::test]
async fn ids_return_as_they_came_and_equal_ones_are_not_crossed() {
    let gate = Gate::new();
    let service = serve(server(&gate));
    let ids = [json!(1), json!(1), json!("1"), json!(0), json!(""), json!(u64::MAX)];
    let mut calls = Vec::new();
    for (index, id) in ids.iter().enumerate() {
        let post = Post::call("wait", &index.to_string()).edit(|body| body["id"] = id.clone());
        calls.push(post.spawn(&service));
        assert_eq!(gate.next().await, "started");
    }
    ids.iter().for_each(|_| gate.release());
    for (index, call) in calls.into_iter().enumerate() {
        let body = call.await.unwrap().json().await;
        assert_eq!((&body["id"], text_of(&body)), (&ids[index], &*index.to_string()));
    }
}

#[tokio::test]
async fn only_post_with_json_is_taken() {
    let (service, post) = (service(), Post::call("echo", "hello"));
    for method in [Method::GET, Method::DELETE, Method::PUT, Method::OPTIONS] {
        let reply = post.clone().method(method).send(&service).await;
        assert_eq!((reply.status, reply.header("allow")), (405, Some("POST")));
    }
    for wrong in ["text/plain", "text/plain; application/json", "application/jsonp"] {
        post.clone().header("content-type", wrong).send(&service).await.error(415, -32600).await;
    }
    post.clone().without("content-type").send(&service).await.error(415, -32600).await;
    let spelled = post.header("content-type", "Application/JSON ; charset=utf-8");
    assert_eq!(spelled.send(&service).await.text().await, "hello");
}

fn body_of(
    pieces: impl Stream<Item = Vec<u8>> + Send + 'static,
) -> impl http_body::Body<Data = Bytes> + Send + 'static {
    StreamBody::new(pieces.map(|piece| Ok::<_, Infallible>(Frame::data(Bytes::from(piece)))))
}

fn limited_to(message_size: usize) -> Service {
    let limits = limits(|it| it.message_size = message_size);
    serve(server(&Gate::new()).limits(limits))
}

#[tokio::test]
async fn a_body_in_pieces_is_joined_up_to_exactly_the_limit() {
    let post = Post::call("echo", "héllo");
    let text = post.body.to_string().into_bytes();
    let bytewise = || body_of(stream::iter(text.clone()).map(|byte| vec![byte]));
    assert_eq!(post.send_body(&limited_to(text.len()), bytewise()).await.text().await, "héllo");
    post.send_body(&limited_to(text.len() - 1), bytewise()).await.error(413, -32600).await;
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_without_waiting_for_its_end() {
    let (service, post) = (limited_to(1000), Post::call("echo", ""));
    let endless = post.send_body(&service, body_of(stream::repeat(vec![b' '; 300]))).await;
    assert_names(&endless.error(413, -32600).await, &["1000", "message_size"]);

    let declared = post.header("content-length", "1001");
    declared.send_body(&service, body_of(stream::pending())).await.error(413, -32600).await;
}

#[tokio::test(start_paused = true)]
async fn a_trickling_body_runs_out_of_time_and_a_slow_large_one_does_not() {
    let post = Post::call("echo", &"x".repeat(100_000));
    let each_second = |size: usize| {
        let pieces: Vec<_> = post.body.to_string().as_bytes().chunks(size).map(Vec::from).collect();
        body_of(stream::iter(pieces).then(|piece| async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            piece
        }))
    };
    post.send_body(&service(), each_second(10)).await.error(408, -32600).await;
    assert_eq!(post.send_body(&service(), each_second(2000)).await.text().await.len(), 100_000);
}

#[tokio::test]
async fn arguments_nested_past_the_limit_are_refused() {
    let post = Post::call("echo", "deep");
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    let text = post.body.to_string().replace("\"deep\"", &nested);
    assert_names(&post.send_text(&service(), &text).await.error(400, -32602).await, &["nesting"]);
}
