//! A gateway with few file descriptors, and clients that take all that they can.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Home, MODERN, Script, assert_has, call, eventually, http};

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
