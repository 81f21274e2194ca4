//! What people read of a guarded call has nothing invisible in it, and the log has no secret.

use serde_json::json;
use trunkline::Outcome;
use trunkline::endpoint::Principal;
use trunkline::wire::Request;
use trunkline_gateway::admin::approvals::decide;
use trunkline_gateway::store::Decision;

use crate::fake::Fake;
use crate::guarded::{Guarded, desk, reset};

/// G8.
#[tokio::test]
async fn a_marked_argument_stays_out_of_the_log_however_the_call_ends() {
    let schema = json!({
        "type": "object",
        "properties": { "user": { "type": "string" }, "value": { "$ref": "#/$defs/Hidden%3Cstring%3E" } },
        "$defs": { "Hidden<string>": { "type": "string", "writeOnly": true } },
    });
    let tools = json!([{ "name": "search", "inputSchema": schema }]);
    let guarded = Guarded::new(&Fake::with_tools("desk", &tools)).await;
    for (tool, user, runs) in [
        ("desk__search", json!("robert"), true),
        ("desk__search", json!(7), false),
        ("desk__serch", json!("robert"), false),
    ] {
        let call = Request::call_tool(tool, json!({ "user": user, "value": "hunter2" }));
        let reply = guarded.helper().send(call).await;
        assert_eq!(reply.is_ok_and(|it| it.outcome() == Outcome::Ok), runs);
    }
    let log = guarded.audit_log().await;
    assert_eq!(log.matches(r#""value":"[redacted]""#).count(), 3, "{log}");
    assert!(log.contains("robert") && !log.contains("hunter2"), "{log}");
}

/// G11.
#[tokio::test]
async fn a_confirmation_spells_out_what_cannot_be_seen_and_no_more() {
    let guarded = Guarded::new(&desk()).await;
    let user = "b\u{3164}o\u{115f}b\u{1160}\u{ffa0}\u{2800}\u{a0}\u{e000}\u{34f} हिंदी";
    let asked = guarded.helper().send(reset(user)).await.unwrap();
    let (_, ask) = asked.asks().unwrap().remove(0);
    let shown = r#"{"user":"b\u3164o\u115fb\u1160\uffa0\u2800\u00a0\ue000\u034f हिंदी"}"#;
    assert!(ask.message().ends_with(shown), "{}", ask.message());
}

/// G11.
#[tokio::test]
async fn a_denials_note_and_its_author_arrive_readable() {
    let guarded = Guarded::new(&desk()).await;
    let (_, waiting) = guarded.helper().told(reset("admin1")).await;
    let id = waiting.split("approval ").nth(1).unwrap().split(' ').next().unwrap();
    let (store, audit) = (guarded.gateway.state().store(), guarded.gateway.audit());
    let outsider = Principal::new("कृष्ण\u{3164}", []);
    let refused = decide(store, audit, id, Ok(outsider), Decision::DENY).await.unwrap_err();
    assert!(refused.message().starts_with(r#""कृष्ण\u{3164}" is in no group"#), "{refused}");

    let note = "पहले \"टिकट\" खोलें।\nक्\u{200d}षमा करें";
    let (approver, hidden) =
        (Principal::new("सुनीता", ["security".to_owned()]), format!("{note}\u{202e}"));
    decide(store, audit, id, Ok(approver), Decision::DENY.with_note(&hidden)).await.unwrap();
    let (outcome, text) = guarded.helper().told(reset("admin1")).await;
    assert_eq!(outcome, Outcome::Denied);
    assert!(text.contains("सुनीता") && text.contains(&format!(r"{note}\u{{202e}}")), "{text}");
}
