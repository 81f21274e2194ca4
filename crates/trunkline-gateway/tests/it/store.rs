//! The store's file, and what must happen only once.

use std::fs;
use std::time::Duration;

use futures_util::future::join_all;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, SqliteConnection};
use tempfile::TempDir;
use trunkline::Outcome;
use trunkline_gateway::config::Config;
use trunkline_gateway::{State, Store};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
const FILE: &str = "store.sqlite";

/// A store with connections of its own, as another process has.
pub(crate) async fn open(dir: &TempDir) -> Store {
    State::open(dir.path(), &Config::default()).await.unwrap().store().clone()
}

pub(crate) async fn connect(dir: &TempDir) -> SqliteConnection {
    let options = SqliteConnectOptions::new().filename(dir.path().join(FILE));
    options.create_if_missing(true).connect().await.unwrap()
}

pub(crate) async fn count(dir: &TempDir, query: &'static str) -> i64 {
    sqlx::query_scalar(query).fetch_one(&mut connect(dir).await).await.unwrap()
}

/// The file of a store that nobody has open, after `edit`.
async fn file_after(edit: &'static str) -> Vec<u8> {
    let dir = TempDir::new().unwrap();
    let _store = open(&dir).await;
    let mut connection = connect(&dir).await;
    connection.execute(edit).await.unwrap();
    connection.execute("PRAGMA wal_checkpoint(FULL)").await.unwrap();
    fs::read(dir.path().join(FILE)).unwrap()
}

async fn assert_refused_untouched(file: &[u8], cause: &str) {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join(FILE), file).unwrap();
    let error = State::open(dir.path(), &Config::default()).await.unwrap_err();
    let text = format!("{error:#}");
    assert!(text.contains(cause) && text.contains(FILE) && text.contains("help:"), "{text}");
    assert!(fs::read(dir.path().join(FILE)).unwrap() == file, "it was changed: {text}");
}

#[tokio::test]
async fn first_starts_that_race_all_get_the_same_store() {
    for _ in 0..5 {
        let dir = TempDir::new().unwrap();
        let start = async |_| open(&dir).await.create_token("ada", &[], None).await.unwrap();
        join_all((0..8).map(start)).await;
        assert_eq!(open(&dir).await.tokens().await.unwrap().len(), 8);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn every_file_is_for_its_owner_only() {
    use std::os::unix::fs::PermissionsExt;

    let dir = TempDir::new().unwrap();
    let _store = open(&dir).await;
    let mut names = Vec::new();
    for entry in fs::read_dir(dir.path()).unwrap().map(Result::unwrap) {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{entry:?}");
        names.push(entry.file_name());
    }
    names.sort();
    assert_eq!(names, ["secret", FILE, "store.sqlite-shm", "store.sqlite-wal"]);
}

#[tokio::test]
async fn a_directory_may_be_named_like_a_url() {
    let dir = tempfile::Builder::new().prefix("é %41?mode=ro#").tempdir().unwrap();
    assert!(open(&dir).await.consume(&[1; 16], HOUR).await.unwrap());
    assert!(fs::metadata(dir.path().join(FILE)).unwrap().len() > 0);
}

#[tokio::test]
async fn a_newer_store_is_refused_and_left_alone() {
    let file = file_after("UPDATE trunkline_schema SET version = 99").await;
    assert_refused_untouched(&file, "format version 99").await;
}

#[tokio::test]
async fn a_damaged_store_is_refused_and_left_alone() {
    let whole = file_after("SELECT 1").await;
    let mut overwritten = whole.clone();
    overwritten[whole.len() - 8192..].fill(0xa5);
    for file in [
        b"not a database, though long enough to be taken for one".repeat(40),
        whole[..whole.len() / 2].to_vec(),
        overwritten,
        file_after("DROP TABLE trunkline_schema").await,
        file_after("DELETE FROM trunkline_schema").await,
        file_after("UPDATE trunkline_schema SET version = 0").await,
    ] {
        assert_refused_untouched(&file, "the store is damaged").await;
    }
}

#[tokio::test]
async fn a_store_that_became_newer_while_open_is_not_written() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).await;
    connect(&dir).await.execute("UPDATE trunkline_schema SET version = 99").await.unwrap();
    let error = store.consume(&[1; 16], HOUR).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::Denied);
    assert!(error.message().contains("format version 99"), "{error}");
}

