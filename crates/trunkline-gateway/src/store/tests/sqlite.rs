//! The SQLite file: damage, backups, restores and other programs' connections.

use std::fs;
use std::time::Duration;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor, SqliteConnection};
use tempfile::TempDir;
use trunkline::Outcome;

use super::HOUR;
use super::approvals::{SAM, call, pending};
use crate::store::{ApprovalClaim, ApprovalRequest, Decision, Store, TOKEN_PREFIX, TokenStatus};

const FILE: &str = "store.sqlite";
const ADD_THEIR_CHAIN: &str = "INSERT INTO chains VALUES ('theirs', '', '', 0, 1, '')";

async fn open(dir: &TempDir) -> Store {
    Store::open(dir.path(), None).await.unwrap()
}

async fn connect(dir: &TempDir) -> SqliteConnection {
    SqliteConnectOptions::new().filename(dir.path().join(FILE)).connect().await.unwrap()
}

/// The file of a store that nobody has open, after `edit`.
async fn file_after(edit: &'static str) -> Vec<u8> {
    let dir = TempDir::new().unwrap();
    let _store = open(&dir).await;
    let mut connection = connect(&dir).await;
    connection.execute(edit).await.unwrap();
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").await.unwrap();
    fs::read(dir.path().join(FILE)).unwrap()
}

async fn assert_refused_untouched(file: &[u8], cause: &str) {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join(FILE), file).unwrap();
    let error = Store::open(dir.path(), None).await.unwrap_err();
    let text = format!("{error:#}");
    assert!(text.contains(cause) && text.contains(FILE) && text.contains("help:"), "{text}");
    assert!(fs::read(dir.path().join(FILE)).unwrap() == file, "it was changed: {text}");
}

#[tokio::test]
async fn a_directory_may_be_named_like_a_url() {
    let dir = tempfile::Builder::new().prefix("é %41?mode=ro#").tempdir().unwrap();
    assert!(open(&dir).await.consume_nonce(&[1; 16], HOUR).await.unwrap());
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

/// A full disk makes SQLite end the transaction by itself, as this trigger does.
#[tokio::test]
async fn a_failed_write_is_a_denial_and_writing_resumes() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).await;
    let mut other = connect(&dir).await;
    let trigger =
        "CREATE TRIGGER full BEFORE INSERT ON nonces BEGIN SELECT RAISE(ROLLBACK, 'no room'); END";
    other.execute(trigger).await.unwrap();
    let error = store.consume_nonce(&[1; 16], HOUR).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::Denied);
    assert!(error.message().contains("no room"), "{error}");

    other.execute("DROP TRIGGER full").await.unwrap();
    assert!(store.consume_nonce(&[1; 16], HOUR).await.unwrap());
}

#[tokio::test]
async fn no_file_holds_a_token() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).await;
    let (_, token) = store.create_token("ada", &[], None).await.unwrap();
    let random = token.strip_prefix(TOKEN_PREFIX).unwrap();
    for entry in std::fs::read_dir(dir.path()).unwrap() {
        let bytes = std::fs::read(entry.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(random));
    }
}

#[tokio::test]
async fn g16_a_backup_restored_between_runs_brings_back_nothing_that_was_used_or_ended() {
    restore_between_runs(true).await;
}

#[tokio::test]
async fn g16_what_was_used_or_revoked_before_there_was_a_denylist_stays_so_too() {
    restore_between_runs(false).await;
}

async fn restore_between_runs(had_denylist: bool) {
    let dir = TempDir::new().unwrap();
    let requests = ["used", "denied", "kept"].map(|name| ApprovalRequest { name, ..call() });
    let (store, mut ids) = (open(&dir).await, Vec::new());
    for request in requests {
        let id = pending(&store, request).await;
        ids.push(store.decide_approval(&id, &SAM, Decision::APPROVE).await.unwrap().id);
    }
    let (_, token) = store.create_token("ada", &[], None).await.unwrap();
    let session = store.open_session(&SAM, b"a proof", HOUR).await.unwrap();
    let backup = fs::read(dir.path().join(FILE)).unwrap();

    assert!(store.consume_nonce(&[1; 16], HOUR).await.unwrap());
    store.claim_approval(&requests[0]).await.unwrap();
    store.decide_approval(&ids[1], &SAM, Decision::DENY).await.unwrap();
    store.revoke_token("ada").await.unwrap();
    store.close_session(&session).await.unwrap();
    drop(store);
    if !had_denylist {
        fs::remove_file(dir.path().join("denylist")).unwrap();
        open(&dir).await;
    }
    fs::write(dir.path().join(FILE), backup).unwrap();

    let store = open(&dir).await;
    assert!(!store.consume_nonce(&[1; 16], HOUR).await.unwrap());
    for request in &requests {
        let claim = store.claim_approval(request).await.unwrap();
        assert_eq!(
            matches!(claim, ApprovalClaim::Approved { .. }),
            request.name == "kept",
            "{claim:?}"
        );
    }
    assert!(store.principal_of(&token).await.unwrap().is_none());
    assert_eq!(store.tokens().await.unwrap()[0].status, TokenStatus::Revoked);
    // An ended session leaves no row to learn from.
    assert_eq!(store.session(&session).await.unwrap().is_none(), had_denylist);
}

