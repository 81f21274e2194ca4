//! A store that is away, and one that was never there.

use std::time::Duration;

use tempfile::TempDir;
use tokio::net::{TcpListener, TcpSocket};
use trunkline::wire::Object;
use trunkline::{Error, Outcome};
use trunkline_gateway::audit::Audit;
use trunkline_gateway::config::{AuditConfig, Config, StoreConfig};
use trunkline_gateway::{Gateway, State};

use crate::config_machine::Machine;
use crate::http::{assert_is, call};
use crate::store_place::{HOUR, Place};

async fn failure_to_open(url: &str) -> Error {
    let (dir, mut config) = (TempDir::new().unwrap(), Config::default());
    config.store = Some(StoreConfig::new(url));
    let error = State::open(dir.path(), &config).await.unwrap_err();
    let all = format!("{error:?} {config:?}");
    assert!(all.contains("help:") && !all.contains("sesame"), "{all}");
    assert!(!error.message().contains("127.0.0.1"), "{error}");
    error
}

#[tokio::test]
async fn what_needs_it_is_refused_and_then_resumes() {
    let place = Place::new().await;
    let state = place.state().await;
    let (store, audit) =
        (state.store(), Audit::open(&state, &AuditConfig::default()).await.unwrap());
    let (_, token) = store.create_token("ada", &[], None).await.unwrap();
    assert!(store.consume(&[1; 16], HOUR).await.unwrap());

    place.set_working(false).await;
    audit.event("meanwhile", Object::new()).await;
    for error in [
        store.principal_of(&token).await.unwrap_err(),
        store.consume(&[2; 16], HOUR).await.unwrap_err(),
        store.tokens().await.unwrap_err(),
    ] {
        assert_eq!(error.outcome(), Outcome::Denied);
        assert!(error.message().starts_with("the store can't be used: "), "{error}");
        assert!(!error.message().contains("trunkline_test"), "{error}");
    }

    place.set_working(true).await;
    assert!(store.principal_of(&token).await.unwrap().is_some());
    assert!(!store.consume(&[1; 16], HOUR).await.unwrap());
    assert!(store.consume(&[2; 16], HOUR).await.unwrap());
    while store.chains().await.unwrap().is_empty() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[tokio::test]
async fn a_restart_between_two_uses_fails_neither() {
    let place = Place::new().await;
    let store = place.open().await;
    assert!(store.consume(&[1; 16], HOUR).await.unwrap());
    place.set_working(false).await;
    place.set_working(true).await;
    assert!(!store.consume(&[1; 16], HOUR).await.unwrap());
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

#[tokio::test]
async fn a_token_that_cannot_be_checked_is_not_called_bad() {
    let place = Place::new().await;
    let (state, mut config) = (place.state().await, place.config());
    config.auth.tokens = true;
    config.set_listen("127.0.0.1:0".parse().unwrap());
    let bound = Gateway::start(config, &state).await.unwrap().bind().await.unwrap();
    let address = bound.address();
    tokio::spawn(bound.serve(std::future::pending()));
    let (_, token) = state.store().create_token("ada", &[], None).await.unwrap();
    place.set_working(false).await;
    let headers = format!("Host: localhost\r\nAuthorization: Bearer {token}");
    assert_is(call(address, "/mcp", &headers, "any").await, 503, "the store can't be used");
}

#[test]
fn no_server_inherits_the_password() {
    let file = "store.url = 'postgres://ada:${env:WORD}@${DB:-db}/db'\n\
                servers.a = { command = 'a', inherit_env = true }";
    let config = Machine::new(&[("WORD", "sesame")]).load("trunkline.toml", file);
    assert_eq!(config.servers[0].withheld_env, ["PGPASSWORD", "WORD", "DB"]);
}
