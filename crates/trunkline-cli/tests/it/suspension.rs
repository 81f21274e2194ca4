//! A gateway that is stopped for longer than its timeouts, while answers arrive.

use std::io::Write;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Home, MODERN, Script, call, http};

const TIMEOUT: &str = "timeout = \"3s\"\n";
const STOP: Duration = Duration::from_secs(4);
/// More than a pipe holds.
const SIZE: usize = 1 << 20;

fn large_result() -> Value {
    json!({ "content": [{ "type": "text", "text": "x".repeat(SIZE) }] })
}

#[test]
fn answers_that_arrived_meanwhile_are_read_on_stdio_and_http() {
    let ((called, is_called), (go, may_go)) = (mpsc::channel(), mpsc::channel());
    let remote = http::listen(move |mut stream| {
        let request: Value = serde_json::from_str(&http::read_message(&stream).1).unwrap();
        let result = match request["method"].as_str().unwrap() {
            "tools/call" => {
                called.send(()).unwrap();
                may_go.recv().map(|()| large_result()).unwrap()
            }
            "tools/list" => {
                json!({ "tools": [{ "name": "work", "inputSchema": { "type": "object" } }] })
            }
            _ => json!({ "supportedVersions": [MODERN], "capabilities": { "tools": {} } }),
        };
        let body = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string();
        let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json";
        let _ = write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    });
    let home = Home::with_servers(&[("piped", "sh server")]);
    home.add_settings(&format!("{TIMEOUT}[servers.remote]\nurl = \"{remote}\"\n{TIMEOUT}"));
    home.write("result", large_result());
    Script::new(r#"result=$(cat result); until [ -e go ]; do sleep 0.1; done; reply "$result""#)
        .save(&home, "server");
    let (gateway, url) = home.listen("trunkline serve");
    gateway.says("claude mcp add");

    let calls = ["piped__work", "remote__work"].map(|tool| {
        let url = url.clone();
        thread::spawn(move || http::post(&url, &call(tool, json!({}))).body)
    });
    home.receives("server", "tools/call");
    is_called.recv_timeout(Duration::from_secs(90)).unwrap();
    gateway.signal(Signal::STOP);
    home.write("go", "");
    go.send(()).unwrap();
    thread::sleep(STOP);
    gateway.signal(Signal::CONT);
    for call in calls {
        let answer = call.join().unwrap();
        let text = answer["result"]["content"][0]["text"].as_str().unwrap_or_default();
        assert_eq!(text.len(), SIZE, "{answer}");
    }
}