#[tokio::test]
async fn g16_half_a_copy_is_not_written_to_and_the_whole_one_is_used() {
    let dir = TempDir::new().unwrap();
    let (store, path) = (open(&dir).await, dir.path().join(FILE));
    let backup = file_after(ADD_THEIR_CHAIN).await;
    fs::write(&path, &backup[..backup.len() / 2]).unwrap();
    store.consume_nonce(&[1; 16], HOUR).await.unwrap_err();
    assert!(fs::read(&path).unwrap() == backup[..backup.len() / 2]);
    fs::write(&path, backup).unwrap();
    assert_eq!(store.chains().await.unwrap()[0].id, "theirs");
}

/// Another program's read, which lasts until its connection is closed.
async fn start_reading(dir: &TempDir) -> SqliteConnection {
    let mut reader = connect(dir).await;
    reader.execute("BEGIN; SELECT count(*) FROM tokens").await.unwrap();
    reader
}

fn log_length(dir: &TempDir) -> u64 {
    fs::metadata(dir.path().join("store.sqlite-wal")).unwrap().len()
}

async fn assert_whole_with_their_chain_and_no_token(dir: &TempDir, stores: [Store; 2]) {
    // They stay open, since the last to close deletes the log.
    for store in &stores {
        assert_eq!(store.chains().await.unwrap()[0].id, "theirs");
        assert_eq!(store.tokens().await.unwrap(), []);
        store.checkpoint("ours", 1, "").await.unwrap();
    }
    assert_eq!(log_length(dir), 0);
    let verdict = sqlx::query_scalar::<_, String>("PRAGMA integrity_check");
    assert_eq!(verdict.fetch_one(&mut connect(dir).await).await.unwrap(), "ok");
}

#[tokio::test]
async fn a_slow_reader_holds_up_nothing_and_the_log_is_emptied_after_it() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).await;
    let (_, token) = store.create_token("ada", &[], None).await.unwrap();
    assert_eq!(log_length(&dir), 0);
    let reader = start_reading(&dir).await;
    open(&dir).await.revoke_token("ada").await.unwrap();
    assert!(store.principal_of(&token).await.unwrap().is_none());
    assert_ne!(log_length(&dir), 0);
    reader.close().await.unwrap();
    while log_length(&dir) > 0 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_backup_that_waits_for_no_lock_works_during_writes() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).await;
    let impatient =
        SqliteConnectOptions::new().filename(dir.path().join(FILE)).busy_timeout(Duration::ZERO);
    let writing = async {
        for nonce in 0..40 {
            store.consume_nonce(&[nonce; 16], HOUR).await.unwrap();
        }
    };
    let reading = async {
        loop {
            let mut reader = impatient.connect().await.unwrap();
            reader.execute("SELECT * FROM nonces").await.unwrap();
        }
    };
    tokio::select! { () = writing => {}, _ = reading => {} }
}

#[tokio::test]
async fn g16_a_log_that_a_reader_kept_is_not_applied_to_the_next_file() {
    let dir = TempDir::new().unwrap();
    let (store, new) = (open(&dir).await, dir.path().join("new"));
    let _reader = start_reading(&dir).await;
    store.create_token("ada", &[], None).await.unwrap();
    fs::write(&new, file_after(ADD_THEIR_CHAIN).await).unwrap();
    fs::rename(new, dir.path().join(FILE)).unwrap();
    assert_whole_with_their_chain_and_no_token(&dir, [open(&dir).await, store]).await;
}

#[tokio::test]
async fn a_log_that_is_copied_with_its_file_is_applied() {
    let [dir, copy] = [(); 2].map(|()| TempDir::new().unwrap());
    let store = open(&dir).await;
    let _reader = start_reading(&dir).await;
    store.create_token("ada", &[], None).await.unwrap();
    for entry in fs::read_dir(dir.path()).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    assert_eq!(open(&copy).await.tokens().await.unwrap().len(), 1);
}

#[tokio::test]
async fn g16_a_larger_or_a_smaller_file_may_be_copied_over_it() {
    let dir = TempDir::new().unwrap();
    let store = open(&dir).await;
    for edit in [
        "INSERT INTO chains VALUES ('theirs', hex(zeroblob(500000)), '', 0, 1, '')",
        ADD_THEIR_CHAIN,
    ] {
        let backup = file_after(edit).await;
        store.create_token("ada", &[], None).await.unwrap();
        fs::write(dir.path().join(FILE), backup).unwrap();
        assert_whole_with_their_chain_and_no_token(&dir, [open(&dir).await, store.clone()]).await;
    }
}

#[tokio::test]
async fn g16_a_token_that_is_revoked_while_the_file_is_away_stays_revoked() {
    let dir = TempDir::new().unwrap();
    let (store, path, aside) = (open(&dir).await, dir.path().join(FILE), dir.path().join("aside"));
    let (_, token) = store.create_token("ada", &[], None).await.unwrap();
    fs::rename(&path, &aside).unwrap();
    assert_eq!(open(&dir).await.revoke_token(&token).await.unwrap(), []);
    fs::rename(aside, path).unwrap();
    assert!(store.principal_of(&token).await.unwrap().is_none());
    assert_eq!(store.tokens().await.unwrap()[0].status, TokenStatus::Revoked);
}
