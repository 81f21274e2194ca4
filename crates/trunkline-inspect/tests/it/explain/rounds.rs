//! Joining handshakes, asks and retries into calls.

use trunkline::trace::Side::{Client, Server};

use super::*;

fn asking(id: u64, state: &str) -> Value {
    let ask = json!({"method": "elicitation/create", "params": {"message": "Apply?"}});
    result(
        id,
        json!({"resultType": "input_required", "inputRequests": {"k": ask}, "requestState": state}),
    )
}

#[test]
fn a_retry_joins_the_round_whose_state_it_carries() {
    let mut retry = call(3, "fix");
    retry["params"]["requestState"] = json!("second");
    retry["params"]["inputResponses"] = json!({"k": {"action": "accept"}});
    let rounds = [call(1, "fix"), asking(1, "first"), call(2, "fix"), asking(2, "second"), retry];
    let calls = calls(&(lines(&rounds) + &lines(&[tool_result(3, "done", false)])));
    let told: Vec<_> = calls.iter().map(|it| (it.position.line, it.rounds, it.outcome)).collect();
    assert_eq!(told, [(3, 2, Outcome::Ok), (1, 1, Outcome::InputRequired)]);
    assert_eq!(
        calls[0].evidence,
        ["The server asked: elicitation/create \"Apply?\"", "The client answered: accept"]
    );
}

#[test]
fn a_legacy_ask_is_part_of_its_call_even_with_the_same_id_and_no_direction() {
    let ask = request(1, "elicitation/create", json!({"message": "Apply?"}));
    let open = lines(&[call(1, "fix"), ask]);
    assert_eq!(outcomes(&open), [Outcome::InputRequired]);
    let answered = open + &lines(&[result(1, json!({"action": "decline"}))]);
    assert_eq!(outcomes(&answered), [Outcome::OutcomeUnknown]);
    let calls = calls(&(answered + &lines(&[tool_result(1, "Not approved", true)])));
    assert_eq!((calls.len(), calls[0].rounds, calls[0].outcome), (1, 2, Outcome::ToolFailed));
}

#[test]
fn on_http_an_ask_is_answered_in_another_exchange_of_its_session() {
    let file = trace(|link| {
        for session in ["a", "b"] {
            let exchange = post(link, &[("mcp-session-id", session)], &call(1, session));
            respond(&exchange, 200, "text/event-stream", request(0, "roots/list", json!({})));
        }
        let answer = post(link, &[("mcp-session-id", "b")], &result(0, json!({"roots": []})));
        respond(&answer, 202, "", "");
    });
    assert_eq!(outcomes(&file), [Outcome::InputRequired, Outcome::OutcomeUnknown]);
}

#[test]
fn a_refused_or_ignored_probe_is_no_fault_only_if_a_handshake_follows() {
    let probe = request(0, "server/discover", json!({}));
    let (refusal, hello) = (error(0, -32601, "No"), request(1, "initialize", json!({})));
    let welcome = result(1, json!({"protocolVersion": "2025-11-25"}));
    let too_late = error(1, -32022, "Unsupported");
    let sound = [
        lines(&[probe.clone(), refusal.clone(), hello.clone(), welcome.clone()]),
        lines(&[probe.clone(), hello.clone(), welcome, refusal.clone()]),
        lines(&[probe.clone(), hello.clone(), result(0, json!({})), too_late]),
    ];
    for file in sound {
        assert_eq!(outcomes(&file), [Outcome::Ok; 2], "{file}");
    }
    assert_eq!(outcomes(&lines(&[probe.clone(), refusal.clone()])), [Outcome::Protocol]);
    assert_eq!(
        outcomes(&lines(&[probe, refusal, hello, error(1, -32603, "No")])),
        [Outcome::Protocol; 2]
    );
}

#[test]
fn a_probe_that_http_refuses_is_no_fault_unless_that_says_nothing_of_the_era() {
    for (status, outcome) in [(400, Outcome::Ok), (401, Outcome::Auth), (502, Outcome::Http)] {
        for body in ["", "No"] {
            let file = trace(|link| {
                respond(
                    &post(link, &[], &request(0, "server/discover", json!({}))),
                    status,
                    "",
                    body,
                );
                let hello = post(link, &[], &request(1, "initialize", json!({})));
                respond(&hello, 200, "application/json", result(1, json!({})));
            });
            assert_eq!(outcomes(&file), [outcome, Outcome::Ok], "{status} {body}");
        }
    }
}

#[test]
fn a_cancelled_call_ignores_its_late_answer_and_a_subscription_just_ends() {
    let notice =
        |method: &str, params| json!({"jsonrpc": "2.0", "method": method, "params": params});
    let cancel = |id: u64| notice("notifications/cancelled", json!({"requestId": id}));
    let meta = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": 2}});
    let file = trace(|link| {
        send(link, Client, &call(1, "slow"));
        send(link, Client, &cancel(1));
        send(link, Server, &error(1, -32800, "Cancelled"));
        send(link, Client, &request(2, "subscriptions/listen", json!({})));
        send(link, Server, &notice("notifications/subscriptions/acknowledged", meta));
        send(link, Client, &cancel(2));
    });
    assert_eq!(outcomes(&file), [Outcome::Cancelled, Outcome::Ok]);
}

#[test]
fn another_clients_call_may_end_between_a_refused_probe_and_its_handshake() {
    let file = trace(|link| {
        let exchanges = [
            (request(0, "server/discover", json!({})), 400, error(0, -32000, "No session")),
            (call(5, "add"), 200, tool_result(5, "42", false)),
            (request(1, "initialize", json!({})), 200, result(1, json!({}))),
        ];
        for (request, status, answer) in exchanges {
            respond(&post(link, &[], &request), status, "application/json", answer);
        }
    });
    assert_eq!(outcomes(&file), [Outcome::Ok; 3]);
}

#[test]
fn a_list_never_owns_an_ask() {
    let file = lines(&[
        request(1, "tools/list", json!({})),
        call(2, "fix"),
        request(0, "roots/list", json!({})),
        result(0, json!({"roots": []})),
        result(1, json!({"tools": []})),
        tool_result(2, "done", false),
    ]);
    assert_eq!(calls(&file).iter().map(|it| it.rounds).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn a_legacy_call_that_is_repeated_after_a_visit_is_one_call() {
    let asked = lines(&[call(1, "pay"), error(1, -32042, "Sign in first")]);
    let other = asked + &lines(&[call(2, "other"), tool_result(2, "42", false)]);
    assert_eq!(outcomes(&other), [Outcome::Ok, Outcome::InputRequired]);
    let calls = calls(&(other + &lines(&[call(3, "pay"), tool_result(3, "Paid", false)])));
    let told: Vec<_> = calls.iter().map(|it| (it.position.line, it.rounds, it.outcome)).collect();
    assert_eq!(told, [(3, 1, Outcome::Ok), (1, 2, Outcome::Ok)]);
}
