//! A gateway with few file descriptors, and clients that take all that they can.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Home, MODERN, Script, assert_has, call, eventually, http, initialize};

const SETTINGS: &str = "[auth]\ntokens = true\n[limits]\nheader_timeout = '10m'\n\
                        [metrics]\nlisten = '127.0.0.1:0'\n";

fn call_as(url: &str, token: &str, tool: &str, arguments: Value) -> String {
    let headers = format!(
        "Authorization: Bearer {token}\r\nContent-Type: application/json\r\n\
         MCP-Protocol-Version: {MODERN}\r\nMcp-Method: tools/call\r\nMcp-Name: {tool}\r\n"
    );
    http::send("POST", url, &headers, &call(tool, arguments).to_string()).body.to_string()
}

fn host_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap()
}

#[test]
fn sockets_that_never_sign_in_leave_descriptors_for_servers_and_users() {
    let names: Vec<_> = (0..12).map(|number| format!("s{number}")).collect();
    let mut servers: Vec<_> = names.iter().map(|name| (&**name, "sh server")).collect();
    servers.push(("old", "trunkline sample demo --era legacy"));
    let home = Home::with_servers(&servers);
    home.add_settings(SETTINGS);
    let work = r#"case $line in *crash*) exit 1;; esac; reply '{"content":[],"done":true}'"#;
    Script::new(work).save(&home, "server");
    let create = |user| home.run(&format!("trunkline token create {user}")).exits(0).stdout;
    let tokens = ["ann", "bob", "cy", "di"].map(|user| create(user).trim().to_owned());
    let gateway = home.start("sh -c 'ulimit -n 256; exec trunkline serve --listen 127.0.0.1:0'");
    let (url, metrics) = (gateway.url(), gateway.says("/metrics"));
    let metrics = &metrics[metrics.find("http://").unwrap()..];
    let done = |name: &String| {
        let answer = call_as(&url, &tokens[0], &format!("{name}__work"), json!({}));
        answer.contains(r#""done":true"#).then_some(()).ok_or(answer)
    };
    names.iter().for_each(|name| eventually(|| done(name)));

    let stalled_form =
        "POST /console/sign-in HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n";
    let floods = [(metrics, "", 200), (&url, stalled_form, 100), (&url, "", 400)];
    let mut sockets = Vec::new();
    for (url, text, count) in floods {
        for _ in 0..count {
            let mut socket = TcpStream::connect(host_of(url)).unwrap();
            socket.write_all(text.as_bytes()).unwrap();
            sockets.push(socket);
        }
    }

    for name in &names {
        call_as(&url, &tokens[0], &format!("{name}__work"), json!({ "crash": true }));
    }
    names.iter().for_each(|name| eventually(|| done(name)));
    for token in &tokens {
        assert_has!(call_as(&url, token, "old__add", json!({ "a": 19, "b": 23 })), "42");
    }
    gateway.signal(rustix::process::Signal::TERM);
    drop(sockets);
    let log = gateway.wait().stderr;
    assert!(!log.contains("Too many open files"), "{log}");
}

#[test]
fn servers_that_could_need_every_descriptor_leave_connections_and_a_low_limit_is_reported() {
    let home = Home::with_servers(&["a", "b", "c", "d", "e"].map(|name| (name, "sh server")));
    Script::new(":").save(&home, "server");
    let gateway = home.start("sh -c 'ulimit -n 1024; exec trunkline serve --listen 127.0.0.1:0'");
    let warning = gateway.says("ulimit -n");
    let (before, _) = warning.split_once(" clients can be connected").unwrap();
    let connections: usize = before.rsplit(' ').next().unwrap().parse().unwrap();
    assert!((129..512).contains(&connections), "{warning}");
}

#[test]
fn one_user_s_forwarded_streams_leave_connections_for_their_calls_and_for_other_users() {
    let home = Home::with_servers(&[("demo", "trunkline sample demo")]);
    home.add_settings("[auth]\ntokens = true\n[fleet]\n");
    let create = |user| home.run(&format!("trunkline token create {user}")).exits(0).stdout;
    let [ann, bob] = ["ann", "bob"].map(|user| create(user).trim().to_owned());
    let (_owner, at_owner) = home.listen("trunkline serve");
    let other = home.start("sh -c 'ulimit -n 1024; exec trunkline serve --listen 127.0.0.1:0'");
    let url = other.url();
    let open_session = |token: &str| {
        let headers =
            format!("Authorization: Bearer {token}\r\nContent-Type: application/json\r\n");
        let opening = initialize("2025-11-25", json!({})).to_string();
        let stream = http::open("1.1", "POST", &at_owner, &headers, &opening);
        let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
        let session = lines.find(|line| line.starts_with("mcp-session-id: ")).unwrap();
        format!("{headers}{session}\r\n")
    };
    let listen = |headers: &str| {
        let stream = http::open("1.1", "GET", &url, headers, "");
        let (head, refusal) = http::read_message(&stream);
        if head.starts_with("http/1.1 200") { Ok(stream) } else { Err(refusal) }
    };

    let streams: Vec<_> = (0..140).map(|_| listen(&open_session(&ann)).unwrap()).collect();
    let session = open_session(&ann);
    assert_has!(listen(&session).unwrap_err(), "its share", "other instances", "ulimit -n");
    let ping = json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" }).to_string();
    assert_eq!(http::send("POST", &url, &session, &ping).body["result"], json!({}));
    listen(&open_session(&bob)).unwrap();
    drop(streams);
    eventually(|| listen(&session));
}