/// A full disk makes SQLite end the transaction by itself, as this trigger does.
#[tokio::test]
async fn a_failed_write_is_a_denial_and_writing_resumes() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).await;
    let mut other = connect(&dir).await;
    let trigger =
        "CREATE TRIGGER full BEFORE INSERT ON nonces BEGIN SELECT RAISE(ROLLBACK, 'no room'); END";
    other.execute(trigger).await.unwrap();
    let error = store.consume(&[1; 16], HOUR).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::Denied);
    assert!(error.message().contains("no room"), "{error}");

    other.execute("DROP TRIGGER full").await.unwrap();
    assert!(store.consume(&[1; 16], HOUR).await.unwrap());
}

#[tokio::test]
async fn a_write_that_is_abandoned_leaves_no_lock() {
    let dir = TempDir::new().unwrap();
    let (store, other) = (open(&dir).await, open(&dir).await);
    for polls in 1..40 {
        let nonce = [polls; 16];
        let mut write = Box::pin(store.consume(&nonce, HOUR));
        let mut left = polls;
        std::future::poll_fn(|cx| {
            left -= 1;
            let is_over = write.as_mut().poll(cx).is_ready() || left == 0;
            if is_over { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
        })
        .await;
        drop(write);
        assert!(other.consume(&[100 + polls; 16], HOUR).await.unwrap());
        assert!(store.consume(&[200 + polls; 16], HOUR).await.unwrap());
    }
}

#[tokio::test]
async fn tokens_are_checked_while_another_process_writes() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).await;
    let (_, token) = store.create_token("ada", &[], None).await.unwrap();
    let mut other = connect(&dir).await;
    let lock = other.begin_with("BEGIN IMMEDIATE").await.unwrap();
    let check = async {
        assert!(store.principal_of(&token).await.unwrap().is_some());
        lock.commit().await.unwrap();
    };
    let (consumed, ()) = tokio::join!(store.consume(&[1; 16], HOUR), check);
    assert!(consumed.unwrap());
}

#[tokio::test]
async fn a_nonce_is_consumed_once_across_processes() {
    let dir = TempDir::new().unwrap();
    let stores = join_all((0..3).map(|_| open(&dir))).await;
    let uses = stores
        .iter()
        .cycle()
        .take(50)
        .cloned()
        .map(|store| tokio::spawn(async move { store.consume(&[7; 16], HOUR).await.unwrap() }));
    assert_eq!(join_all(uses).await.into_iter().filter(|it| *it.as_ref().unwrap()).count(), 1);
    assert!(!open(&dir).await.consume(&[7; 16], HOUR).await.unwrap());
    assert!(stores[0].consume(&[8; 16], Duration::MAX).await.unwrap());
}

#[tokio::test]
async fn old_nonces_are_swept() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).await;
    store.consume(&[1; 16], HOUR).await.unwrap();
    connect(&dir).await.execute("UPDATE nonces SET expires = 1").await.unwrap();
    store.consume(&[2; 16], HOUR).await.unwrap();
    assert_eq!(count(&dir, "SELECT COUNT(*) FROM nonces").await, 1);
}

#[tokio::test]
async fn a_checkpoint_never_moves_back() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).await;
    for (sequence, mac) in [(1, "first"), (5, "fifth"), (3, "third")] {
        store.checkpoint("a", sequence, mac).await.unwrap();
    }
    let chains = open(&dir).await.chains().await.unwrap();
    let chains: Vec<_> = chains.into_iter().map(|chain| (chain.id, chain.checkpoint)).collect();
    assert_eq!(chains, [("a".into(), Some((5, "fifth".into())))]);
}
