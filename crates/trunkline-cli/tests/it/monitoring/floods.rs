//! Floods of log lines, and a standard error or a trace that nobody reads.

use std::fs::File;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Home, Process, Script, assert_has, call, http};

/// Writes 1,000 lines of 300 bytes to its stderr before it answers.
fn flooding() -> Script {
    let line = "flood ".repeat(50);
    Script::new(&format!(r#"yes '{line}' | head -n 1000 >&2; reply '{{"content":[]}}'"#))
}

fn assert_answers(gateway: &mut Process, tool: &str) {
    let answer = gateway.exchange(&call(tool, json!({})));
    assert_eq!(answer["result"]["content"], json!([]), "{answer}");
}

#[test]
fn each_kind_of_flood_is_cut_with_a_count_and_hides_nothing_of_another_server() {
    let home = Home::with_servers(&[("loud", "sh loud"), ("bad", "sh bad"), ("calm", "sh calm")]);
    flooding().save(&home, "loud");
    let log = json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": { "data": "flood ".repeat(50) } });
    Script::replying(&json!({ "content": [] }))
        .after(&format!("yes '{log}' | head -n 1000"))
        .save(&home, "bad");
    Script::new(r#"echo one quiet line >&2; reply '{"content":[]}'"#).save(&home, "calm");
    let mut gateway = home.start("env TRUNKLINE_LOG=debug trunkline serve --stdio");
    for tool in ["loud__work", "bad__work", "calm__work"] {
        assert_answers(&mut gateway, tool);
    }
    gateway.says("about server \"");

    let said = gateway.finish().exits(0).stderr;
    assert_has!(said, "one quiet line");
    for (server, verb) in [("loud", "wrote"), ("bad", "logged")] {
        let written = said.matches(&format!("server \"{server}\" {verb}: ")).count();
        let reports = said.lines().filter(|it| it.contains(&format!("about server \"{server}\"")));
        let count = |line: &str| line.split(' ').nth(3).unwrap().parse::<usize>().unwrap();
        let dropped: usize = reports.map(count).sum();
        assert!(dropped > 0 && written + dropped == 1000, "{server}: {written} and {dropped}");
    }
}

#[test]
fn a_caller_cannot_flood_the_log() {
    let home = Home::with_servers(&[("demo", super::DEMO)]);
    let (gateway, url) = home.listen("env TRUNKLINE_LOG=debug trunkline serve");
    let mut request = call("add", json!({}));
    request["params"]["_meta"]["io.modelcontextprotocol/logLevel"] = "x".repeat(300).into();
    for _ in 0..1000 {
        assert_eq!(http::post(&url, &request).status, 400);
    }
    gateway.signal(Signal::TERM);
    assert_has!(gateway.wait().exits(0).stderr, " log lines: the limit is");
}

#[test]
fn neither_a_call_nor_the_exit_waits_for_a_log_or_a_trace_that_nobody_reads() {
    for trace in ["", "--trace /dev/stderr"] {
        let home = Home::with_servers(&[("loud", "sh loud")]);
        flooding().save(&home, "loud");
        home.run("mkfifo log").exits(0);
        let _unread = File::options().read(true).write(true).open(home.path("log")).unwrap();
        let serve =
            format!("sh -c 'TRUNKLINE_LOG=debug exec trunkline serve --stdio {trace} 2>log'");
        let mut gateway = home.start(&serve);
        assert_answers(&mut gateway, "loud__work");
        assert_answers(&mut gateway, "loud__work");
        gateway.finish().exits(0);
    }
}

#[test]
fn a_command_that_does_one_thing_drops_nothing() {
    let home = flooding().in_new_home();
    let said = home.run("env TRUNKLINE_LOG=debug trunkline call work -- sh server").exits(0).stderr;
    assert_eq!(said.matches(" wrote: ").count(), 1000);
}
