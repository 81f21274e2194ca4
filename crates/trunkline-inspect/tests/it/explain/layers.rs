//! The layer at which a call is said to fail.

use trunkline::trace::Side::{Client, Server};

use super::*;

const JSON: &str = "application/json";

#[test]
fn each_http_response_is_put_down_to_its_layer() {
    let mut denied = tool_result(1, "No", true);
    denied["result"]["_meta"] = json!({"trunkline/outcome": "denied"});
    let mut behind = denied.clone();
    behind["result"]["_meta"] = json!({"trunkline/outcome": "transport"});
    let let_in = |rest| format!("transport ok, http ok, authorization ok, {rest}");
    let stopped = || "transport ok, http ok, authorization refused".to_owned();
    let broken = || "transport ok, http failed".to_owned();
    let cases = [
        (502, "text/html", "<h1>Bad Gateway</h1>".into(), Outcome::Http, broken()),
        (200, "text/html", "<h1>Welcome</h1>".into(), Outcome::Http, broken()),
        (404, JSON, r#"{"error": "no route"}"#.into(), Outcome::Http, broken()),
        (502, JSON, r#"{"id": "r-7", "error": "no upstream"}"#.into(), Outcome::Http, broken()),
        (401, JSON, String::new(), Outcome::Auth, stopped()),
        (401, JSON, error(1, -32001, "Sign in").to_string(), Outcome::Auth, stopped()),
        (200, JSON, denied.to_string(), Outcome::Denied, stopped()),
        (
            400,
            JSON,
            error(9, -32020, "No").to_string(),
            Outcome::Protocol,
            let_in("protocol failed"),
        ),
        (
            200,
            JSON,
            tool_result(9, "42", false).to_string(),
            Outcome::Protocol,
            let_in("protocol failed"),
        ),
        (200, JSON, "{".into(), Outcome::Protocol, let_in("protocol failed")),
        (202, JSON, String::new(), Outcome::OutcomeUnknown, let_in("protocol unfinished")),
        (200, JSON, behind.to_string(), Outcome::Transport, let_in("protocol ok, tool failed")),
        (
            200,
            JSON,
            tool_result(1, "Timed out", true).to_string(),
            Outcome::ToolFailed,
            let_in("protocol ok, tool failed"),
        ),
    ];
    for (status, media_type, body, outcome, path) in cases {
        let calls = calls(&trace(|link| {
            respond(&post(link, &[], &call(1, "add")), status, media_type, &body)
        }));
        let told: Vec<_> = calls.iter().map(|it| (it.outcome, it.path(), it.advice)).collect();
        assert_eq!(told, [(outcome, path, outcome.advice())], "{status} {body}");
    }
}

#[test]
fn clients_that_share_an_id_get_their_own_answers() {
    let file = trace(|link| {
        let [first, second] = ["first", "second"].map(|tool| post(link, &[], &call(1, tool)));
        respond(&second, 200, JSON, tool_result(1, "second", false));
        respond(&first, 200, JSON, tool_result(1, "first", false));
    });
    let told: Vec<_> =
        calls(&file).into_iter().map(|it| it.name.unwrap() + " " + &it.detail).collect();
    assert_eq!(told, ["second second", "first first"]);
}

#[test]
fn an_answer_may_come_on_the_old_transports_stream_or_a_resumed_one() {
    let old = trace(|link| {
        let stream = begin(link, "GET", &[]);
        respond(&stream, 200, "text/event-stream", "/messages");
        respond(&post(link, &[], &call(1, "add")), 200, "text/plain", "OK");
        send(&stream, Server, &tool_result(1, "42", false));
    });
    let resumed = trace(|link| {
        let session = [("mcp-session-id", "a")];
        let cut = post(link, &session, &call(1, "add"));
        respond(&cut, 200, "text/event-stream", "");
        cut.record(Server, Event::End("reset".into()));
        respond(
            &begin(link, "GET", &session),
            200,
            "text/event-stream",
            tool_result(1, "42", false),
        );
        respond(&begin(link, "DELETE", &session), 405, "text/plain", "No");
    });
    assert_eq!([outcomes(&old), outcomes(&resumed)], [[Outcome::Ok]; 2]);
}

#[test]
fn a_server_that_ends_is_blamed_with_its_last_words() {
    for (opening, outcome) in
        [("initialize", Outcome::Transport), ("tools/list", Outcome::OutcomeUnknown)]
    {
        let calls = calls(&trace(|link| {
            send(link, Client, &request(1, opening, json!({})));
            link.record(Server, Event::Stderr("TOKEN is not set".into()));
            link.record(Server, Event::End("exit status 1".into()));
        }));
        assert_eq!((calls.len(), calls[0].outcome), (1, outcome));
        assert!(calls[0].detail.ends_with("exit status 1"));
        assert_eq!(calls[0].evidence, ["stderr: TOKEN is not set"]);
    }
    assert_eq!(
        outcomes(&trace(|link| link.record(Client, Event::Unsent("no such command".into())))),
        [Outcome::Transport]
    );
}

#[test]
fn a_wrong_id_is_evidence_for_the_call_that_got_no_answer() {
    let mut answer = tool_result(1, "42", false);
    answer["id"] = json!("1");
    let calls = calls(&lines(&[call(1, "add"), answer]));
    assert_eq!(calls[0].outcome, Outcome::OutcomeUnknown);
    assert!(calls[0].evidence[0].contains("the id \"1\""), "{calls:?}");
}

#[test]
fn a_get_or_delete_that_is_not_offered_is_no_fault_whatever_its_body() {
    for (verb, status) in [("GET", 405), ("GET", 400), ("DELETE", 405), ("DELETE", 501)] {
        for id in [json!(null), json!("server-error")] {
            let file = trace(|link| {
                let running = post(link, &[], &call(1, "add"));
                let mut refusal = error(0, -32000, "Method not allowed.");
                refusal["id"] = id;
                let refused = begin(link, verb, &[]);
                respond(&refused, status, JSON, refusal);
                refused.record(Client, Event::End("left before the response ended".into()));
                respond(&running, 200, JSON, tool_result(1, "42", false));
            });
            assert_eq!(outcomes(&file), [Outcome::Ok], "{file}");
        }
    }
}

#[test]
fn a_refusal_that_may_be_the_servers_own_is_not_put_down_to_the_infrastructure() {
    let cases = [(400, "Bad Request", "server itself"), (400, "", "lacks"), (307, "", "redirect")];
    for (status, body, doubt) in cases {
        let file =
            trace(|link| respond(&post(link, &[], &call(1, "a")), status, "text/plain", body));
        let told = calls(&file).remove(0);
        assert_eq!(told.detail, format!("HTTP {status} with no MCP message"));
        assert!(told.doubt.unwrap().contains(doubt), "{status} {body}");
    }
}

#[test]
fn an_answer_from_before_a_call_is_no_evidence_about_it() {
    let calls = calls(&lines(&[tool_result(7, "42", false), call(8, "add")]));
    assert_eq!((calls[0].outcome, calls[0].evidence.len()), (Outcome::OutcomeUnknown, 0));
}

#[test]
fn a_list_with_a_null_cursor_is_a_first_page() {
    let list = request(1, "tools/list", json!({"cursor": null}));
    let file = [list, result(1, json!({"tools": []})), call(2, "a"), error(2, -32602, "No")];
    assert_eq!(outcomes(&lines(&file)), [Outcome::Ok, Outcome::UnknownTool]);
}

#[test]
fn a_refused_get_is_noted_only_if_it_was_the_opening() {
    for is_open in [false, true] {
        let file = trace(|link| {
            if is_open {
                respond(&post(link, &[], &call(1, "add")), 200, JSON, tool_result(1, "42", false));
            }
            respond(
                &begin(link, "GET", &[("accept", "text/event-stream")]),
                404,
                "text/plain",
                "No",
            );
        });
        let is_noted = |it: &TimelineEntry| matches!(it, TimelineEntry::Note(it) if it.text.contains("HTTP 404"));
        assert_eq!(entries(&file).iter().any(is_noted), !is_open);
    }
}

#[test]
fn a_refused_list_is_a_fault_only_if_the_server_declares_it() {
    let file = lines(&[
        request(1, "initialize", json!({})),
        result(1, json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})),
        request(2, "prompts/list", json!({})),
        error(2, -32601, "Method not found"),
        request(3, "tools/list", json!({})),
        error(3, -32601, "Method not found"),
    ]);
    assert_eq!(outcomes(&file), [Outcome::Ok, Outcome::Ok, Outcome::Protocol]);
}
