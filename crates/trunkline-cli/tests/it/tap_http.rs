//! `tap` with HTTP on one side or both.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::support::http::{post, read_message, refusing};
use crate::support::{Home, Process, assert_has, call, eventually};
use crate::tap_stdio::{kinds, records};

const TAP: &str = "trunkline tap --trace t.jsonl";

/// A tap whose server is played by the test.
struct Fixture {
    home: Home,
    server: TcpListener,
    address: String,
    _tap: Process,
}

impl Fixture {
    fn new(rest: &str) -> Self {
        let (home, server) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (_tap, url) =
            home.listen(&format!("{TAP} --url http://{}{rest}", server.local_addr().unwrap()));
        Self { home, server, address: url.split('/').nth(2).unwrap().into(), _tap }
    }

    fn send(&self, request: &str) -> TcpStream {
        let mut client = TcpStream::connect(&self.address).unwrap();
        client.write_all(request.as_bytes()).unwrap();
        client
    }

    /// The server's connection, and the head and body that came on it.
    fn receive(&self) -> (TcpStream, String, String) {
        let (stream, _) = self.server.accept().unwrap();
        let (head, body) = read_message(&stream);
        (stream, head, body)
    }
}

fn read_through(stream: &mut TcpStream, wanted: &str) -> String {
    let (mut text, mut byte) = (String::new(), [0]);
    while !text.ends_with(wanted) {
        stream.read_exact(&mut byte).unwrap_or_else(|_| panic!("no {wanted:?} in {text:?}"));
        text.push(byte[0].into());
    }
    text
}

