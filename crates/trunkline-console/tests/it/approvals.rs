//! Deciding what others want to run.

use crate::browser::Browser;
use crate::fixture::{Fixture, GUARDED};

const MESSAGE: [(&str, &str); 1] = [("arguments.message", "pay \u{202e}<b>bo</b>")];

/// A guarded gateway, the caller uma, and sam, who may approve her calls.
pub(crate) async fn caller_and_approver() -> (Fixture, Browser, Browser) {
    let fixture = Fixture::new(GUARDED).await;
    let (uma, sam) = (fixture.person("uma", &[]).await, fixture.person("sam", &["security"]).await);
    (fixture, uma, sam)
}

/// The path that the waiting call's message links to.
pub(crate) async fn request(
    fixture: &Fixture,
    caller: &mut Browser,
    fields: &[(&str, &str)],
) -> String {
    let text = caller.run("demo/echo", fields).await.says("input_required").text();
    let (_, rest) = text.split_once(&format!("They open http://{}", fixture.address)).unwrap();
    rest.split(' ').next().unwrap().into()
}

#[tokio::test]
async fn an_approver_follows_the_link_and_the_call_then_runs_once() {
    let (fixture, mut uma, mut sam) = caller_and_approver().await;
    let path = request(&fixture, &mut uma, &MESSAGE).await;
    assert_eq!(sam.get("/console").await.header("location"), "/console/approvals");
    for path in [&path, "/console/approvals"] {
        let page = sam.get(path).await.says("uma wants to run demo/echo").says("Approvals 1");
        page.says(r#""message": "pay \u202e<b>bo</b>""#).lacks("<b>bo");
    }
    sam.post(&path, &[("decision", "approve"), ("note", "ticket <7>")]).await.is(303);
    sam.get(&path).await.says("Note from samticket <7>").says("makes the same call again");

    uma.run("demo/echo", &MESSAGE).await.says(r"pay \u{202e}<b>bo</b>").says(" ok ");
    sam.get(&path).await.says("used the approval up").lacks("name=\"decision\"");
    assert_ne!(request(&fixture, &mut uma, &MESSAGE).await, path);

    let event = &fixture.events("approval_granted")[0];
    assert_eq!(event["approver"], "sam");
    assert_eq!(event["notes"][0]["text"], "ticket <7>");
}

#[tokio::test]
async fn a_denial_reaches_the_caller_with_its_note_and_a_refused_note_is_not_lost() {
    let (fixture, mut uma, mut sam) = caller_and_approver().await;
    let path = request(&fixture, &mut uma, &MESSAGE).await;
    let long = "word ".repeat(200);
    sam.post(&path, &[("decision", "deny"), ("note", &long)]).await.is(409).says(long.trim());
    sam.post(&path, &[("decision", "")]).await.is(400);
    sam.post(&path, &[("decision", "deny"), ("note", "Ask Bo first")]).await.is(303);
    uma.run("demo/echo", &MESSAGE).await.says("denied").says("Their note: Ask Bo first");
}

#[tokio::test]
async fn nobody_else_decides_and_an_outsider_sees_nothing() {
    let fixture = Fixture::new(GUARDED).await;
    let mut uma = fixture.person("uma", &["security"]).await;
    let path = request(&fixture, &mut uma, &MESSAGE).await;
    let approve = [("decision", "approve")];
    for mut onlooker in [uma, fixture.operator().await] {
        onlooker.get(&path).await.says("Someone else").lacks("name=\"decision\"");
        onlooker.post(&path, &approve).await.is(409).says("Nothing was decided").says("pending");
    }
    let mut eve = fixture.person("eve", &["staff"]).await;
    eve.get("/console/approvals").await.says("No call waits").lacks("uma");
    let absent = eve.get("/console/approvals/0123456789ab").await.is(404);
    assert_eq!(eve.get(&path).await.html, absent.html);
    assert_eq!(eve.post(&path, &approve).await.html, absent.html);
}

#[tokio::test]
async fn arguments_that_the_list_does_not_show_are_not_decided_there() {
    let (fixture, mut uma, mut sam) = caller_and_approver().await;
    let long = "x".repeat(50_000) + "the end";
    let path = request(&fixture, &mut uma, &[("arguments.message", &long)]).await;
    sam.get("/console/approvals").await.says("Open the request").lacks("name=\"decision\"");
    sam.get(&path).await.says(&long).says("Approve Deny");
}

#[tokio::test]
async fn secrets_are_shown_only_to_those_who_can_still_decide() {
    let (fixture, mut uma, mut sam) = caller_and_approver().await;
    let fields = [("arguments.message", "with password=hunter2")];
    let path = request(&fixture, &mut uma, &fields).await;
    fixture.operator().await.get(&path).await.says("with password=[redacted]").lacks("hunter2");
    sam.get(&path).await.says("hunter2");
    sam.post(&path, &[("decision", "deny")]).await.is(303);
    sam.get(&path).await.lacks("hunter2");
}
