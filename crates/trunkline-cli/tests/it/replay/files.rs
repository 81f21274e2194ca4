//! Reading a trace: its links, its limits, and damaged or incomplete records.

use serde_json::json;

use super::{Trace, output, response, text_of};
use crate::support::{Home, assert_has, call};

fn answer(home: &Home, flags: &str) -> (String, String) {
    let mut replay = home.start(&format!("trunkline replay t.jsonl {flags}"));
    let text = text_of(&replay.exchange(&call("work", json!({})))).to_owned();
    (text, replay.finish().exits(0).stderr)
}

fn refusal(home: &Home, flags: &str) -> String {
    home.run(&format!("trunkline replay t.jsonl {flags}")).exits(2).stderr
}

#[test]
fn a_cut_and_mixed_file_works_as_far_as_it_goes() {
    let lines =
        Trace::default().tool_call(json!({}), "whole").tool_call(json!({ "a": 1 }), "cut").lines();
    let home = Home::new();
    let mixed = format!("starting\n{{\"level\":\"info\"}}\n{}", &lines[..lines.len() - 20]);
    home.write("t.jsonl", format!("\u{feff}{}", mixed.replace('\n', "\r\n")));
    let (text, notes) = answer(&home, "");
    assert_eq!(text, "whole");
    assert_has!(notes, "left out: 1", "skipped lines: 3");
}

#[test]
fn the_outermost_link_is_the_default_and_any_can_be_chosen() {
    let link = |client, server| {
        Trace::default().tool_call(json!({}), server).between(client, server).lines()
    };
    let (home, inner) = (Home::new(), link("gateway", "desk") + &link("gateway", "files"));
    home.write("t.jsonl", inner.clone() + &link("client", "gateway"));
    let (text, notes) = answer(&home, "");
    assert_eq!(text, "gateway");
    assert_has!(notes, r#"["desk", "files"]"#);
    assert_eq!(answer(&home, "--link files").0, "files");
    assert_eq!(answer(&home, "--link gateway-desk").0, "desk");
    assert_has!(refusal(&home, "--link git"), "no link \"git\"", "\"desk\"");
    home.write("t.jsonl", inner);
    assert_has!(refusal(&home, ""), "several links");
    home.write("t.jsonl", link("gateway", "desk"));
    assert_eq!(answer(&home, "").0, "desk");
}

#[test]
fn only_what_is_kept_counts_towards_the_limit() {
    let mut trace = Trace::default();
    for _ in 0..100 {
        trace = trace
            .event("server", json!({ "kind": "stderr", "text": "x".repeat(2000) }))
            .says("client", call("work", json!({ "never": "x".repeat(2000) })))
            .event("server", json!({ "kind": "end", "text": "exited with status 1" }));
    }
    let home = trace.tool_call(json!({}), &"y".repeat(20_000)).saved();
    assert_has!(answer(&home, "--max-size 40kB").1, "left out: 100");
    assert_has!(refusal(&home, "--max-size 20kB"), "line 302", "--max-size");
}

#[test]
fn a_file_with_nothing_to_replay_says_why() {
    let home = Home::new();
    assert_has!(refusal(&home, ""), "t.jsonl", "No such file");
    home.write("t.jsonl", "hello\n");
    assert_has!(refusal(&home, ""), "trunkline tap");
    let home = Trace::default().says("client", call("work", json!({}))).saved();
    assert_has!(refusal(&home, ""), "trunkline explain");
    assert_has!(refusal(&home, "--call work"), "--url");
}

#[test]
fn an_answer_on_a_resumed_stream_is_kept() {
    let head = |method| json!({ "kind": "request", "method": method, "path": "/mcp", "headers": [["mcp-session-id", "a"]] });
    let records = [
        ("client", 1, head("POST")),
        ("client", 1, json!({ "kind": "message", "message": call("work", json!({})) })),
        ("server", 1, json!({ "kind": "end", "text": "the connection broke" })),
        ("client", 2, head("GET")),
        ("server", 2, json!({ "kind": "message", "message": response(output("late")) })),
    ];
    let trace = records.into_iter().fold(Trace::default(), |trace, (from, exchange, record)| {
        trace.event(from, record).in_exchange(exchange)
    });
    assert_eq!(answer(&trace.saved(), "").0, "late");
}

#[test]
fn a_gateways_endpoints_are_not_mixed() {
    let home = Home::new();
    home.write("g.toml", "[servers.demo]\ncommand = 'trunkline'\nargs = ['sample', 'demo']\n");
    let (_gateway, url) = home.listen("trunkline serve --config g.toml --trace t.jsonl");
    let list = |target: &str| home.run(&format!("trunkline list --json {target}")).exits(0).json();
    let [all, one] = ["", "/demo"].map(|path| list(&format!("--url {url}{path}")));
    assert_ne!(all, one);
    assert_eq!(list("-- trunkline replay t.jsonl --link gateway/demo"), one);
    let resent = home.run(&format!("trunkline replay t.jsonl --url {url}")).exits(0);
    assert_has!(resent.stderr, "gateway/demo");
}
