//! Requests for approval.

use std::sync::LazyLock;

use futures_util::future::join_all;
use sqlx::Executor;
use trunkline::endpoint::Principal;
use trunkline::wire::Raw;
use trunkline::{Outcome, Result};

use super::{HOUR, TestDatabase};
use crate::store::{ApprovalClaim, ApprovalRequest, ApprovalStatus, Decision, Store};

static ADA: LazyLock<Principal> = LazyLock::new(|| person("ada", &["security"]));
pub(super) static SAM: LazyLock<Principal> = LazyLock::new(|| person("sam", &["security"]));
static GROUPS: LazyLock<[String; 2]> = LazyLock::new(|| ["security".into(), "legal".into()]);

fn person(name: &str, groups: &[&str]) -> Principal {
    Principal::new(name, groups.iter().map(|group| (*group).to_owned()))
}

pub(super) fn call() -> ApprovalRequest<'static> {
    ApprovalRequest {
        principal: &ADA,
        server: "desk",
        method: "tools/call",
        name: "reset_password",
        arguments: None,
        digest: [0; 32],
        groups: &GROUPS[..1],
        lifetime: HOUR,
    }
}

pub(super) async fn pending(store: &Store, request: ApprovalRequest<'_>) -> String {
    match store.claim_approval(&request).await.unwrap() {
        ApprovalClaim::Pending { id, .. } => id,
        other => panic!("{other:?} for {request:?}"),
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, reason: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.outcome(), Outcome::Denied);
    assert!(error.message().contains(reason), "{error}");
}

#[tokio::test]
async fn one_approval_is_one_execution_under_concurrent_retries() {
    let database = TestDatabase::new().await;
    let stores = join_all((0..3).map(|_| database.open())).await;
    let retry = async || {
        let claims =
            stores.iter().cycle().take(50).cloned().map(|store| {
                tokio::spawn(async move { store.claim_approval(&call()).await.unwrap() })
            });
        join_all(claims).await.into_iter().map(Result::unwrap).collect::<Vec<_>>()
    };
    let first = retry().await;
    let id = pending(&stores[0], call()).await;
    assert_eq!(
        first,
        vec![ApprovalClaim::Pending { id: id.clone(), missing: vec!["security".into()] }; 50]
    );

    stores[1].decide_approval(&id, &SAM, Decision::APPROVE).await.unwrap();
    let mut second = retry().await;
    second.retain(|claim| !matches!(claim, ApprovalClaim::Pending { id: next, .. } if *next != id));
    assert_eq!(second, [ApprovalClaim::Approved { id: id.clone(), approvers: vec!["sam".into()] }]);
    assert_eq!(stores[2].approvals().await.unwrap().len(), 2);
    assert_eq!(stores[2].approval(&id).await.unwrap().status(), ApprovalStatus::Used);
    for decision in [Decision::APPROVE, Decision::DENY] {
        assert_refused(stores[0].decide_approval(&id, &SAM, decision).await, "already used");
    }
}

#[tokio::test]
async fn an_approval_fits_no_other_call() {
    let (_database, store) = TestDatabase::with_store().await;
    let id = pending(&store, call()).await;
    store.decide_approval(&id, &SAM, Decision::APPROVE).await.unwrap();
    for other in [
        ApprovalRequest { principal: &SAM, ..call() },
        ApprovalRequest { server: "other", ..call() },
        ApprovalRequest { method: "prompts/get", ..call() },
        ApprovalRequest { name: "other", ..call() },
        ApprovalRequest { server: "deskt", method: "ools/call", ..call() },
        ApprovalRequest { digest: [1; 32], ..call() },
        ApprovalRequest { groups: &*GROUPS, ..call() },
    ] {
        assert_ne!(pending(&store, other).await, id);
    }
    assert!(matches!(store.claim_approval(&call()).await.unwrap(), ApprovalClaim::Approved { .. }));
}

#[tokio::test]
async fn each_group_must_approve() {
    let (_database, store) = TestDatabase::with_store().await;
    let request = ApprovalRequest { groups: &*GROUPS, ..call() };
    let id = pending(&store, request).await;
    for _ in 0..2 {
        store.decide_approval(&id, &SAM, Decision::APPROVE).await.unwrap();
    }
    let waiting = ApprovalClaim::Pending { id: id.clone(), missing: vec!["legal".into()] };
    assert_eq!(store.claim_approval(&request).await.unwrap(), waiting);

    store.decide_approval(&id, &person("lee", &["legal"]), Decision::APPROVE).await.unwrap();
    let approved = ApprovalClaim::Approved { id, approvers: vec!["sam".into(), "lee".into()] };
    assert_eq!(store.claim_approval(&request).await.unwrap(), approved);

    let id = pending(&store, request).await;
    let both = person("max", &["legal", "security"]);
    let approval = store.decide_approval(&id, &both, Decision::APPROVE).await.unwrap();
    assert_eq!(approval.status(), ApprovalStatus::Approved);
}

#[tokio::test]
async fn neither_the_requester_nor_an_outsider_decides() {
    let (_database, store) = TestDatabase::with_store().await;
    let id = pending(&store, call()).await;
    for decision in [Decision::APPROVE, Decision::DENY] {
        assert_refused(store.decide_approval(&id, &ADA, decision).await, "made this request");
        for outsider in [person("eve", &["Security", "legal"]), Principal::local()] {
            assert_refused(store.decide_approval(&id, &outsider, decision).await, "in no group");
        }
    }
    assert_eq!(pending(&store, call()).await, id);
}

