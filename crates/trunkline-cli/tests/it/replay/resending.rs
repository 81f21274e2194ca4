//! Sending a recording to a server again, and the differences that are reported.

use serde_json::{Value, json};

use super::{DEMO, ERAS, Trace, output, record};
use crate::support::{Finished, Home, Script, assert_has, request};

fn resend(home: &Home, rest: &str) -> Finished {
    home.run(&format!("trunkline replay t.jsonl {rest}"))
}

fn paths(report: &Value) -> Vec<&str> {
    let calls = report["calls"].as_array().unwrap().iter();
    let differences = calls.filter_map(|call| call["differences"].as_array()).flatten();
    differences.map(|it| it["path"].as_str().unwrap()).collect()
}

#[test]
fn the_same_server_does_not_differ_in_either_era_and_a_new_tool_does() {
    for recorded in ERAS {
        let home = Home::new();
        record(&home, &format!("call add a=19 b=23 --era {recorded}"), DEMO);
        for era in ERAS {
            let report = resend(&home, &format!("--json --call-all --era {era} -- {DEMO}"));
            let report = report.exits(0).json();
            assert_eq!((&report["same"], &report["skipped"]), (&json!(4), &json!(0)), "{report}");
        }
        let report = resend(&home, &format!("--json -- {DEMO} --extra-tools 1")).exits(1).json();
        // `call` lists the tools before the call and after it.
        let [path, again] = paths(&report)[..] else { panic!("{report}") };
        assert!(path.starts_with("result.tools.") && path == again, "{report}");
    }
}

#[test]
fn nothing_with_an_effect_is_sent_unless_named_and_nothing_redacted_ever() {
    let home = Trace::default()
        .tool_call(json!({}), "done")
        .tool_call(json!({ "deep": ["key [redacted]"] }), "done")
        .answered(request("acme/reset", json!({})), json!({}))
        .saved();
    Script::replying(&output("done")).save(&home, "server");
    let sent = || ["tools/call", "acme/reset"].map(|it| home.received("server", it).len());
    assert_has!(resend(&home, "-- sh server").exits(1).stdout, "--call", "3 skipped");
    assert_eq!(sent(), [0, 0]);
    assert_has!(resend(&home, "--call work -- sh server").exits(0).stdout, "redacted", "2 skipped");
    assert_eq!(sent(), [1, 0]);
    assert_has!(resend(&home, "--call-all -- sh server").exits(1).stdout, "Method not found");
    assert_eq!(sent(), [2, 1]);
    assert_has!(resend(&home, "--call wrok -- sh server").exits(2).stderr, "no call of \"wrok\"");
}

#[test]
fn skipping_every_call_is_no_success_though_the_lists_are_the_same() {
    let home = Home::new();
    record(&home, "list", DEMO);
    assert_has!(resend(&home, &format!("-- {DEMO}")).exits(0).stdout, "0 skipped");

    record(&home, "call add a=19 b=23", DEMO);
    let idle = resend(&home, &format!("-- {DEMO}")).exits(1);
    assert_has!(idle.stdout, "0 different, 1 skipped");
    assert_has!(idle.stderr, "error: every call was skipped", "--call-all");
    assert_eq!(resend(&home, &format!("--json -- {DEMO}")).exits(1).json()["skipped"], 1);

    record(&home, "read demo://greeting", DEMO);
    assert_has!(resend(&home, &format!("-- {DEMO}")).exits(0).stdout, "1 skipped");
}

#[test]
fn differences_have_paths_and_leave_out_ids_and_times() {
    let result = |id: &str, time: &str, count: u64| {
        let data = json!({ "id": id, "note": format!("at {time}."), "count": count });
        let mut result = output(&data.to_string());
        result["structuredContent"] = json!({ "a.b": data });
        result
    };
    let old = result("0b9c1f0e-5a51-4c0b-9d55-2f3a6f1c7e11", "2026-01-02T03:04:05Z", 1);
    let new = result("7d1e2a90-11aa-4f7e-8a01-c4b5d6e7f809", "2026-07-28T12:00:00.5+02:00", 2);
    let home = Trace::default().answered(crate::support::call("work", json!({})), old).saved();
    Script::replying(&new).save(&home, "server");
    let report = resend(&home, "--json --call work -- sh server").exits(1).json();
    let structured = r#"result.structuredContent["a.b"].count"#;
    assert_eq!(paths(&report), ["result.content[0].text.count", structured]);
    assert_eq!(
        report["calls"][0]["differences"][1],
        json!({ "path": structured, "recorded": 1, "now": 2 })
    );
    let ignoring = format!("--ignore 'result.content[*].text' --ignore '{structured}'");
    resend(&home, &format!("{ignoring} --call work -- sh server")).exits(0);
    assert_has!(
        resend(&home, "--ignore content -- sh server").exits(2).stderr,
        "starts with result"
    );
}

#[test]
fn a_recorded_answer_goes_only_to_the_recorded_question() {
    let asking = |message: &str| {
        Script::asking(&json!({ "message": message, "requestedSchema": { "type": "object",
                                "properties": { "sure": { "type": "boolean" } } } }))
    };
    let home = Home::new();
    asking("Delete one?").save(&home, "old");
    record(&home, r#"call work --answer '{"sure":true}'"#, "sh old");
    resend(&home, "--call work -- sh old").exits(0);
    let retry = &home.received("old", "tools/call")[3]["params"];
    assert_eq!(retry["inputResponses"]["question"]["content"], json!({ "sure": true }));

    asking("Delete all?").save(&home, "new");
    let report = resend(&home, "--json --call work -- sh new").exits(1).json();
    assert_eq!(paths(&report), ["asks[0].params.message", "result"]);
    assert_eq!(home.received("new", "tools/call").len(), 1);
}

#[test]
fn pages_are_fetched_with_the_servers_own_cursors() {
    let pages = |cursor: &str| {
        Trace::default()
            .answered(
                request("tools/list", json!({})),
                json!({ "tools": [], "nextCursor": cursor }),
            )
            .answered(request("tools/list", json!({ "cursor": cursor })), json!({ "tools": [] }))
    };
    let home = pages("old").saved();
    home.write("new.jsonl", pages("new").lines());
    assert_has!(resend(&home, "-- trunkline replay new.jsonl").exits(0).stdout, "2 the same");
    assert_has!(resend(&home, &format!("-- {DEMO}")).exits(1).stdout, "the list ended");
}

#[test]
fn a_servers_text_cannot_move_the_cursor_and_no_server_is_no_match() {
    let home = Trace::default().tool_call(json!({}), "old").saved();
    Script::replying(&output("\u{9b}2J\u{202e}new")).save(&home, "server");
    let shown = resend(&home, "--call work -- sh server").exits(1).stdout;
    assert!(shown.contains("new") && !shown.contains(['\u{9b}', '\u{202e}']), "{shown}");
    resend(&home, "--json -- no-such-server").outcome("transport", 4);
}
