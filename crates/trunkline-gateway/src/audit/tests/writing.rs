use std::fs;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use trunkline::Outcome;
use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};
use trunkline_config::{AuditArguments, AuditSync, Config};

use super::{Fixture, call, refuse};
use crate::audit::CallDetails;

#[tokio::test]
async fn a_log_with_nothing_to_record_leaves_nothing() {
    let fixture = Fixture::new().await;
    fixture.open(|_| {}).await.close().await;
    assert!(!fixture.path("audit").exists());
    assert_eq!(fixture.state.store().chains().await.unwrap(), []);
}

#[tokio::test]
async fn an_intent_is_in_the_file_before_its_call_runs_and_is_joined_by_its_outcome() {
    let fixture = Fixture::new().await;
    let audit = fixture.open(|_| {}).await;
    let (alice, arguments) =
        (Principal::new("alice", []), Raw::parse("{\n\"user\": \"bob\"}").unwrap());
    let details = CallDetails {
        principal: Some(&alice),
        arguments: Some(&arguments),
        rule: Some("admins"),
        approvers: &["carol".into()],
        ..call("reset")
    };
    let intent = audit.intent(&details).await.unwrap();
    assert_eq!(fixture.column("outcome"), ["outcome_unknown"]);
    drop(audit.intent(&call("abandoned")).await.unwrap());
    intent.finish(Outcome::ToolFailed);
    audit.close().await;

    assert_eq!(fixture.column("outcome"), ["tool_failed", "cancelled"]);
    let entry = &fixture.entries()[0];
    let shown =
        ["principal", "server", "name", "arguments", "rule", "approvers"].map(|it| &entry[it]);
    assert_eq!(
        json!(shown),
        json!(["alice", "desk", "reset", {"user": "bob"}, "admins", ["carol"]])
    );
    assert!(entry["duration_ms"].is_number());

    #[cfg(unix)]
    for path in [fixture.path("audit"), fixture.files().remove(0)] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[tokio::test]
async fn concurrent_intents_share_one_write() {
    for sync in [AuditSync::Interval, AuditSync::Always] {
        let fixture = Fixture::new().await;
        // Each write then has a file of its own.
        let audit = fixture.open(|it| (it.file_size, it.sync) = (1, sync)).await;
        let details = call("work");
        let intents = join_all((0..20).map(|_| audit.intent(&details))).await;
        assert!(intents.iter().all(Result::is_ok));
        assert_eq!((fixture.files().len(), fixture.entries().len()), (1, 20));
    }
}

#[tokio::test]
async fn chains_are_shown_as_one_in_the_order_of_time() {
    let fixture = Fixture::new().await;
    let (one, other) = (fixture.open(|_| {}).await, fixture.open(|it| it.file_size = 1).await);
    for (audit, name) in [(&other, "a"), (&one, "b"), (&other, "c"), (&other, "d"), (&one, "e")] {
        audit.refusal(&call(name), Outcome::Denied, "no").await;
    }
    assert_eq!(fixture.column("name"), ["a", "b", "c", "d", "e"]);
    assert_eq!(fixture.problems().await, []);
}

#[tokio::test]
async fn while_the_log_cannot_be_written_intents_fail_and_afterwards_it_goes_on() {
    let fixture = Fixture::new().await;
    let audit = fixture.open(|it| it.file_size = 1).await;
    let running = audit.intent(&call("before")).await.unwrap();

    fs::rename(fixture.path("audit"), fixture.path("away")).unwrap();
    fs::write(fixture.path("audit"), "").unwrap();
    for name in ["first", "second"] {
        let error = audit.intent(&call(name)).await.unwrap_err();
        assert_eq!(error.outcome(), Outcome::Denied);
    }
    running.finish(Outcome::Ok);
    fs::remove_file(fixture.path("audit")).unwrap();
    fs::rename(fixture.path("away"), fixture.path("audit")).unwrap();

    audit.intent(&call("after")).await.unwrap().finish(Outcome::Ok);
    audit.close().await;
    assert_eq!(json!(fixture.column("name")), json!(["before", "first", null, "after"]));
    assert_eq!(json!(fixture.column("outcome")), json!(["ok", "denied", null, "ok"]));
    assert_eq!(fixture.entries()[2]["details"], json!({ "lost": 1 }));
    assert_eq!(fixture.problems().await, []);
}

#[tokio::test]
async fn no_record_goes_into_a_file_that_was_moved_to_another_disk_or_replaced() {
    for is_replaced in [false, true] {
        let fixture = Fixture::new().await;
        let audit = fixture.open(|_| {}).await;
        refuse(&audit, 1).await;
        audit.close().await;
        // The gateway is idle, and someone takes their time.
        tokio::time::sleep(Duration::from_millis(50)).await;
        let (file, archive) = (fixture.files().remove(0), fixture.path("archive"));
        let copy = archive.join(file.file_name().unwrap());
        fs::create_dir(&archive).unwrap();
        fs::write(&copy, fs::read(&file).unwrap()).unwrap();
        if is_replaced { fs::rename(&copy, &file) } else { fs::remove_file(&file) }.unwrap();

        audit.intent(&call("after")).await.unwrap().finish(Outcome::Ok);
        audit.close().await;
        assert_eq!(fixture.verify_with_archive().await, (3, 0));
    }
}

#[tokio::test]
async fn a_flood_is_counted_in_a_few_records() {
    let fixture = Fixture::new().await;
    let audit = fixture.open(|_| {}).await;
    for number in 0..5000 {
        audit.repeated_refusal(&call(&format!("tool{number}")), Outcome::Auth, "bad token");
        audit.repeated_refusal(&call("work"), Outcome::Denied, &format!("reason {number}"));
    }
    audit.close().await;
    let counts = fixture.column("count");
    assert!(counts.len() < 100, "{}", counts.len());
    assert_eq!(counts.iter().map(|it| it.as_u64().unwrap_or(1)).sum::<u64>(), 10_000);
}

#[tokio::test]
async fn a_checkpoint_comes_without_a_close() {
    let fixture = Fixture::new().await;
    let audit = fixture.open(|_| {}).await;
    audit.event("policy_loaded", Object::new()).await;
    refuse(&audit, 1).await;
    while fixture.state.store().chains().await.unwrap().is_empty() {
        tokio::task::yield_now().await;
    }
    assert_eq!(fixture.entries()[0]["event"], "policy_loaded");
    assert_eq!(fixture.problems().await, []);
}

#[tokio::test]
async fn the_settings_are_read_and_a_misspelt_one_is_refused() {
    let fixture = Fixture::new().await;
    let load = |settings: &str| {
        fs::write(fixture.path("trunkline.toml"), format!("[audit]\n{settings}")).unwrap();
        Config::load(&fixture.path("trunkline.toml")).map(|config| config.audit)
    };
    let audit = load("arguments = 'digest'\nsync = 'always'\nfile_size = '1KiB'").unwrap();
    assert_eq!(
        (audit.arguments, audit.sync, audit.file_size),
        (AuditArguments::Digest, AuditSync::Always, 1024)
    );
    assert!(load("sync = 'never'").unwrap_err().to_string().contains("\"interval\""));
}
