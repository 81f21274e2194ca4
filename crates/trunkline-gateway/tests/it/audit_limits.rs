//! What a caller can make the audit log do: floods of refusals, and large arguments.

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use trunkline::wire::{Raw, Request};
use trunkline::{Answer, Outcome};
use trunkline_gateway::audit::Log;

use crate::guarded::{Guarded, desk, reset};
use crate::user::{advance_clock, request, retry, value};

fn records_of(guarded: &Guarded, principal: &str) -> Vec<Value> {
    let entries = Log::of(guarded.gateway.state()).entries().unwrap();
    let records = entries.map(|it| value(&it.unwrap().fields));
    records.filter(|it| it["principal"] == principal).collect()
}

fn counted(records: &[Value]) -> u64 {
    records.iter().map(|it| it["count"].as_u64().unwrap_or(1)).sum()
}

/// Refused in one of four ways, and like no other in its name or its arguments.
fn refused(number: usize) -> Request {
    let padding = Vec::from_iter((0..8).map(|_| format!("{number:-<900}")));
    match number % 4 {
        0 => Request::call_tool(&format!("{number:\u{1}<3000}"), json!({ "padding": padding })),
        1 => Request::call_tool("desk__reset", json!({ "user": "ceo", "padding": padding })),
        2 => Request::call_tool("desk__reset", json!({ "user": [], "padding": padding })),
        _ => request(&format!("made/up/{number:x<2000}"), json!({})),
    }
}

#[tokio::test]
async fn a_flood_of_refusals_is_folded_and_counted_and_another_user_s_are_not() {
    let guarded = Guarded::new(&desk()).await;
    let (hana, other) = (guarded.helper(), guarded.helper().member("omar", "helpdesk"));
    for number in 0..1000 {
        let _refused = hana.send(refused(number)).await;
    }
    for number in 0..60 {
        let _refused = other.send(refused(number)).await;
    }
    // No call comes to prompt the count.
    while counted(&records_of(&guarded, "hana")) < 1000 {
        advance_clock(Duration::from_secs(10)).await;
    }
    for number in 0..100 {
        let _refused = hana.send(refused(number)).await;
    }

    let log = guarded.audit_log().await;
    assert!(log.len() < 3 << 19, "{}", log.len());
    let (flood, ordinary) = (records_of(&guarded, "hana"), records_of(&guarded, "omar"));
    assert_eq!(counted(&flood), 1100);
    assert!(flood[..100].iter().all(|it| it.get("count").is_none()));
    assert!(ordinary.len() == 60 && ordinary.iter().all(|it| it.get("count").is_none()));
    let state = guarded.gateway.state();
    assert!(Log::of(state).verify(state).await.unwrap().problems.is_empty());
}

#[tokio::test]
async fn a_small_call_is_recorded_while_a_large_refused_one_is_still_being_read() {
    let guarded = Guarded::new(&desk()).await;
    // Short of the size from which any pass over a message leaves the thread.
    let nested = format!("{}[{}0]{}", r#"{"a":"#.repeat(15), "0,".repeat(240_000), "}".repeat(15));
    let hidden = Request::call_tool("desk__reset", Raw::parse(&nested).unwrap().object().unwrap());
    let (sam, hana) = (guarded.stranger(), guarded.helper());
    // The first call compiles the schema, which may be done elsewhere too.
    hana.member("omar", "helpdesk").outcome(reset("ceo")).await;
    let (hidden, small) = tokio::join!(sam.send(hidden), hana.outcome(reset("ceo")));
    assert_eq!((hidden.unwrap_err().outcome(), small), (Outcome::UnknownTool, Outcome::Denied));

    let log = guarded.audit_log().await;
    assert!(log.find("hana") < log.find("sam") && log.len() < 4096, "{log}");
    assert_eq!(records_of(&guarded, "sam")[0]["reason"], "the policy hides it from this caller");
}

#[tokio::test]
async fn a_call_that_is_too_large_for_consent_is_refused_before_it_is_read() {
    for (mark, limit) in [("@confirm", "16384 bytes"), (r#"@approval("a")"#, "limit of 1 MiB")] {
        let policy = format!("{mark} permit (principal, action, resource);");
        let guarded = Guarded::with(&policy, "", [desk().in_process()]).await;
        // Reading it would find the ambiguous keys.
        let arguments = json!({ "user": "bob", "more": { "a": "x".repeat(1 << 20), "A": 1 } });
        let told = guarded.helper().told(Request::call_tool("desk__reset", arguments)).await;
        assert!(told.0 == Outcome::Denied && told.1.contains(limit), "{told:?}");
    }
}

#[tokio::test]
async fn waiting_for_consent_costs_no_denial_and_no_new_approval_its_record() {
    let guarded = Guarded::new(&desk()).await;
    let (hana, padding) = (guarded.helper(), Vec::from_iter((0..8).map(|_| "x".repeat(1000))));
    let padded = |user| Request::call_tool("desk__reset", json!({ "user": user, "pad": padding }));
    for _ in 0..140 {
        hana.send(padded("bob")).await.unwrap();
    }
    for user in ["admin1", "admin1", "admin2", "admin1", "ceo"] {
        hana.send(padded(user)).await.unwrap();
    }

    guarded.audit_log().await;
    let mut records = records_of(&guarded, "hana");
    assert_eq!(counted(&records), 145);
    records.retain(|it| it.get("count").is_none() && it["arguments"]["user"] != "bob");
    let shown = records.iter().map(|it| (&it["arguments"]["user"], it["approval"].is_string()));
    assert_eq!(
        json!(Vec::from_iter(shown)),
        json!([["admin1", true], ["admin2", true], ["ceo", false]])
    );
}

#[tokio::test]
async fn a_call_that_is_not_polled_keeps_nobody_from_the_store() {
    let guarded = Guarded::new(&desk()).await;
    let hana = guarded.helper();
    for polls in 1..12 {
        let asked = hana.send(reset("bob")).await.unwrap();
        let declined = retry(reset("bob"), &asked, Answer::decline());
        for request in [declined, reset("admin")] {
            let mut stalled = Box::pin(hana.send(request).fuse());
            for _ in 0..polls {
                (&mut stalled).now_or_never();
                tokio::task::yield_now().await;
            }
            assert_eq!(hana.outcome(reset("admin2")).await, Outcome::InputRequired);
        }
    }
}