#[test]
fn a_refusal_passes_whole_and_its_record_has_no_credential() {
    let fixture = Fixture::new("/v1/rpc?k=acorn --header 'X-Tenant: cashew-cashew'");
    let mut client = fixture.send(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer filbert-filbert\r\n\
         Mcp-Session-Id: chestnut\r\nConnection: x-hop\r\nX-Hop: 1\r\nContent-Length: 11\r\n\r\n{ \"id\": 1 }",
    );
    let (mut server, head, body) = fixture.receive();
    assert_has!(head, "post /v1/rpc?k=acorn ", "bearer filbert-filbert", "x-tenant: cashew-cashew");
    assert!(head.contains("session-id: chestnut") && !head.contains("x-hop"), "{head}");
    assert_eq!(body, "{ \"id\": 1 }");

    let challenge = r#"Bearer resource_metadata="https://a.example/m", error="invalid_token""#;
    let page = "no filbert-filbert in cashew-cashew";
    let head = format!("WWW-Authenticate: {challenge}\r\nContent-Length: {}", page.len());
    write!(server, "HTTP/1.1 401 Go Away\r\n{head}\r\nSet-Cookie: a=peanut\r\n\r\n{page}").unwrap();
    assert_has!(read_through(&mut client, page), "HTTP/1.1 401 Go Away", challenge, "a=peanut");

    let (records, text) = (records(&fixture.home), fixture.home.read("t.jsonl"));
    let expected =
        ["client open", "client request", "client message", "server response", "server text"];
    assert_eq!(kinds(&records), expected);
    assert_eq!(records[3]["headers"][0], json!(["www-authenticate", challenge]));
    for secret in ["acorn", "cashew", "filbert", "chestnut", "peanut"] {
        assert!(!text.contains(secret), "{text}");
    }
}

#[test]
fn events_pass_as_they_arrive_and_other_paths_are_the_servers() {
    let fixture = Fixture::new("/sse");
    let mut listener = fixture.send("GET /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let (mut events, head, _) = fixture.receive();
    assert_has!(head, "get /sse ");
    write!(events, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n").unwrap();
    let first = "event: endpoint\r\ndata: /messages?sessionId=chestnut\r\n\r\n";
    for piece in [first, ": ping\n\ndata: {\"id\":\r", "\ndata: 1}\n\n"] {
        events.write_all(piece.as_bytes()).unwrap();
        read_through(&mut listener, piece);
    }
    for path in ["/messages?sessionId=chestnut", "/.well-known/oauth-protected-resource/mcp"] {
        let client = fixture.send(&format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"));
        let (mut server, head, _) = fixture.receive();
        assert_has!(head, path.to_lowercase());
        write!(server, "HTTP/1.1 202 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
            .unwrap();
        assert_has!(read_message(&client).0, " 202 ");
    }
    drop(listener);
    let left = || fixture.home.read("t.jsonl").ends_with("left before the response ended\"}\n");
    eventually(|| left().then_some(()).ok_or("the client's leaving".into()));

    let records = records(&fixture.home);
    assert_has!(records[3]["text"], "/messages?sessionId=[digest:");
    assert_eq!(records[4]["message"], json!({ "id": 1 }));
    assert_eq!(records[5]["path"], records[3]["text"]);
    assert_eq!(records.iter().filter(|it| it["kind"] == "end").count(), 1);
}

#[test]
fn web_pages_and_other_machines_are_kept_out() {
    let fixture = Fixture::new("/mcp --token walnut-walnut");
    for headers in [
        "Host: pages.example",
        "Host: localhost\r\nOrigin: https://pages.example",
        "Host: localhost\r\nSec-Fetch-Site: cross-site",
    ] {
        let client = fixture.send(&format!("GET /mcp HTTP/1.1\r\n{headers}\r\n\r\n"));
        assert_has!(read_message(&client).0, " 403 ");
    }
    assert_eq!(kinds(&records(&fixture.home)), ["client open"]);
    let refused = fixture.home.run(&format!("{TAP} --listen 0.0.0.0:0 -- cat")).exits(2);
    assert_has!(refused.stderr, "--allow-remote");
}

#[test]
fn a_server_that_is_down_is_unsent_and_one_that_hangs_up_is_not() {
    let fixture = Fixture::new("/mcp");
    let request = "POST /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let client = fixture.send(request);
    drop(fixture.receive());
    assert_has!(read_message(&client).0, " 502 ");
    drop(fixture.server);
    let mut client = TcpStream::connect(&fixture.address).unwrap();
    client.write_all(request.as_bytes()).unwrap();
    assert_has!(read_message(&client).1, "trunkline tap: the server can't be reached");
    let expected = ["client request", "server end", "client request", "client unsent"];
    assert_eq!(kinds(&records(&fixture.home)[1..]), expected);
}

#[test]
fn each_era_works_through_each_pair_of_transports() {
    for era in ["modern", "legacy"] {
        let home = Home::new();
        let sample = format!("trunkline sample demo --era {era}");
        let (_server, url) = home.listen(&sample);
        let (_proxy, proxied) = home.listen(&format!("{TAP} --url {url}"));
        let bridge = home.start(&format!("{TAP} --listen 127.0.0.1:0 -- {sample}"));
        for target in [
            format!("-- {TAP} -- {sample}"),
            format!("-- {TAP} --url {url}"),
            format!("--url {proxied}"),
            format!("--url {}", bridge.url()),
        ] {
            let called = home.run(&format!("trunkline call add a=19 b=23 {target}")).exits(0);
            assert_has!(called.stdout, "42");
        }
        let text = home.read("t.jsonl");
        assert_eq!(text.matches(r#""method":"tools/call""#).count(), 1 + 2 + 1 + 2, "{text}");
    }
}

#[test]
fn the_gateway_records_http_on_both_hops_and_what_it_refused() {
    let home = Home::new();
    let (_server, demo) = home.listen("trunkline sample demo");
    let (broken, _heads) = refusing("502 Bad Gateway");
    let servers = format!(
        "[servers.demo]\nurl = '{demo}'\nheaders = {{ X-Tenant = 'pecan' }}\n\
         [servers.broken]\nurl = '{broken}'\n"
    );
    home.write("trunkline.toml", &servers);
    let (gateway, url) = home.listen("trunkline serve --trace t.jsonl");
    let echo = call("demo__echo", json!({ "message": "hello" }));
    assert_eq!(post(&url, &echo).status, 200);
    gateway.says("broken");
    drop(gateway);
    home.write("trunkline.toml", "[auth]\ntokens = true");
    let (_gateway, url) = home.listen("trunkline serve --trace t.jsonl");
    assert_eq!(post(&url, &echo).status, 401);

    let records = records(&home);
    let on = |server: &'static str| records.iter().filter(move |it| it["server"] == server);
    let exchange =
        ["client open", "client request", "client message", "server response", "server message"];
    assert_eq!(kinds(on("gateway")), [exchange, exchange].concat());
    assert!(on("demo").any(|it| it["message"]["params"]["name"] == "echo"));
    assert!(on("broken").any(|it| it["status"] == 502));
    assert_has!(home.read("t.jsonl"), r#"["x-tenant","[redacted]"]"#);
}

#[test]
fn an_ask_crosses_transports_and_eras_and_its_state_is_a_digest() {
    for (client, server) in [("modern", "legacy"), ("legacy", "modern")] {
        let home = Home::new();
        let (_server, url) = home.listen(&format!("trunkline sample desk --era {server}"));
        let call = |what: &str| {
            let line = format!("trunkline call {what} --json --era {client} -- {TAP} --url {url}");
            home.run(&line).outcome("ok", 0)
        };
        let handle =
            &call("start_diagnosis host=laptop-7")["result"]["structuredContent"]["handle"];
        call(&format!(r#"run_remediation handle={handle} --answer '{{"approve":true}}'"#));

        let records = records(&home);
        let state = |part| records.iter().find_map(|it| it["message"][part].get("requestState"));
        assert_has!(state("result").unwrap(), "[digest:");
        assert_eq!(state("params"), state("result"));
    }
}
