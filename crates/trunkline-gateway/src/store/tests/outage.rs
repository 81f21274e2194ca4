//! A store that goes down, and one that can't be opened.

use tempfile::TempDir;
use tokio::net::{TcpListener, TcpSocket};
use trunkline::{Error, Outcome};
use trunkline_config::{Config, StoreConfig};

use super::{HOUR, TestDatabase};
use crate::store::Store;

async fn failure_to_open(url: &str) -> Error {
    let (dir, mut config) = (TempDir::new().unwrap(), Config::default());
    config.store = Some(StoreConfig::new(url));
    let error = Store::open(dir.path(), config.store.as_ref()).await.unwrap_err();
    let all = format!("{error:?} {config:?}");
    assert!(all.contains("help:") && !all.contains("sesame"), "{all}");
    assert!(!error.message().contains("127.0.0.1"), "{error}");
    error
}

#[tokio::test]
async fn what_needs_it_is_refused_and_then_resumes() {
    let (database, store) = TestDatabase::with_store().await;
    let (_, token) = store.create_token("ada", &[], None).await.unwrap();
    assert!(store.consume_nonce(&[1; 16], HOUR).await.unwrap());

    database.set_working(false).await;
    for error in [
        store.principal_of(&token).await.unwrap_err(),
        store.consume_nonce(&[2; 16], HOUR).await.unwrap_err(),
        store.tokens().await.unwrap_err(),
    ] {
        assert_eq!(error.outcome(), Outcome::Denied);
        assert!(error.message().starts_with("the store can't be used: "), "{error}");
        assert!(!error.message().contains("trunkline_test"), "{error}");
    }

    database.set_working(true).await;
    assert!(store.principal_of(&token).await.unwrap().is_some());
    assert!(!store.consume_nonce(&[1; 16], HOUR).await.unwrap());
    assert!(store.consume_nonce(&[2; 16], HOUR).await.unwrap());
}

#[tokio::test]
async fn a_restart_between_two_uses_fails_neither() {
    let (database, store) = TestDatabase::with_store().await;
    assert!(store.consume_nonce(&[1; 16], HOUR).await.unwrap());
    database.set_working(false).await;
    database.set_working(true).await;
    assert!(!store.consume_nonce(&[1; 16], HOUR).await.unwrap());
}

#[tokio::test]
async fn a_server_that_is_stopped_is_named_to_the_operator_alone() {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = closed.local_addr().unwrap();
    for url in [format!("ada:sesame@{address}/db"), format!("ada@{address}/db?password=sesame")] {
        let error = failure_to_open(&format!("postgresql://{url}")).await;
        assert!(error.message().ends_with("can't be reached: connection refused"), "{error}");
        assert!(format!("{error:#}").contains(&format!("ada@{address}/db")), "{error:#}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_is_given_up() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://ada:sesame@{}/db", silent.local_addr().unwrap());
    let error = failure_to_open(&url).await;
    assert!(error.message().ends_with("didn't answer in time"), "{error}");
}

#[tokio::test]
async fn a_mistake_in_the_url_is_refused_and_not_repeated() {
    for (url, problem) in [
        ("postgres://ada:open/sesame@db.invalid/db", "malformed"),
        ("postgres://ada.invalid:12/sesame@db.invalid/db", "malformed"),
        ("postgres://ada.invalid:12?sesame@db.invalid/db", "malformed"),
        ("postgres://ada.invalid:12#sesame@db.invalid/db", "malformed"),
        ("postgres://db.invalid/db?port=sesame", "malformed"),
        ("sqlite:sesame", "malformed"),
        ("postgres://db.invalid/db?pasword=sesame", "unknown parameter"),
        ("postgres://db.invalid/db?sslmode=sesame", "sslmode"),
    ] {
        let error = failure_to_open(url).await;
        assert!(error.message().contains(problem), "{url}: {error}");
    }
}
