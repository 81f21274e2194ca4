//! Serving a recording in place of its server.

use serde_json::{Value, json};

use super::{DEMO, ERAS, Trace, legacy, output, record, response, text_of};
use crate::support::{Home, assert_has, call, http, request};

const REPLAY: &str = "trunkline replay t.jsonl";

#[test]
fn a_client_of_either_era_uses_a_tapped_recording_of_either() {
    for recorded in ERAS {
        let home = Home::new();
        let listed = record(&home, &format!("list tools --era {recorded}"), DEMO);
        record(&home, &format!("call add a=19 b=23 --era {recorded}"), DEMO);
        let (_server, url) = home.listen(REPLAY);
        for era in ERAS {
            for target in [format!("--url {url}"), format!("-- {REPLAY}")] {
                let run = |words| home.run(&format!("trunkline {words} --era {era} {target}"));
                assert_eq!(run("call add b=23 a=19").exits(0).stdout, "The sum is 42\n");
                assert_eq!(run("list tools --json").exits(0).json(), listed);
            }
        }
    }
}

#[test]
fn tapped_asks_are_asked_again_and_lead_only_where_they_led() {
    for recorded in ERAS {
        let (home, desk) = (Home::new(), "trunkline sample desk");
        let diagnosis = record(&home, "call start_diagnosis host=laptop-42", desk);
        let handle = diagnosis["result"]["structuredContent"]["handle"].as_str().unwrap();
        let command = |approve: bool, era| {
            format!(
                "call run_remediation handle={handle} --answer '{{\"approve\":{approve}}}' --era {era}"
            )
        };
        let replayed = |approve, era| {
            home.run(&format!("trunkline {} --json -- {REPLAY}", command(approve, era)))
        };
        record(&home, &command(false, recorded), desk);
        for era in ERAS {
            let refused = replayed(true, era).outcome("protocol", 3);
            assert_has!(refused["error"], "weren't recorded", r#""approve":false"#);
        }
        record(&home, &command(true, recorded), desk);
        for era in ERAS {
            assert_has!(text_of(&replayed(true, era).outcome("ok", 0)), "laptop-42");
            assert_has!(replayed(false, era).outcome("tool_failed", 1)["error"], "not approved");
        }
    }
}

#[test]
fn repeats_get_the_answers_in_order_and_then_the_last() {
    let trace = Trace::default().tool_call(json!({ "a": 1, "b": [2.5] }), "first");
    let home = trace.tool_call(json!({ "b": [2.5], "a": 1.0 }), "second").saved();
    let mut replay = home.start(REPLAY);
    let mut again = call("work", json!({ "b": [2.5], "a": 1 }));
    (again["id"], again["params"]["_meta"]["progressToken"]) = ("x".into(), 7.into());
    for expected in ["first", "second", "second"] {
        let response = replay.exchange(&again);
        assert_eq!((text_of(&response), &response["id"]), (expected, &json!("x")));
    }
}

#[test]
fn what_was_not_recorded_is_an_error_that_names_the_nearest() {
    let trace = Trace::default().answered(call("other", json!({ "a": 1, "b": 3 })), output("no"));
    let trace = trace.tool_call(json!({ "a": 5, "b": 5 }), "no");
    let home = trace.tool_call(json!({ "a": 1, "b": 9007199254740993_u64 }), "no").saved();
    let mut replay = home.start(REPLAY);
    for (tool, b) in [("work", 9007199254740992_u64), ("wrok", 9007199254740993)] {
        let error = &replay.exchange(&call(tool, json!({ "a": 1, "b": b })))["error"];
        assert_has!(error["message"], "wasn't recorded", r#"work {"a":1,"b":9007199254740993}"#);
    }
    let error = &replay.exchange(&request("prompts/list", json!({})))["error"];
    assert_has!(error["message"], "This prompts/list request wasn't recorded");
    let mut stateful = call("work", json!({ "a": 5, "b": 5 }));
    stateful["params"]["requestState"] = "0.0.0".into();
    assert_has!(replay.exchange(&stateful)["error"]["message"], "requestState");
}

#[test]
fn only_the_redacted_part_matches_anything() {
    let arguments = json!({ "key": "[redacted]", "note": "use [redacted] now" });
    let home = Trace::default().tool_call(arguments, "in").saved();
    let mut replay = home.start(REPLAY);
    let mut send = |arguments| replay.exchange(&call("work", arguments));
    assert_eq!(text_of(&send(json!({ "key": [1], "note": "use abc now" }))), "in");
    for other in [json!({ "key": "k", "note": "use abc later" }), json!({ "note": "use abc now" })]
    {
        assert_has!(send(other)["error"]["message"], "wasn't recorded");
    }
}

#[test]
fn progress_and_errors_come_back() {
    let tokened = |token: Value| {
        let mut request = call("work", json!({}));
        request["params"]["_meta"]["progressToken"] = token;
        request
    };
    let progress = |token: Value| {
        json!({ "jsonrpc": "2.0", "method": "notifications/progress",
                "params": { "progress": 1, "total": 2, "progressToken": token } })
    };
    let failed = json!({ "jsonrpc": "2.0", "id": 1,
                         "error": { "code": -32000, "message": "down", "data": [1] } });
    let trace = Trace::default().says("client", tokened(3.into()));
    let home = trace.says("server", progress(3.into())).says("server", failed.clone()).saved();
    let mut replay = home.start(REPLAY);
    assert_eq!(replay.exchange(&call("work", json!({}))), failed);
    assert_eq!(replay.exchange(&tokened("mine".into())), progress("mine".into()));
}

#[test]
fn a_change_is_announced_after_the_call_that_made_it() {
    let hello = json!({ "protocolVersion": "2025-06-18", "serverInfo": { "name": "s", "version": "1" },
                        "capabilities": { "tools": { "listChanged": true } } });
    let changed = "notifications/tools/list_changed";
    let home = Trace::default()
        .answered(legacy("initialize", json!({})), hello)
        .answered(legacy("tools/call", json!({ "name": "work" })), output("done"))
        .says("server", json!({ "jsonrpc": "2.0", "method": changed }))
        .saved();
    let mut replay = home.start(REPLAY);
    let mut listen =
        request("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
    listen["id"] = 2.into();
    assert_has!(replay.exchange(&listen)["method"], "acknowledged");
    let first = replay.exchange(&call("work", json!({})));
    let second = replay.exchange(&json!({ "jsonrpc": "2.0", "method": "notifications/nothing" }));
    assert!(first["method"] == changed || second["method"] == changed, "{first} {second}");
}

#[test]
fn on_the_old_transport_answers_and_batches_come_in_another_exchange() {
    let accepted = json!({ "kind": "response", "status": 202, "headers": [], "exchange": 2 });
    let home = Trace::default()
        .says("client", json!([legacy("tools/call", json!({ "name": "work" }))]))
        .in_exchange(2)
        .event("server", accepted)
        .says("server", json!([response(output("done"))]))
        .in_exchange(1)
        .saved();
    assert_eq!(text_of(&home.start(REPLAY).exchange(&call("work", json!({})))), "done");
}

#[test]
fn a_legacy_servers_errors_are_translated() {
    let error = |error: Value| json!({ "jsonrpc": "2.0", "id": 1, "error": error });
    let page = json!({ "mode": "url", "message": "Sign in", "url": "https://example.com",
                       "elicitationId": "e" });
    let work = legacy("tools/call", json!({ "name": "work" }));
    let visit = json!({ "code": -32042, "message": "Visit", "data": { "elicitations": [page] } });
    let home = Trace::default()
        .says("client", legacy("resources/read", json!({ "uri": "a://b" })))
        .says("server", error(json!({ "code": -32002, "message": "Gone" })))
        .says("client", work.clone())
        .says("server", error(visit))
        .answered(work, output("signed in"))
        .saved();
    let mut replay = home.start(REPLAY);
    let missing = replay.exchange(&request("resources/read", json!({ "uri": "a://b" })));
    assert_eq!(
        missing["error"],
        json!({ "code": -32602, "message": "Gone", "data": { "uri": "a://b" } })
    );

    let mut work = call("work", json!({}));
    work["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({ "elicitation": { "url": {} } });
    let asking = replay.exchange(&work)["result"].take();
    let key = asking["inputRequests"].as_object().unwrap().keys().next().unwrap();
    work["params"]["requestState"] = asking["requestState"].clone();
    work["params"]["inputResponses"] = json!({ key: { "action": "accept" } });
    assert_eq!(text_of(&replay.exchange(&work)), "signed in");
}

#[test]
fn http_clients_that_use_one_id_each_get_their_own_answer() {
    let work = |who: &str| call("work", json!({ "who": who }));
    let refusal =
        json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32001, "message": "Who?" } });
    let home = Trace::default()
        .says("client", work("a"))
        .in_exchange(1)
        .event("server", json!({ "kind": "response", "status": 401, "headers": [], "exchange": 1 }))
        .says("server", refusal)
        .in_exchange(1)
        .says("client", work("a"))
        .in_exchange(2)
        .says("client", work("b"))
        .in_exchange(3)
        .says("server", response(output("b")))
        .in_exchange(3)
        .says("server", response(output("a")))
        .in_exchange(2)
        .saved();
    let (_server, url) = home.listen(REPLAY);
    for who in ["a", "b"] {
        assert_eq!(text_of(&http::post(&url, &work(who)).body), who);
    }
}
