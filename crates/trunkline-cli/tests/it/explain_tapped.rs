//! `explain` on traces that `tap` really recorded.

use serde_json::{Value, json};

use crate::support::{Home, assert_has};

/// The calls of tools. Whatever else the client asked must have gone well.
fn tool_calls(home: &Home, status: i32) -> Vec<Value> {
    let report = home.run("trunkline explain trace --json").exits(status).json();
    assert_eq!(report["skipped"], 0);
    let calls = report["calls"].as_array().unwrap().iter().cloned();
    let (tools, others): (Vec<_>, Vec<_>) = calls.partition(|it| it["method"] == "tools/call");
    assert!(others.iter().all(|it| it["outcome"] == "ok"), "{report:#}");
    tools
}

#[test]
fn three_failures_that_look_alike_are_told_apart() {
    for era in ["modern", "legacy"] {
        let home = Home::new();
        let calls = [
            ("get_workshop", 3),
            (r#"read_workshop --args '{"workshop_id": 1}'"#, 1),
            ("read_workshop workshop_id=W99", 0),
        ];
        for (call, status) in calls {
            let tapped =
                format!("trunkline tap --trace trace -- trunkline sample workshops --era {era}");
            home.run(&format!("trunkline call {call} -- {tapped}")).exits(status);
        }
        let told = tool_calls(&home, 1);
        let outcomes: Vec<_> = told.iter().map(|it| it["outcome"].clone()).collect();
        assert_eq!(outcomes, ["unknown_tool", "invalid_arguments", "ok"], "{era}");
        assert_has!(told[0]["advice"], "repair the connection or the registration");
        assert_has!(told[1]["detail"], "workshop_id");
        assert_has!(told[2]["advice"], "ask a different question");
    }
}

#[test]
fn http_and_the_protocol_succeed_and_the_tool_fails() {
    for era in ["modern", "legacy"] {
        let home = Home::new();
        let (_server, url) =
            home.listen(&format!("trunkline sample workshops --fault backend-timeout --era {era}"));
        let (_tap, url) = home.listen(&format!("trunkline tap --trace trace --url {url}"));
        home.run(&format!("trunkline call search_workshops query=rust --url {url}")).exits(1);
        let told = tool_calls(&home, 1);
        assert_eq!((told.len(), &told[0]["outcome"]), (1, &json!("tool_failed")));
        assert_eq!(
            told[0]["layers"],
            json!({"transport": "ok", "http": "ok", "authorization": "ok", "protocol": "ok", "tool": "failed"})
        );
        assert_has!(home.run("trunkline explain trace").stdout, "HTTP 200", "timed out");
    }
}

#[test]
fn the_rounds_of_an_ask_are_one_call_in_either_era() {
    for era in ["modern", "legacy"] {
        let home = Home::new();
        let desk = format!("trunkline sample desk --era {era}");
        let started =
            home.run(&format!("trunkline call start_diagnosis host=a --json -- {desk}")).json();
        let handle = started["result"]["structuredContent"]["handle"].as_str().unwrap();
        home.run(&format!(
            r#"trunkline call run_remediation handle={handle} --answer '{{"approve": true}}' -- trunkline tap --trace trace -- {desk}"#
        ))
        .exits(0);
        let told = tool_calls(&home, 0);
        assert_eq!((told.len(), &told[0]["rounds"]), (1, &json!(2)), "{told:#?}");
    }
}

#[test]
fn a_server_that_exits_at_once_is_a_failure_of_the_transport() {
    let home = Home::new();
    let server = "sh -c 'read line; echo TOKEN is not set >&2; exit 1'";
    home.run(&format!("trunkline list -- trunkline tap --trace trace -- {server}")).exits(4);
    assert_has!(
        home.run("trunkline explain trace").exits(1).stdout,
        "transport failed",
        "stderr: TOKEN is not set"
    );
}

#[test]
fn a_tap_between_transports_records_two_healthy_links() {
    for era in ["modern", "legacy"] {
        let home = Home::new();
        let (_server, url) = home.listen(&format!("trunkline sample demo --era {era}"));
        let add = "trunkline call add a=19 b=23 --";
        home.run(&format!("{add} trunkline tap --trace trace --url {url}")).exits(0);
        let links: Vec<_> =
            tool_calls(&home, 0).iter().map(|it| json!([it["client"], it["server"]])).collect();
        assert_eq!(links, [json!(["tap", "server"]), json!(["client", "tap"])]);
        for link in ["", "--link server"] {
            let replayed = home.run(&format!("{add} trunkline replay trace {link}")).exits(0);
            assert_has!(replayed.stdout, "42");
        }
    }
}
