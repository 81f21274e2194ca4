//! `@confirm` and `@approval`: one consent allows one execution of exactly what was shown.

use futures_util::future::join_all;
use serde_json::json;
use trunkline::endpoint::Principal;
use trunkline::model::Capabilities;
use trunkline::wire::{Raw, Reply, Request, method};
use trunkline::{Answer, Ask, Era, Error, Outcome};
use trunkline_gateway::admin::approvals;
use trunkline_gateway::store::Decision;

use crate::config_machine::assert_says;
use crate::fake::{Fake, reply};
use crate::guarded::{Guarded, POLICY, calls, desk, reset};
use crate::user::{User, is_down, is_ready, pass, retry, until};

fn yes() -> Answer {
    Answer::form(json!({"approve": true}))
}

/// Asks once, with this state or with none, and then finishes.
fn asking_desk(state: Option<&'static str>) -> Fake {
    desk().answering(move |request, _| async move {
        if request.answers()?.get("why").is_none() {
            let why = Ask::form("Why?", json!({"type": "object"}));
            return Ok(Reply::input_required([("why", why)], state));
        }
        assert_eq!(request.state()?.as_deref(), state);
        Ok(reply(r#"{"content": []}"#))
    })
}

/// Makes the call that needs approval, and decides the request that it opens.
async fn decide(guarded: &Guarded, approve: bool) {
    let (outcome, text) = guarded.helper().told(reset("admin1")).await;
    assert_eq!(outcome, Outcome::InputRequired);
    let id = text.split("approval ").nth(1).unwrap().split(' ').next().unwrap();
    assert_says(&text, &["\"security\"", &format!("approvals approve {id}")]);
    let sue = Principal::new("sue", ["security".to_owned()]);
    let decision = if approve { Decision::APPROVE } else { Decision::DENY };
    let (store, audit) = (guarded.gateway.state().store(), guarded.gateway.audit());
    approvals::decide(store, audit, id, Ok(sue), decision).await.unwrap();
}

#[tokio::test]
async fn the_user_sees_the_server_the_tool_and_the_exact_arguments() {
    let guarded = Guarded::new(&desk()).await;
    let arguments = Raw::parse("{\"user\":\n\"b\u{202e}ob\\nTool: é\u{e0041}\"}").unwrap();
    let asked = guarded.helper().send(Request::call_tool("desk__reset", arguments)).await.unwrap();
    let (_, ask) = asked.asks().unwrap().remove(0);
    let shown = r#"Arguments: {"user": "b\u202eob\nTool: é\udb40\udc41"}"#;
    assert_eq!(ask.message(), format!("Allow this?\nServer: \"desk\"\nTool: \"reset\"\n{shown}"));
    assert_eq!(json!(ask.schema())["properties"]["approve"]["type"], "boolean");
}

#[tokio::test]
async fn one_confirmation_is_one_execution_even_under_concurrent_retries() {
    let server = desk();
    let guarded = Guarded::new(&server).await;
    let helper = guarded.helper();
    let confirmed = retry(reset("bob"), &helper.send(reset("bob")).await.unwrap(), yes());
    let results = join_all((0..20).map(|_| helper.send(confirmed.clone()))).await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
    let [sent] = &server.requests(method::CALL_TOOL)[..] else { panic!("not one call") };
    assert!(!sent.is_retry());
    assert!(guarded.audit_log().await.contains(r#""confirmed":true"#));
}

#[tokio::test]
async fn a_yes_is_not_spent_on_a_server_that_is_busy_or_down() {
    let server = desk().slow_at(method::READ_RESOURCE, 1000);
    let mut limited = server.piped(Era::Modern);
    limited.concurrent_calls = 1;
    let guarded = Guarded::with(POLICY, "", [limited]).await;
    let helper = guarded.helper();
    decide(&guarded, true).await;
    let confirmed = retry(reset("bob"), &helper.send(reset("bob")).await.unwrap(), yes());
    let both_end_as = async |outcome: Outcome| {
        for request in [reset("admin1"), confirmed.clone()] {
            assert_eq!(helper.outcome(request).await, outcome);
        }
    };

    let reader = User::at(&guarded.gateway, Some("desk"));
    let refusals = async {
        while server.requests(method::READ_RESOURCE).is_empty() {
            pass(5).await;
        }
        both_end_as(Outcome::Denied).await;
    };
    tokio::select! {
        read = reader.send(Request::read_resource("kb://articles/open")) => panic!("{read:?}"),
        () = refusals => {}
    }
    server.set_up(false);
    until(&guarded.gateway, is_down).await;
    both_end_as(Outcome::Transport).await;

    server.set_up(true);
    until(&guarded.gateway, is_ready).await;
    both_end_as(Outcome::Ok).await;
    assert_eq!(calls(&server), 2);
}

#[tokio::test]
async fn nothing_but_a_yes_to_this_very_question_lets_the_call_run() {
    let server = desk();
    let guarded = Guarded::new(&server).await;
    let helper = guarded.helper();
    let ask = async || helper.send(reset("bob")).await.unwrap();

    let mut stateless = retry(reset("bob"), &ask().await, yes());
    stateless.params_mut().remove("requestState");
    for unanswered in
        [stateless, retry(reset("bob"), &ask().await, Answer::form(json!({"approve": "yes"})))]
    {
        assert!(helper.send(unanswered).await.unwrap().needs_input());
    }
    for no in [Answer::decline(), Answer::cancel(), Answer::form(json!({"approve": false}))] {
        let asked = ask().await;
        assert_eq!(helper.outcome(retry(reset("bob"), &asked, no)).await, Outcome::Denied);
        assert!(helper.send(retry(reset("bob"), &asked, yes())).await.is_err());
    }
    assert!(helper.send(retry(reset("eve"), &ask().await, yes())).await.is_err());
    let hugo = helper.member("hugo", "helpdesk");
    assert!(hugo.send(retry(reset("bob"), &ask().await, yes())).await.is_err());
    assert_eq!(calls(&server), 0);
}

#[tokio::test]
async fn a_call_that_the_user_cannot_be_shown_is_denied_with_the_reason() {
    let guarded = Guarded::new(&desk()).await;
    let unaskable = guarded.helper().declaring(Capabilities::default());
    for (user, name, reason) in
        [(unaskable, "bob".into(), "elicitation"), (guarded.helper(), "b".repeat(20_000), "bytes")]
    {
        let (outcome, text) = user.told(reset(name)).await;
        assert_eq!(outcome, Outcome::Denied);
        assert!(text.contains(reason), "{text}");
    }
}

#[tokio::test]
async fn one_approval_is_one_execution_of_the_same_call_by_the_same_person() {
    let server = desk();
    let guarded = Guarded::new(&server).await;
    let helper = guarded.helper();
    decide(&guarded, true).await;
    for (user, name) in [(helper.member("hugo", "helpdesk"), "admin1"), (helper.clone(), "admin2")]
    {
        assert_eq!(user.outcome(reset(name)).await, Outcome::InputRequired);
    }
    let replies = join_all((0..20).map(|_| helper.send(reset("admin1")))).await;
    assert_eq!(replies.iter().flatten().filter(|reply| reply.outcome() == Outcome::Ok).count(), 1);
    assert_eq!(calls(&server), 1);

    decide(&guarded, false).await;
    assert_eq!(helper.outcome(reset("admin1")).await, Outcome::Denied);
    let log = guarded.audit_log().await;
    assert!(log.contains(r#""approvers":["sue"]"#) && log.contains("admins"), "{log}");
}

#[tokio::test]
async fn a_yes_lasts_through_the_servers_own_ask_and_each_round_is_used_once() {
    for (state, name) in
        [(Some("s"), "bob"), (None, "bob"), (Some("s"), "admin1"), (None, "admin1")]
    {
        let server = asking_desk(state);
        let guarded = Guarded::new(&server).await;
        let helper = guarded.helper();
        let first = if name == "bob" {
            retry(reset(name), &helper.send(reset(name)).await.unwrap(), yes())
        } else {
            decide(&guarded, true).await;
            reset(name)
        };
        let asked = helper.send(first).await.unwrap();
        assert_eq!(asked.asks().unwrap()[0].1.message(), "Why?");
        let answered = retry(reset(name), &asked, Answer::form(json!({})));
        assert_eq!(helper.outcome(answered.clone()).await, Outcome::Ok);
        assert!(helper.send(answered).await.unwrap_err().message().contains("already used"));
        assert_eq!(calls(&server), 2);
    }
}

#[tokio::test]
async fn g21_a_yes_is_still_good_when_the_intent_cannot_be_written() {
    let server = desk();
    // Each record starts a file, so the folder is needed each time.
    let guarded = Guarded::with(POLICY, "[audit]\nfile_size = '1B'", [server.in_process()]).await;
    let helper = guarded.helper();
    decide(&guarded, true).await;
    let confirmed = retry(reset("bob"), &helper.send(reset("bob")).await.unwrap(), yes());
    let [audit, away] = ["audit", "away"].map(|name| guarded.gateway.state().dir().join(name));
    std::fs::rename(&audit, &away).unwrap();
    std::fs::write(&audit, "").unwrap();
    for request in [reset("admin1"), confirmed.clone()] {
        let (outcome, text) = helper.told(request).await;
        assert!(outcome == Outcome::Denied && text.contains("audit log"), "{text}");
    }
    std::fs::remove_file(&audit).unwrap();
    std::fs::rename(&away, &audit).unwrap();
    for request in [reset("admin1"), confirmed] {
        assert_eq!(helper.outcome(request).await, Outcome::Ok);
    }
    assert_eq!(helper.outcome(reset("admin1")).await, Outcome::InputRequired);
    assert_eq!(calls(&server), 2);
}

#[tokio::test]
async fn g21_an_approval_is_spent_only_if_the_call_may_have_run() {
    for (failure, next) in [
        (Outcome::Auth, Outcome::Ok),
        (Outcome::Transport, Outcome::Ok),
        (Outcome::OutcomeUnknown, Outcome::InputRequired),
    ] {
        let server = desk();
        let guarded = Guarded::new(&server).await;
        decide(&guarded, true).await;
        server.script().refusals.insert(method::CALL_TOOL, Error::new(failure, "It failed"));
        assert_eq!(guarded.helper().outcome(reset("admin1")).await, failure);
        server.script().refusals.clear();
        until(&guarded.gateway, is_ready).await;
        assert_eq!(guarded.helper().outcome(reset("admin1")).await, next);
    }
}

#[tokio::test]
async fn an_approval_is_spent_when_its_caller_hangs_up_during_the_call() {
    let server = desk().slow_at(method::CALL_TOOL, 1000);
    let guarded = Guarded::new(&server).await;
    decide(&guarded, true).await;
    let (helper, arrived) = (guarded.helper(), async {
        while calls(&server) == 0 {
            pass(5).await;
        }
    });
    tokio::select! {
        result = helper.send(reset("admin1")) => panic!("{result:?}"),
        () = arrived => {}
    }
    assert_eq!(helper.outcome(reset("admin1")).await, Outcome::InputRequired);
}
