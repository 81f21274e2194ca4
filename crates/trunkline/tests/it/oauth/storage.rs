//! Credentials on disk, and renewing them.

use std::fs;
use std::path::PathBuf;

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tempfile::TempDir;
use trunkline::auth::OAuth;

use super::provider::{Provider, RESOURCE};
use super::{assert_refused, attended};

struct Home(TempDir);

impl Home {
    async fn logged_in() -> (Provider, Self) {
        let (provider, home) = (Provider::start().await, Self(TempDir::new().unwrap()));
        attended(home.oauth()).login(&provider.address()).await.unwrap();
        (provider, home)
    }

    /// Each shares only the directory with the others, as another process would.
    fn oauth(&self) -> OAuth {
        OAuth::new().directory(self.0.path().join("oauth")).advice(|it| format!("log in {it:?}"))
    }

    fn file(&self) -> PathBuf {
        let mut files =
            fs::read_dir(self.0.path().join("oauth")).unwrap().map(|it| it.unwrap().path());
        files.find(|path| path.extension().unwrap() == "json").unwrap()
    }
}

#[tokio::test]
async fn twenty_calls_in_each_of_two_processes_share_one_refresh() {
    let (provider, home) = Home::logged_in().await;
    let clients =
        try_join_all([home.oauth(), home.oauth()].map(|it| provider.connect(it))).await.unwrap();
    for refreshes in 1..=3 {
        provider.state().access = None;
        let calls = (0..40).map(|n| clients[n % 2].call("read", ()));
        try_join_all(calls).await.unwrap();
        assert_eq!(provider.grants()[1..], vec!["refresh_token"; refreshes]);
    }
}

#[tokio::test]
async fn a_token_near_its_end_is_renewed_once_before_it_is_refused() {
    let (provider, home) = Home::logged_in().await;
    let mut kept: Value = serde_json::from_slice(&fs::read(home.file()).unwrap()).unwrap();
    kept["credentials"][0]["renew_at"] = json!(1);
    fs::write(home.file(), kept.to_string()).unwrap();
    try_join_all((0..4).map(|_| provider.connect(home.oauth()))).await.unwrap();
    assert_eq!(provider.grants(), ["authorization_code", "refresh_token"]);
}

#[tokio::test]
async fn a_login_that_has_ended_is_tried_once_and_then_asks_for_another() {
    let (provider, home) = Home::logged_in().await;
    provider.state().access = None;
    provider.state().refresh = None;
    for _ in 0..2 {
        assert_refused(
            provider.connect(home.oauth()).await.unwrap_err(),
            "needs a new login: log in []",
        );
    }
    assert_eq!(provider.grants(), ["authorization_code", "refresh_token"]);
}

#[tokio::test]
async fn a_refusal_that_may_pass_does_not_cost_the_login() {
    let (provider, home) = (Provider::start().await, Home(TempDir::new().unwrap()));
    let oauth = || home.oauth().client("by-hand", Some("secret-1"));
    attended(oauth()).login(&provider.address()).await.unwrap();
    for error in ["invalid_client", "temporarily_unavailable", "server_error", "slow_down"] {
        provider.state().access = None;
        provider.state().token_error = Some(error);
        assert_refused(provider.connect(oauth()).await.unwrap_err(), error);
        provider.state().token_error = None;
        provider.connect(oauth()).await.unwrap();
    }
}

#[tokio::test]
async fn a_providers_complaint_is_one_readable_line() {
    let (provider, home) = (Provider::start().await, Home(TempDir::new().unwrap()));
    provider.state().token_error = Some("can't\n\u{202e}हिंदी");
    let refused = attended(home.oauth()).login(&provider.address()).await.unwrap_err().to_string();
    assert!(refused.contains(r"can't\n\u{202e}हिंदी"), "{refused}");
}

#[tokio::test]
async fn a_registration_that_was_dropped_asks_for_a_new_login() {
    let (provider, home) = Home::logged_in().await;
    provider.state().access = None;
    provider.state().token_error = Some("invalid_client");
    assert_refused(provider.connect(home.oauth()).await.unwrap_err(), "needs a new login");
}

#[tokio::test]
async fn without_a_browser_a_missing_scope_is_named() {
    let (provider, home) = Home::logged_in().await;
    let client = provider.connect(home.oauth()).await.unwrap();
    provider.state().needed_scope = Some("write");
    assert_refused(client.call("edit", ()).await.unwrap_err(), r#"log in ["write"]"#);
}

#[tokio::test]
async fn a_login_serves_one_account_until_it_logs_out() {
    let (provider, home) = Home::logged_in().await;
    let error = provider.connect(home.oauth().account("other")).await.unwrap_err();
    assert_refused(error, "needs a login");

    assert!(home.oauth().logout(&provider.address()).await.unwrap());
    assert_eq!(provider.state().revoked, ["secret-refresh-1"]);
    assert_refused(provider.connect(home.oauth()).await.unwrap_err(), "needs a login");
    assert!(!home.oauth().logout(&provider.address()).await.unwrap());
}

#[cfg(unix)]
#[tokio::test]
async fn credentials_are_for_their_owner_only() {
    use std::os::unix::fs::PermissionsExt;
    let (_, home) = Home::logged_in().await;
    let mode = |path: PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(home.0.path().join("oauth")), mode(home.file())), (0o700, 0o600));
}

#[tokio::test]
async fn a_newer_or_damaged_file_is_refused_by_name_and_left_alone() {
    let (provider, home) = Home::logged_in().await;
    for (contents, words) in [
        (r#"{"version": 2}"#, "have version 2"),
        (r#"{"version": 1, "credentials": "secret-token"}"#, "are damaged"),
    ] {
        fs::write(home.file(), contents).unwrap();
        assert_refused(provider.connect(home.oauth()).await.unwrap_err(), words);
        let error = attended(home.oauth()).login(&provider.address()).await.unwrap_err();
        assert_refused(error, home.file().to_str().unwrap());
        assert_eq!(fs::read_to_string(home.file()).unwrap(), contents);
    }
}

#[tokio::test]
async fn g13_a_kept_login_is_renewed_with_its_own_secret_and_a_new_one_needs_the_issuer() {
    let (server, issuer) = (Provider::start().await, Provider::start().await);
    server.set(RESOURCE, "authorization_servers", json!([issuer.origin()]));
    let home = Home(TempDir::new().unwrap());
    let oauth = |secret| home.oauth().client("by-hand", Some(secret));
    attended(oauth("secret-1")).issuer(&issuer.origin()).login(&server.address()).await.unwrap();

    assert_refused(server.connect(oauth("secret-2")).await.unwrap_err(), "only the server named");
    assert_eq!(issuer.grants(), ["authorization_code"]);
    server.state().access = Some("secret-access-2".into());
    server.connect(oauth("secret-1")).await.unwrap();
    assert_eq!(issuer.grants(), ["authorization_code", "refresh_token"]);
}
