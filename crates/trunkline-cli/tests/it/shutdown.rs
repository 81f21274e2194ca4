//! However the binary ends, running calls are settled and no process is left behind.

use std::thread::{self, JoinHandle};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Home, Script, call, eventually, http, json_lines, request};

/// A launcher that starts a launcher that starts the server, as `npx` does, and a helper that
/// ignores both the end of input and SIGTERM. All hold a pipe, which ends when the last is gone.
struct ProcessTree(JoinHandle<String>);

impl ProcessTree {
    fn configure(home: &Home) -> Self {
        home.run("mkfifo alive").exits(0);
        home.write("launcher", "exec 9>alive; sh -c 'sh server; exit'; exit");
        let helper = "(trap '' TERM INT HUP; exec sleep 600) </dev/null >/dev/null 2>&1 & printf started >&9";
        Script::new(":").after(helper).save(home, "server");
        home.configure(&[("family", "sh launcher")]);
        let pipe = home.path("alive");
        Self(thread::spawn(|| std::fs::read_to_string(pipe).unwrap()))
    }

    #[track_caller]
    fn assert_gone(self) {
        eventually(|| self.0.is_finished().then_some(()).ok_or("every process to end".into()));
        assert_eq!(self.0.join().unwrap(), "started");
    }
}

#[test]
fn the_end_of_input_leaves_no_process() {
    let home = Home::new();
    let tree = ProcessTree::configure(&home);
    let gateway = home.start("trunkline serve --stdio");
    gateway.says("ready");
    gateway.finish().exits(0);
    tree.assert_gone();
}

#[test]
fn no_signal_leaves_a_process() {
    // Whoever runs the tests may ignore SIGHUP. What is caught here is the default in a child.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let _caught = runtime
        .block_on(async { tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()) });

    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
        for transport in ["--stdio", "--listen 127.0.0.1:0"] {
            // That one asks for a reload.
            if signal == Signal::HUP && transport != "--stdio" {
                continue;
            }
            let home = Home::new();
            let tree = ProcessTree::configure(&home);
            let gateway = home.start(&format!("trunkline serve {transport}"));
            gateway.says("ready");
            gateway.signal(signal);

            let is_caught =
                signal != Signal::KILL && (signal != Signal::HUP || cfg!(target_os = "linux"));
            assert_eq!(gateway.wait().status, is_caught.then_some(0), "{signal:?} {transport}");
            tree.assert_gone();
        }
    }
}

#[test]
fn a_client_command_leaves_no_process() {
    for target in ["-- sh launcher", "--config trunkline.toml"] {
        let home = Home::new();
        let tree = ProcessTree::configure(&home);
        home.run(&format!("trunkline list {target}")).exits(0);
        tree.assert_gone();
    }
}

#[test]
fn a_server_that_is_still_starting_is_ended_too() {
    for (line, status) in
        [("serve --stdio", 0), ("list --config trunkline.toml", 130), ("list -- sh launcher", 130)]
    {
        let home = Home::new();
        let tree = ProcessTree::configure(&home);
        home.write("server", "printf started >&9; touch waiting; exec sleep 600");
        let command = home.start(&format!("trunkline {line}"));
        eventually(|| home.path("waiting").metadata().map_err(|error| error.to_string()));
        command.signal(Signal::TERM);
        command.wait().exits(status);
        tree.assert_gone();
    }
}

#[test]
fn nohup_keeps_the_gateway_running() {
    let home = Home::new();
    let (gateway, url) = home.listen("nohup trunkline serve --server demo");
    gateway.signal(Signal::HUP);
    gateway.says("ready");
    assert_eq!(http::get(&url.replace("/mcp", "/readyz")).status, 200);
}

/// A server whose calls finish once the file `go` exists.
fn configure_gated(home: &Home) {
    let on_call = r#"until [ -e go ]; do sleep 0.05; done; reply '{"content":[{"type":"text","text":"finished"}]}'"#;
    Script::new(on_call).save(home, "server");
    home.configure(&[("slow", "sh server")]);
}

#[test]
fn a_running_call_is_answered_after_the_input_ends() {
    let home = Home::new();
    configure_gated(&home);
    let mut gateway = home.start("trunkline serve --stdio");
    let mut listen =
        request("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
    listen["id"] = "listen".into();
    gateway.exchange(&listen);
    gateway.send(&call("slow__work", json!({})));
    gateway.close_input();
    home.receives("server", "tools/call");
    home.write("go", "");

    let messages = json_lines(&gateway.wait().exits(0).stdout);
    let answer = messages.iter().find(|it| it["id"] == 1).unwrap();
    assert_eq!(answer["result"]["content"][0]["text"], "finished");
}

#[test]
fn a_signal_lets_an_http_call_finish() {
    let home = Home::new();
    configure_gated(&home);
    let (gateway, url) = home.listen("trunkline serve");
    let caller = home.start(&format!("trunkline call slow__work --url {url}"));
    home.receives("server", "tools/call");
    gateway.signal(Signal::TERM);
    gateway.says("stopping");
    home.write("go", "");

    assert_eq!(caller.wait().exits(0).stdout, "finished\n");
    gateway.wait().exits(0);
}
