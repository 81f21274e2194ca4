//! What a flood, a large call, a slow disk and a wrong clock can do to the log.

use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use serde_json::json;
use trunkline::Outcome;
use trunkline::endpoint::Principal;
use trunkline::wire::Raw;
use trunkline_config::AuditSync;

use super::{Fixture, call, refuse};
use crate::audit::repeats::RepeatCounter;
use crate::audit::{CallDetails, Log};

#[test]
fn many_principals_get_smaller_budgets_and_time_gives_them_back() {
    let mut counter = RepeatCounter::default();
    let people = Vec::from_iter((0..200).map(|it| Principal::new(format!("user{it}"), [])));
    let by = |index: usize| CallDetails { principal: Some(&people[index]), ..call("work") };
    let mut written = 0;
    for index in 0..100 {
        while counter.has_budget(&by(index)) {
            counter.spend(&by(index), 8192);
            written += 8192;
        }
    }
    assert_eq!(written, (32 << 20) + 68 * (64 << 10));
    assert!(counter.has_budget(&by(100)));
    while counter.refill() {}
    assert!(counter.has_budget(&by(0)));
}

#[tokio::test]
async fn a_refusal_whose_caller_hangs_up_is_still_counted() {
    let fixture = Fixture::new().await;
    let (audit, large) = (fixture.open(|_| {}).await, Raw::from("a".repeat(1 << 20)));
    let details = CallDetails { arguments: Some(&large), ..call("work") };
    // It may have been recorded in full, if the other thread was quick.
    audit.refusal(&details, Outcome::Denied, "no").now_or_never();
    audit.close().await;
    assert_eq!(fixture.column("name"), ["work"]);
}

#[tokio::test]
async fn an_object_that_is_too_wide_to_open_is_cut() {
    let fixture = Fixture::new().await;
    let wide = format!(r#"{{"user":"bob","wide":{{{}"":0}}}}"#, r#""value":0,"#.repeat(10_000));
    let arguments = Raw::parse(&wide).unwrap();
    let details = CallDetails { arguments: Some(&arguments), ..call("work") };
    fixture.open(|_| {}).await.refusal(&details, Outcome::Denied, "no").await;
    let logged = &fixture.entries()[0]["arguments"];
    assert_eq!(logged["user"], "bob");
    assert!(logged["wide"].as_str().unwrap().starts_with("[cut: 100006 bytes"), "{logged}");
}

#[tokio::test]
async fn while_the_disk_hangs_the_thread_goes_on_and_the_queue_is_bounded() {
    let fixture = Fixture::new().await;
    let audit = fixture.open(|_| {}).await;
    let writer = audit.0.writer.clone();
    writer.progress.lock().slow_until = Some(Instant::now() + Duration::from_secs(600));
    let (hanging, hangs) = tokio::sync::oneshot::channel();
    let (resume, resumed) = std::sync::mpsc::channel::<()>();
    let disk = std::thread::spawn(move || {
        let _files = writer.files.lock();
        hanging.send(()).unwrap();
        resumed.recv().unwrap();
    });
    hangs.await.unwrap();

    let arguments = Raw::from_iter((0..8).map(|_| "x".repeat(900)));
    let details = CallDetails { arguments: Some(&arguments), ..call("work") };
    for _ in 0..1000 {
        assert!(audit.intent(&details).now_or_never().is_none());
        tokio::task::yield_now().await;
    }
    let unwritten = audit.0.writer.progress.lock().chain.unwritten_bytes();
    assert!((4 << 20..5 << 20).contains(&unwritten), "{unwritten}");

    resume.send(()).unwrap();
    disk.join().unwrap();
    audit.intent(&call("after")).await.unwrap().finish(Outcome::Ok);
    audit.close().await;
    assert_eq!(fixture.problems().await, []);
}

#[tokio::test]
async fn a_call_that_is_not_polled_holds_up_no_other_record() {
    for sync in [AuditSync::Interval, AuditSync::Always] {
        let fixture = Fixture::new().await;
        let (audit, details) = (fixture.open(|it| it.sync = sync).await, call("work"));
        let mut stalled = Vec::new();
        for polls in 1..6 {
            let (mut check, mut intent) =
                (Box::pin(audit.check_writable().fuse()), Box::pin(audit.intent(&details).fuse()));
            (&mut check).now_or_never();
            for _ in 0..polls {
                (&mut intent).now_or_never();
            }
            stalled.push((check, intent));
            audit.intent(&details).await.unwrap().finish(Outcome::Ok);
            refuse(&audit, 1).await;
            audit.check_writable().await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_reason_quotes_no_secret_of_an_object_that_is_too_wide_to_open() {
    let fixture = Fixture::new().await;
    let audit = fixture.open(|_| {}).await;
    for padding in [r#""a":0,"#, r#""a":"ordinary","#] {
        let wide = format!(r#"{{{}"password":"hunter2"}}"#, padding.repeat(10_000));
        let arguments = Raw::parse(&wide).unwrap();
        let details = CallDetails { arguments: Some(&arguments), ..call("work") };
        audit.refusal(&details, Outcome::Denied, "hunter2 is too short").await;
    }
    let reasons = fixture.column("reason");
    assert_eq!(reasons[0], "[redacted] is too short");
    assert!(reasons[1].as_str().unwrap().starts_with("[cut: 20 bytes"), "{reasons:?}");
}

#[tokio::test]
async fn a_clock_that_steps_back_starts_a_file() {
    let fixture = Fixture::new().await;
    let audit = fixture.open(|_| {}).await;
    refuse(&audit, 2).await;
    let running = audit.intent(&call("slow")).await.unwrap();
    running.finish(Outcome::Ok);
    audit.0.writer.progress.lock().chain.last_time += Duration::from_secs(3600);
    refuse(&audit, 2).await;
    audit.close().await;
    let lines = |file| std::fs::read_to_string(file).unwrap().lines().count();
    assert_eq!(Vec::from_iter(fixture.files().iter().map(lines)), [4, 2]);
    assert_eq!(fixture.problems().await, []);
    // Damage in what is skipped isn't reported, so this shows that it seeks in its own files.
    let text = std::fs::read_to_string(&fixture.files()[0]).unwrap();
    std::fs::write(&fixture.files()[0], format!("damage\n{text}")).unwrap();
    let later = SystemTime::now() + Duration::from_secs(60);
    assert_eq!(Log::of(&fixture.state).entries_since(later).unwrap().count(), 0);
    std::fs::write(&fixture.files()[0], text).unwrap();
    assert_eq!(json!(fixture.column("seq")), json!([1, 2, 3, 5, 6]));
}
