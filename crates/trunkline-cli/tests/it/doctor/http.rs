//! Faults of the connection, HTTP and authorization layers.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use super::{Checks, discovery, examine, initialize_result, tool};
use crate::support::http::{self, read_message, refusing};
use crate::support::{Home, assert_has};

/// `answer` gets each request's head in lower case, its body, and the connection.
fn listen(mut answer: impl FnMut(&str, Value, TcpStream) + Send + 'static) -> String {
    http::listen(move |stream| {
        let (head, body) = read_message(&stream);
        answer(&head, serde_json::from_str(&body).unwrap_or_default(), stream);
    })
}

fn respond(mut stream: &TcpStream, status: &str, kind: &str, body: impl ToString) {
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: {kind}\r\n\r\n");
    let _ = stream.write_all((head + &body.to_string()).as_bytes());
}

fn result(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

fn error(request: &Value, code: i64, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": message } })
}

fn at(url: &str) -> Checks {
    examine(&Home::new(), &format!("--url {url}"))
}

fn always(status: &'static str, kind: &'static str, body: &'static str) -> Checks {
    at(&listen(move |_, _, stream| respond(&stream, status, kind, body)))
}

#[test]
fn a_sound_server_passes_and_a_wrong_path_is_corrected() {
    let home = Home::new();
    let (_server, url) = home.listen("trunkline sample demo");
    examine(&home, &format!(r#"--call 'add={{"a":1,"b":2}}' --url {url}"#)).assert_all_pass();
    at(&url.replace("/mcp", "/api")).assert_only("fail http.path", "answers at /mcp");
    at(&url.replace("http:", "https:")).assert_only("fail tls.handshake", "use http://");
}

#[test]
fn one_era_alone() {
    let home = Home::new();
    for era in ["legacy", "modern"] {
        let (_server, url) = home.listen(&format!("trunkline sample demo --era {era}"));
        at(&url).assert_only(&format!("warn era.{era}-only"), "shuts out");
    }
}

#[test]
fn a_connection_that_is_refused_ignored_or_dropped() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    at(&format!("{url} --timeout 300ms")).assert_only("fail connection.silent", "300ms");
    drop(listener);
    at(&url).assert_only("fail connection.unreachable", "refused");
    at(&listen(|_, _, _| {})).assert_only("fail http.broken", "broke");
}

#[test]
fn a_certificate_that_nobody_vouches_for() {
    at(&crate::network::refusing_securely().0).assert_only("fail tls.handshake", "SSL_CERT_FILE");
}

#[test]
fn a_stream_that_stays_open_and_empty() {
    let mut held = Vec::new();
    let url = listen(move |_, _, stream| {
        respond(&stream, "200 OK", "text/event-stream", "");
        held.push(stream);
    });
    at(&format!("{url} --timeout 3s")).assert_only("fail http.silent", "server/discover");
}

#[test]
fn a_session_id_that_is_given_and_never_needed() {
    let url = listen(|_, request, stream| {
        let answer = match request["method"].as_str().unwrap() {
            "server/discover" => result(&request, discovery()),
            "tools/list" => result(&request, super::with_cache_hints(json!({ "tools": [] }))),
            _ => error(&request, -32601, "Method not found"),
        };
        respond(&stream, "200 OK\r\nMcp-Session-Id: 1", "application/json", answer);
    });
    assert_has!(at(&url).text_of("era.session-id"), "Mcp-Session-Id");
}

#[test]
fn pages_that_are_not_mcp() {
    always("200 OK", "text/html", "<h1>Welcome</h1>").assert_only("fail http.html", "<h1>Welcome");
    always("200 OK", "application/json", "{}").assert_only("fail http.not-mcp", "body: {}");
    let statuses = [
        ("502 Bad Gateway", "http.gateway"),
        ("500 Internal Server Error", "http.server-error"),
        ("404 Not Found", "http.path"),
        ("302 Found", "http.redirect"),
        ("429 Too Many Requests", "http.busy"),
        ("400 Bad Request", "http.status"),
        ("403 Forbidden", "authorization.forbidden"),
    ];
    for (status, id) in statuses {
        at(&refusing(status).0).assert_only(&format!("fail {id}"), status);
    }
}

#[test]
fn an_http_error_that_is_worded_as_json_rpc() {
    let body = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Not now"}}"#;
    let statuses = [
        ("500 Internal Server Error", "http.server-error"),
        ("503 Service Unavailable", "http.gateway"),
        ("429 Too Many Requests", "http.busy"),
        ("405 Method Not Allowed", "http.path"),
    ];
    for (status, id) in statuses {
        always(status, "application/json", body).assert_only(&format!("fail {id}"), "Not now");
    }
}

#[test]
fn a_refused_notification() {
    let url = listen(|_, request, stream| match request["method"] == "initialize" {
        true => {
            respond(&stream, "200 OK", "application/json", result(&request, initialize_result()))
        }
        false => respond(&stream, "400 Bad Request", "text/plain", "id is required"),
    });
    at(&url).assert_only("fail http.notification", "id is required");
}

#[test]
fn open_lists_and_guarded_calls() {
    let url = listen(|_, request, stream| {
        let answer = match request["method"].as_str().unwrap() {
            "initialize" => result(&request, initialize_result()),
            "tools/list" => result(&request, json!({ "tools": [tool("work")] })),
            "tools/call" => return respond(&stream, "401 Unauthorized", "text/plain", ""),
            _ => error(&request, -32601, "Method not found"),
        };
        respond(&stream, "200 OK", "application/json", answer);
    });
    at(&format!("{url} --era legacy")).assert_only("warn authorization.partial", "trunkline login");
    let checks = at(&format!("{url} --era legacy --call work"));
    assert_has!(checks.text_of("authorization.sign-in"), "work, which didn't run");
}

#[test]
fn a_needed_sign_in_shows_no_credential() {
    let url = listen(|head, _, stream| respond(&stream, "401 Unauthorized", "text/plain", head));
    at(&url).assert_only("fail authorization.sign-in", "trunkline login");
    let checks = at(&format!("{url}?key=secret-in-query --token secret-in-header"));
    checks.assert_only("fail authorization.sign-in", "bearer [hidden]");
    assert!(!json!(checks.0).to_string().contains("secret-in"));
}

#[test]
fn an_entrys_headers_are_sent() {
    let (home, (url, heads)) = (Home::new(), refusing("502 Bad Gateway"));
    let entry = json!({ "url": url, "headers": { "X-Team": "blue" } });
    home.write("mcp.json", json!({ "mcpServers": { "remote": entry } }));
    examine(&home, "--config mcp.json").assert_only("fail http.gateway", "502");
    assert_has!(heads.recv().unwrap(), "x-team: blue");
}

fn old_transport() -> impl FnMut(&str, Value, TcpStream) {
    let mut events = None;
    move |head, request, stream| {
        if head.starts_with("get") {
            respond(&stream, "200 OK", "text/event-stream", "event: endpoint\ndata: /post\n\n");
            events = Some(stream);
        } else if let Some(mut events) = events.as_ref().filter(|_| head.starts_with("post /post"))
        {
            respond(&stream, "202 Accepted", "text/plain", "");
            let answer = match request["method"].as_str().unwrap() {
                "notifications/initialized" => return,
                "initialize" => result(&request, initialize_result()),
                "tools/list" => result(&request, json!({ "tools": [tool("work")] })),
                "tools/call" => error(&request, -32602, "Unknown tool"),
                _ => error(&request, -32601, "Method not found"),
            };
            write!(events, "data: {answer}\n\n").unwrap();
        } else {
            respond(&stream, "405 Method Not Allowed", "text/plain", "");
        }
    }
}

#[test]
fn the_old_transport_is_named_and_then_checked() {
    let checks = at(&listen(old_transport()));
    assert_eq!(checks.faults(), ["warn http.old-sse", "warn era.legacy-only"]);
    assert_has!(checks.text_of("lists"), "1 tool");
}

#[test]
fn the_old_transport_is_checked_with_its_login() {
    let mut server = old_transport();
    let url = listen(move |head, request, stream| {
        if head.contains("bearer token-of-person") {
            return server(head, request, stream);
        }
        let origin = format!("http://{}", stream.local_addr().unwrap());
        let (status, body) = crate::login::answer(&origin, head, "");
        let challenge = format!("WWW-Authenticate: Bearer resource_metadata=\"{origin}/resource\"");
        respond(&stream, &format!("{status} \r\n{challenge}"), "application/json", body);
    });
    let home = Home::new();
    let login = home.start(&format!("trunkline login {url}"));
    crate::login::agree(&login);
    login.finish().exits(0);
    let checks = examine(&home, &format!("--url {url}"));
    assert_eq!(checks.faults(), ["warn http.old-sse", "warn era.legacy-only"]);
}

#[test]
fn a_modern_server_that_wants_a_session() {
    let url = listen(|_, request, stream| match request["method"] == "server/discover" {
        true => respond(&stream, "200 OK", "application/json", result(&request, discovery())),
        false => {
            let refusal = error(&request, -32000, "Missing Mcp-Session-Id");
            respond(&stream, "400 Bad Request", "application/json", refusal);
        }
    });
    at(&url).assert_only("fail era.session", "Missing Mcp-Session-Id");
}

#[test]
fn answers_that_are_badly_framed() {
    let stranger = r#"{"jsonrpc":"2.0","id":7,"result":{}}"#;
    always("200 OK", "application/json", stranger).assert_only("fail framing.wrong-id", "got 7");
    always("200 OK", "text/event-stream", ": hi\n\n")
        .assert_only("fail framing.cut-short", "ended");
    let url = listen(|_, request, it| {
        respond(&it, "200 OK", "text/plain", result(&request, initialize_result()))
    });
    at(&url).assert_only("fail http.content-type", "text/plain");
}

#[test]
fn a_flood_is_cut_off() {
    for kind in ["application/json", "text/event-stream"] {
        let url = listen(move |_, _, mut stream| {
            respond(&stream, "200 OK", kind, "data: ");
            while stream.write_all(&[b'a'; 1 << 16]).is_ok() {}
        });
        at(&url).assert_only("fail framing.flood", "16 MiB");
    }
}