#[tokio::test]
async fn a_denial_overrides_an_unused_approval_and_stands() {
    let (_database, store) = TestDatabase::with_store().await;
    let id = pending(&store, call()).await;
    store.decide_approval(&id, &SAM, Decision::APPROVE).await.unwrap();
    store.decide_approval(&id, &person("kim", &["security"]), Decision::DENY).await.unwrap();
    assert_refused(store.decide_approval(&id, &SAM, Decision::APPROVE).await, "already denied");
    for _ in 0..2 {
        let denied = ApprovalClaim::Denied { id: id.clone(), by: "kim".into(), note: None };
        assert_eq!(store.claim_approval(&call()).await.unwrap(), denied);
    }
}

#[tokio::test]
async fn an_expired_request_is_forgotten_whatever_was_decided() {
    let (database, store) = TestDatabase::with_store().await;
    for decision in [Decision::APPROVE, Decision::DENY] {
        let id = pending(&store, call()).await;
        store.decide_approval(&id, &SAM, decision).await.unwrap();
        let an_hour_later = "UPDATE approvals SET expires = expires - 3600000";
        database.connect().await.execute(an_hour_later).await.unwrap();
        assert!(store.approvals().await.unwrap().is_empty());
        assert_refused(
            store.decide_approval(&id, &SAM, Decision::APPROVE).await,
            "may have expired",
        );
        assert_ne!(pending(&store, call()).await, id);
        assert_eq!(database.count("SELECT COUNT(*) FROM approvals").await, 1);
    }
}

#[tokio::test]
async fn pending_requests_are_bounded_per_principal() {
    let (_database, store) = TestDatabase::with_store().await;
    let numbered = |number| ApprovalRequest { digest: [number; 32], ..call() };
    let ids = join_all((0..100).map(|number| pending(&store, numbered(number)))).await;
    assert_refused(store.claim_approval(&numbered(100)).await, "100 of your calls");
    assert_eq!(pending(&store, numbered(0)).await, ids[0]);
    pending(&store, ApprovalRequest { principal: &SAM, ..call() }).await;

    store.decide_approval(&ids[0], &SAM, Decision::DENY).await.unwrap();
    pending(&store, numbered(100)).await;
}

#[tokio::test]
async fn a_request_that_nobody_could_review_is_refused() {
    let (_database, store) = TestDatabase::with_store().await;
    let huge = Raw::from("a".repeat(1 << 20));
    let request = ApprovalRequest { arguments: Some(&huge), ..call() };
    assert_refused(store.claim_approval(&request).await, "1 MiB");
    let request = ApprovalRequest { groups: &[], ..call() };
    assert_refused(store.claim_approval(&request).await, "no group");
    assert!(store.approvals().await.unwrap().is_empty());
}

#[tokio::test]
async fn any_text_comes_back_as_it_went_in() {
    let (_database, store) = TestDatabase::with_store().await;
    // Too long for an index of PostgreSQL's, even compressed.
    let long: String = (0..4000_u64).map(|it| format!("{:x}", it * it * 2_654_435_761)).collect();
    for text in ["a\0b", "a\u{1}0b", "\u{1}\0\u{1}1", "é'\\\"𝄞", &long] {
        let principal = &person(text, &[]);
        let request =
            ApprovalRequest { principal, server: text, method: text, name: text, ..call() };
        let id = pending(&store, request).await;
        let by = format!("not {text}");
        store.decide_approval(&id, &person(&by, &["security"]), Decision::DENY).await.unwrap();
        let read = store.approval(&id).await.unwrap();
        assert_eq!([read.principal, read.server, read.method, read.name], [text; 4]);
        assert_eq!(read.denied_by, Some(by));
        assert_refused(store.approval(text).await, "no request for approval");
    }
}

#[tokio::test]
async fn notes_are_kept_and_a_denials_reaches_the_caller() {
    let (_database, store) = TestDatabase::with_store().await;
    let arguments = Raw::parse(r#"{"user":"admin"}"#).unwrap();
    let call = ApprovalRequest { arguments: Some(&arguments), ..call() };
    let id = pending(&store, call).await;
    let long = "é".repeat(Decision::MAX_NOTE_CHARS + 1);
    assert_refused(
        store.decide_approval(&id, &SAM, Decision::DENY.with_note(&long)).await,
        "limit",
    );
    store.decide_approval(&id, &SAM, Decision::APPROVE.with_note(" ticket 7 ")).await.unwrap();
    let kim = person("kim", &["security"]);
    store.decide_approval(&id, &kim, Decision::DENY.with_note("not \0 now")).await.unwrap();

    let brief = store.approvals_without_arguments().await.unwrap().remove(0);
    let notes: Vec<_> = brief.notes.iter().map(|it| (&*it.by, it.approves, &*it.text)).collect();
    assert_eq!(notes, [("sam", true, "ticket 7"), ("kim", false, "not \0 now")]);
    assert!(brief.arguments.is_none());
    let denied = ApprovalClaim::Denied { id, by: "kim".into(), note: Some("not \0 now".into()) };
    assert_eq!(store.claim_approval(&call).await.unwrap(), denied);
}
