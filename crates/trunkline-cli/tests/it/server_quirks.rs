//! Servers that work with forgiving clients work with the commands, and through the gateway.

use serde_json::json;

use crate::support::quirky_server::{Quirk, serve};
use crate::support::{Home, Script, assert_has, http, initialize, names, request};

const QUIRKS: [Quirk; 6] = [
    Quirk::Compresses("gzip"),
    Quirk::FailsTheProbe(500),
    Quirk::WritesLatin1,
    Quirk::NeedsItsCookie,
    Quirk::DeclaresNothing,
    Quirk::EndsListsWith(""),
];
const RESULT: &str = "caf\u{fffd}\n";

#[test]
fn a_server_with_quirks_works_directly_and_in_both_views() {
    let others = [Quirk::Streams, Quirk::FailsTheProbe(401), Quirk::EndsListsWith("again")];
    for quirks in [QUIRKS.to_vec(), [&QUIRKS[..], &others].concat()] {
        let (home, server) = (Home::new(), serve(&quirks));
        home.write("trunkline.toml", format!("[servers.odd]\nurl = \"{server}\""));
        let (gateway, url) = home.listen("trunkline serve");
        let view = format!("{url}/odd");
        for (url, prefix) in [(&server, ""), (&url, "odd__"), (&view, "")] {
            let called = home.run(&format!("trunkline call {prefix}work --url {url}")).exits(0);
            assert_eq!(called.stdout, RESULT);
            for (kind, name) in [("tools", "work"), ("prompts", "greet")] {
                let listed =
                    home.run(&format!("trunkline list {kind} --json --url {url}")).exits(0);
                assert_eq!(names(&listed.json()[kind]), [format!("{prefix}{name}")]);
            }
        }
        let declared = json!({ "tools": {}, "prompts": {} });
        let discovery = http::post(&view, &request("server/discover", json!({}))).body;
        assert_eq!(discovery["result"]["capabilities"], declared);
        let hello = initialize("2025-11-25", json!({}));
        let headers =
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n";
        let greeting = http::send("POST", &view, headers, &hello.to_string()).body;
        assert_eq!(greeting["result"]["capabilities"], declared);
        let log = gateway.says("1 tool");
        assert!(!log.contains("warning"), "{log}");
    }
}

#[test]
fn a_trace_has_the_decoded_messages_and_no_cookie() {
    let (home, server) = (Home::new(), serve(&[Quirk::Compresses("gzip"), Quirk::NeedsItsCookie]));
    home.write("trunkline.toml", format!("[servers.odd]\nurl = \"{server}\""));
    home.run("trunkline call odd__work -- trunkline serve --stdio --trace t.jsonl").exits(0);
    let trace = home.read("t.jsonl");
    assert_has!(trace, "café", "\"cookie\"", "set-cookie");
    assert!(!trace.contains("walnut"), "{trace}");
    home.run("trunkline explain t.jsonl").exits(0);
}

#[test]
fn tap_passes_a_compressed_answer_on_decoded() {
    let (home, server) = (Home::new(), serve(&[Quirk::Compresses("gzip"), Quirk::Streams]));
    let (_tap, url) = home.listen(&format!("trunkline tap --trace t.jsonl --url {server}"));
    assert_eq!(home.run(&format!("trunkline call work --url {url}")).exits(0).stdout, "café\n");
    crate::support::eventually(|| {
        let trace = home.read("t.jsonl");
        if trace.contains("café") { Ok(()) } else { Err(trace) }
    });
}

#[test]
fn a_server_that_ignores_or_fails_lists_that_it_does_not_declare_costs_no_warning() {
    for refusal in
        [":", r#"printf '{"jsonrpc":"2.0","id":%s,"error":{"code":1,"message":"No"}}\n' "$id""#]
    {
        let refuse = format!("refuse() {{ {refusal}; }}");
        let home = Script::replying(&json!({ "content": [] })).after(&refuse).in_new_home();
        home.configure(&[("terse", "sh server")]);
        for target in ["-- sh server", "-- trunkline serve --stdio"] {
            let listed = home.run(&format!("trunkline list prompts --json {target}")).exits(0);
            assert_eq!(listed.json()["prompts"], json!([]));
            assert_eq!(listed.stderr, "");
        }
        let mut gateway = home.start("trunkline serve --stdio");
        assert_eq!(
            gateway.exchange(&request("prompts/list", json!({})))["result"]["prompts"],
            json!([])
        );
        let log = gateway.finish().exits(0).stderr;
        assert!(!log.contains("warning"), "{log}");
    }
}
