//! What one caller can take of the store, on either database.

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, Executor};
use trunkline::wire::Raw;

use super::approvals::{SAM, call, pending};
use super::{HOUR, TestDatabase};
use crate::store::tokens::hash;
use crate::store::{ApprovalRequest, Decision, TOKEN_PREFIX, hex};

/// Requests of Ada's that were denied, each with so many bytes of arguments.
async fn add_denied(database: &TestDatabase, count: usize, bytes: usize, expires: i64) {
    let (ada, arguments) = (hex(&Sha256::digest("ada")), "1".repeat(bytes));
    let insert = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
         INSERT INTO approvals
         SELECT '{bytes}-' || n, '{bytes}-' || n, 'ada', '{ada}', 'desk', 'tools/call', '',
                '{arguments}', '[]', '[]', '[]', 'sam', '[]', n, {expires}
         FROM numbers"
    );
    database.connect().await.execute(AssertSqlSafe(insert)).await.unwrap();
}

#[tokio::test]
async fn approvals_are_bounded_in_bytes_and_the_last_of_them_are_kept_for_others() {
    let (database, store) = TestDatabase::with_store().await;
    // Each counts for 32 KiB, which leaves Ada 2.6 MiB.
    add_denied(&database, 3500, 1, i64::MAX).await;
    let large = Raw::from("a".repeat(1_000_000));
    let numbered = |it| ApprovalRequest { digest: [it; 32], arguments: Some(&large), ..call() };
    let first = pending(&store, numbered(1)).await;
    pending(&store, numbered(2)).await;
    let error = store.claim_approval(&numbered(3)).await.unwrap_err();
    assert!(error.message().contains("limit of 128 MiB"), "{error}");

    assert_eq!(pending(&store, numbered(1)).await, first);
    pending(&store, call()).await;
    for number in 1..=3 {
        pending(&store, ApprovalRequest { principal: &SAM, ..numbered(number) }).await;
    }
}

#[tokio::test]
async fn a_write_waits_for_one_of_another_caller_s_and_not_for_all() {
    let (_database, store) = TestDatabase::with_store().await;
    let floods = (0..20).map(|number| ApprovalRequest { digest: [number; 32], ..call() });
    let requests = floods.chain([ApprovalRequest { principal: &SAM, ..call() }]);
    let claim = async |request: ApprovalRequest<'static>| {
        pending(&store, request).await;
        request.principal.name()
    };
    let order: Vec<_> = FuturesUnordered::from_iter(requests.map(claim)).collect().await;
    assert!(order[..3].contains(&"sam"), "{order:?}");
}

#[tokio::test]
async fn one_query_checks_every_token_that_waits() {
    let (_database, store) = TestDatabase::with_store().await;
    let (_, good) = store.create_token("ada", &[], None).await.unwrap();
    let mut tokens = Vec::from_iter((0..300).map(|number| format!("{TOKEN_PREFIX}{number:064x}")));
    tokens.push(good);
    let mut checks =
        Vec::from_iter(tokens.iter().map(|it| Box::pin(store.look_up(hash(it)).map(Result::ok))));
    for check in &mut checks {
        assert!(tokio::task::unconstrained(check).now_or_never().is_none());
    }
    let good = checks.pop().unwrap();
    assert!(checks.remove(0).await.unwrap().is_none());
    assert_eq!(good.now_or_never().unwrap().unwrap().unwrap().name(), "ada");
    assert!(join_all(checks).await.into_iter().all(|it| it.unwrap().is_none()));
}

#[tokio::test]
async fn a_token_check_that_is_not_polled_holds_up_no_other() {
    let (_database, store) = TestDatabase::with_store().await;
    let [first, second] = [1, 2].map(|number| format!("{TOKEN_PREFIX}{number:064x}"));
    let mut stalled = Box::pin(store.principal_of(&first));
    assert!((&mut stalled).now_or_never().is_none());
    assert!(store.principal_of(&second).await.unwrap().is_none());
}

#[tokio::test]
async fn large_approvals_that_have_expired_are_deleted_a_few_at_a_time() {
    let (database, store) = TestDatabase::with_store().await;
    add_denied(&database, 50, 10, 1).await;
    add_denied(&database, 6, 100_000, 1).await;
    for (nonce, left) in [(1, 2), (2, 0)] {
        store.consume_nonce(&[nonce; 16], HOUR).await.unwrap();
        assert_eq!(database.count("SELECT COUNT(*) FROM approvals").await, left);
    }
}

#[tokio::test]
async fn pages_of_approvals_are_bounded_in_rows_and_bytes_and_start_with_the_pending() {
    let (database, store) = TestDatabase::with_store().await;
    add_denied(&database, 450, 10, i64::MAX).await;
    add_denied(&database, 7, 1 << 20, i64::MAX).await;
    let approved = pending(&store, call()).await;
    store.decide_approval(&approved, &SAM, Decision::APPROVE).await.unwrap();
    let waiting = pending(&store, ApprovalRequest { name: "other", ..call() }).await;

    let mut ids = Vec::new();
    for page in store.approval_pages().await.unwrap() {
        let requests = store.approvals_with_ids(&page).await.unwrap();
        assert!(page.len() <= 200 && requests.iter().map(|it| it.size).sum::<usize>() < 3 << 20);
        ids.extend(requests.into_iter().map(|it| it.id));
    }
    let mut expected = store.approvals_without_arguments().await.unwrap();
    expected.sort_by_key(|it| it.id != waiting);
    assert_eq!(ids, Vec::from_iter(expected.into_iter().map(|it| it.id)));
    assert_eq!(ids.len(), 459);
}
