//! The audit log of a running gateway, as `trunkline audit` shows and verifies it.

use std::collections::HashSet;
use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Home, Script, assert_has, call, eventually, http, json_lines};

const DEMO: &[(&str, &str)] = &[("demo", "trunkline sample demo")];
const ADD: &str = "trunkline call demo__add a=19 b=23 --config trunkline.toml";

fn shown(home: &Home, flags: &str) -> Vec<Value> {
    json_lines(&home.run(&format!("trunkline audit show --json {flags}")).exits(0).stdout)
}

#[test]
fn a_failed_result_under_http_200_is_audited_as_a_failure() {
    let home = Script::replying(&json!({ "content": [], "isError": true })).in_new_home();
    home.configure(&[("desk", "sh server")]);
    let (_gateway, url) = home.listen("trunkline serve");
    let response = http::post(&url, &call("desk__work", json!({ "user": "bob", "token": "t" })));
    assert_eq!((response.status, &response.body["result"]["isError"]), (200, &json!(true)));

    let entry = eventually(|| shown(&home, "--outcome tool_failed").pop().ok_or("an entry".into()));
    assert_eq!(
        json!(["principal", "server", "method", "name", "arguments"].map(|it| &entry[it])),
        json!(["local", "desk", "tools/call", "work", { "user": "bob", "token": "[redacted]" }])
    );
    home.run("trunkline audit verify --config trunkline.toml").exits(0);
}

#[test]
fn show_filters_and_keeps_each_call_on_one_harmless_line() {
    let home = Home::with_servers(DEMO);
    let mut gateway = home.start("trunkline serve --stdio");
    gateway.exchange(&call("demo__add", json!({ "a": 1, "b": 2 })));
    gateway.exchange(&call("no\n\u{1b}[2J\u{202e}such", json!({})));
    gateway.finish().exits(0);

    let text = home.run("trunkline audit show").exits(0).stdout;
    assert_eq!(text.lines().count(), 2, "{text}");
    assert_has!(text, "local  demo  tools/call  add", r#""no\n\u001b[2J\u202esuch""#);
    for (flags, count) in [
        ("--server demo --name add --principal local", 1),
        ("--principal eve", 0),
        ("--outcome unknown_tool", 1),
        ("--since 1h", 2),
        ("--until 2020-01-01", 0),
    ] {
        assert_eq!(shown(&home, flags).len(), count, "{flags}");
    }
    assert_has!(home.run("trunkline audit show --outcome fine").exits(2).stderr, "tool_failed");
}

#[test]
fn verify_names_an_edited_record_and_exits_1() {
    let home = Home::with_servers(DEMO);
    home.run(&format!("{ADD} --state state")).exits(0);
    let file = fs::read_dir(home.path("state/audit")).unwrap().next().unwrap().unwrap().path();
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("\"ok\"", "\"denied\"")).unwrap();

    let verdict = home.run("trunkline audit verify --state state").exits(1).stdout;
    assert_has!(verdict, "record 3 was edited", ".jsonl:3");
    let report = home.run("trunkline audit verify --json --state state").exits(1).json();
    assert_eq!(
        (&report["ok"], &report["problems"][0]["damage"]),
        (&json!(false), &json!("edited"))
    );
}

#[test]
fn verify_does_not_vouch_for_a_directory_with_no_log() {
    let verified = Home::new().run("trunkline audit verify --state mistyped").exits(0);
    assert_eq!(verified.stdout, "");
    assert_has!(verified.stderr, "mistyped", "has no audit log");
}

#[test]
fn show_merges_the_logs_that_it_is_given() {
    let home = Home::with_servers(DEMO);
    for (number, state) in ["a", "b", "a", "c"].iter().enumerate() {
        let call = format!("call demo__add a={number} b=0 --config trunkline.toml");
        home.run(&format!("trunkline {call} --state {state}")).exits(0);
    }
    let file = fs::read_dir(home.path("c/audit")).unwrap().next().unwrap().unwrap().file_name();
    let logs = format!("c/audit/{} b/audit a a/audit", file.display());
    // Nothing listens there, and `show` doesn't try.
    home.write("down.toml", "[store]\nurl = 'postgres:///none?host=/nonexistent'\n");
    let entries = shown(&home, &format!("{logs} --config down.toml"));
    let numbers: Vec<_> = entries.iter().map(|it| it["arguments"]["a"].clone()).collect();
    assert_eq!(numbers, [0, 1, 2, 3]);

    let verified = home.run("trunkline audit verify a/audit --state a --json").exits(0).json();
    assert_eq!(verified["chains"], 2);
    let verified = home.run("trunkline audit verify b --config down.toml").exits(2);
    assert_has!(verified.stderr, "PostgreSQL can't be reached");
    for wrong in ["mistyped", "trunkline.toml"] {
        assert_has!(home.run(&format!("trunkline audit show a {wrong}")).exits(2).stderr, wrong);
    }
}

