//! Locks, nonces and checkpoints under concurrency, on either database.

use std::time::Duration;

use futures_util::future::join_all;
use sqlx::{Connection, Executor};
use trunkline::Outcome;

use super::{HOUR, TestDatabase};

#[tokio::test]
async fn first_starts_that_race_all_get_the_same_store() {
    for _ in 0..5 {
        let database = TestDatabase::new().await;
        let start = async |_| database.open().await.create_token("ada", &[], None).await.unwrap();
        join_all((0..8).map(start)).await;
        assert_eq!(database.open().await.tokens().await.unwrap().len(), 8);
    }
}

#[tokio::test]
async fn a_store_that_became_newer_while_open_is_not_written() {
    let (database, store) = TestDatabase::with_store().await;
    database.connect().await.execute("UPDATE trunkline_schema SET version = 99").await.unwrap();
    let error = store.consume_nonce(&[1; 16], HOUR).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::Denied);
    assert!(error.message().contains("format version 99"), "{error}");
}

#[tokio::test]
async fn a_write_that_is_abandoned_leaves_no_lock() {
    let database = TestDatabase::new().await;
    let (store, other) = (database.open().await, database.open().await);
    for polls in 1..40 {
        let nonce = [polls; 16];
        let mut write = Box::pin(store.consume_nonce(&nonce, HOUR));
        let mut left = polls;
        std::future::poll_fn(|cx| {
            left -= 1;
            let is_over = write.as_mut().poll(cx).is_ready() || left == 0;
            if is_over { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
        })
        .await;
        drop(write);
        assert!(other.consume_nonce(&[100 + polls; 16], HOUR).await.unwrap());
        assert!(store.consume_nonce(&[200 + polls; 16], HOUR).await.unwrap());
    }
}

#[tokio::test]
async fn tokens_are_checked_while_another_process_writes() {
    let (database, store) = TestDatabase::with_store().await;
    let (_, token) = store.create_token("ada", &[], None).await.unwrap();
    let mut other = database.connect().await;
    let lock = other.begin_with(database.lock()).await.unwrap();
    let check = async {
        assert!(store.principal_of(&token).await.unwrap().is_some());
        lock.commit().await.unwrap();
    };
    let (consumed, ()) = tokio::join!(store.consume_nonce(&[1; 16], HOUR), check);
    assert!(consumed.unwrap());
}

#[tokio::test]
async fn a_nonce_is_consumed_once_across_processes() {
    let database = TestDatabase::new().await;
    let stores = join_all((0..3).map(|_| database.open())).await;
    let uses = stores.iter().cycle().take(50).cloned().map(|store| {
        tokio::spawn(async move { store.consume_nonce(&[7; 16], HOUR).await.unwrap() })
    });
    assert_eq!(join_all(uses).await.into_iter().filter(|it| *it.as_ref().unwrap()).count(), 1);
    assert!(!database.open().await.consume_nonce(&[7; 16], HOUR).await.unwrap());
    assert!(stores[0].consume_nonce(&[8; 16], Duration::MAX).await.unwrap());
}

#[tokio::test]
async fn old_nonces_are_swept() {
    let (database, store) = TestDatabase::with_store().await;
    store.consume_nonce(&[1; 16], HOUR).await.unwrap();
    database.connect().await.execute("UPDATE nonces SET expires = 1").await.unwrap();
    store.consume_nonce(&[2; 16], HOUR).await.unwrap();
    assert_eq!(database.count("SELECT COUNT(*) FROM nonces").await, 1);
}

#[tokio::test]
async fn a_checkpoint_never_moves_back() {
    let (database, store) = TestDatabase::with_store().await;
    for (sequence, mac) in [(1, "first"), (5, "fifth"), (3, "third")] {
        store.checkpoint("a", sequence, mac).await.unwrap();
    }
    let chains = database.open().await.chains().await.unwrap();
    let chains: Vec<_> = chains.into_iter().map(|chain| (chain.id, chain.checkpoint)).collect();
    assert_eq!(chains, [("a".into(), Some((5, "fifth".into())))]);
}