#[test]
fn a_retired_secret_still_verifies_its_records() {
    let (home, old, new) = (Home::with_servers(DEMO), "o".repeat(32), "n".repeat(32));
    let run =
        |secrets: &str, line: &str| home.run(&format!("env TRUNKLINE_SECRET={secrets} {line}"));
    let both = format!("{new},{old}");
    run(&old, ADD).exits(0);
    run(&both, ADD).exits(0);
    assert_eq!(run(&both, "trunkline audit verify --json").exits(0).json()["records"], 5);
    assert_has!(run(&new, "trunkline audit verify").exits(1).stdout, "retired secret");
}

#[test]
fn after_a_kill_under_load_every_call_that_ran_has_its_intent() {
    let home = Script::new(r#"case $line in *'"hold"'*) ;; *) reply '{"content":[]}';; esac"#)
        .in_new_home();
    home.configure(&[("desk", "sh server")]);
    home.add_settings("[audit]\nfile_size = \"8KiB\"\n");
    let work = |number: u64, arguments: Value| {
        let mut request = call("desk__work", arguments);
        request["id"] = number.into();
        request
    };

    let mut gateway = home.start("trunkline serve --stdio");
    gateway.send(&work(0, json!({ "n": 0, "hold": true })));
    home.receives("server", "tools/call");
    let mut numbers = 1..;
    eventually(|| {
        numbers.by_ref().take(50).for_each(|n| gateway.send(&work(n, json!({ "n": n }))));
        (home.received("server", "tools/call").len() > 200).then_some(()).ok_or("load".into())
    });
    gateway.signal(Signal::KILL);
    gateway.wait();

    home.run("trunkline audit verify").exits(0);
    let entries = shown(&home, "");
    let intents = entries.iter().filter(|it| it["reason"].is_null());
    let intended: HashSet<_> = intents.map(|it| &it["arguments"]["n"]).collect();
    for ran in home.received("server", "tools/call") {
        assert!(intended.contains(&ran["params"]["arguments"]["n"]), "{ran}");
    }
    assert_eq!(entries[0]["outcome"], "outcome_unknown");

    home.run("trunkline call desk__work --config trunkline.toml").exits(0);
    assert_eq!(home.run("trunkline audit verify --json").exits(0).json()["chains"], 2);
    assert_eq!(shown(&home, "").len(), entries.len() + 1);
}

/// A limit on the size of files stops a write halfway, as a full disk does.
#[cfg(target_os = "linux")]
#[test]
fn on_a_full_disk_nothing_runs_and_the_chain_survives() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let home = Script::replying(&json!({ "content": [] })).in_new_home();
    home.configure(&[("desk", "sh server")]);
    let mut gateway = home.start("sh -c \"trap '' XFSZ; exec trunkline serve --stdio\"");
    let (id, unlimited) = (Some(gateway.id()), getrlimit(Resource::Fsize));
    let mut fails =
        || gateway.exchange(&call("desk__work", json!({})))["result"]["isError"] == true;
    assert!(!fails());

    prlimit(id, Resource::Fsize, Rlimit { current: Some(700), ..unlimited }).unwrap();
    assert!(fails() && fails() && fails());
    assert_eq!(home.received("server", "tools/call").len(), 1);
    home.run("trunkline audit verify").exits(0);

    prlimit(id, Resource::Fsize, unlimited).unwrap();
    assert!(!fails());
    let log = gateway.finish().exits(0).stderr;
    assert_eq!(log.matches("every call is denied").count(), 1, "{log}");
    home.run("trunkline audit verify").exits(0);
    let outcomes: Vec<_> = shown(&home, "").iter().map(|it| it["outcome"].clone()).collect();
    assert_eq!(outcomes, ["ok", "denied", "ok"]);
}
