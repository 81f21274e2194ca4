//! Logging in, and authorizing again for more scopes.

use futures_util::future::join_all;
use serde_json::json;
use trunkline::auth::OAuth;
use trunkline::http::Address;

use super::provider::{METADATA, Provider, RESOURCE, form, visit};
use super::{assert_refused, attended};

#[tokio::test]
async fn an_issuer_and_a_resource_gain_no_trailing_slash() {
    let provider = Provider::start().await;
    let login = attended(OAuth::new()).login(&provider.address()).await.unwrap();
    assert_eq!(login.issuer, provider.origin());
    let state = provider.state();
    assert_eq!(state.authorizations[0]["resource"], state.origin);
    assert_eq!(state.token_requests[0]["resource"], state.origin);
}

#[tokio::test]
async fn an_issuer_with_a_trailing_slash_is_another_issuer() {
    let provider = Provider::start().await;
    let slashed = provider.origin() + "/";
    provider.set(METADATA, "issuer", json!(slashed));
    assert_refused(provider.connect(attended(OAuth::new())).await.unwrap_err(), "another issuer");

    provider.set(RESOURCE, "authorization_servers", json!([slashed]));
    provider.set(RESOURCE, "resource", json!(slashed));
    provider.connect(attended(OAuth::new())).await.unwrap();
    assert_eq!(provider.state().token_requests[0]["resource"], slashed);
}

#[tokio::test]
async fn a_server_with_no_metadata_is_its_own_authorization_server() {
    let provider = Provider::start().await;
    provider.state().documents.clear();
    provider.connect(attended(OAuth::new())).await.unwrap();
    let resource = provider.origin() + "/mcp";
    assert_eq!(provider.state().token_requests[0]["resource"], resource);
}

#[tokio::test]
async fn unsafe_metadata_is_refused_before_anyone_signs_in() {
    for (document, field, value, words) in [
        (METADATA, "authorization_endpoint", json!("javascript:alert(1)"), "must start with https"),
        (METADATA, "authorization_endpoint", json!("http://login.invalid/"), "must be https"),
        (METADATA, "token_endpoint", json!("http://login.invalid/"), "must be https"),
        (METADATA, "code_challenge_methods_supported", json!(["plain"]), "PKCE"),
        (METADATA, "registration_endpoint", json!(null), "by hand"),
        (RESOURCE, "resource", json!("https://other.invalid/mcp"), "another resource"),
        (RESOURCE, "authorization_servers", json!([]), "names no authorization server"),
    ] {
        let provider = Provider::start().await;
        provider.set(document, field, value);
        let oauth = OAuth::new().browser(|url| async move { panic!("{url} was opened") });
        assert_refused(provider.connect(oauth).await.unwrap_err(), words);
    }
}

#[tokio::test]
async fn a_remote_server_on_plain_http_gets_no_token() {
    // As a proxy, the provider answers for a server that seems to be remote.
    let provider = Provider::start().await;
    let remote = Address::new("http://mcp.invalid/mcp").unwrap().proxy(&provider.origin()).unwrap();
    assert_refused(attended(OAuth::new()).login(&remote).await.unwrap_err(), "must be https");
}

#[tokio::test]
async fn an_answer_with_another_state_is_turned_away_and_the_login_goes_on() {
    let provider = Provider::start().await;
    let oauth = OAuth::new().browser(|url| async move {
        let back = form(url.split_once('?').unwrap().1).remove("redirect_uri").unwrap();
        assert_eq!(visit(format!("{back}?code=other&state=other")).await, 400);
        assert_eq!(visit(url).await, 200);
        Ok(())
    });
    provider.connect(oauth).await.unwrap();
    assert_eq!(provider.state().token_requests[0]["code"], "secret-code");
}

#[tokio::test]
async fn a_step_up_keeps_the_scopes_so_far_and_is_not_repeated_in_vain() {
    let provider = Provider::start().await;
    let client = provider.connect(attended(OAuth::new())).await.unwrap();
    provider.state().needed_scope = Some("write");
    client.call("edit", ()).await.unwrap();
    provider.state().needed_scope = Some("never");
    for _ in 0..3 {
        assert_refused(client.call("edit", ()).await.unwrap_err(), "insufficient_scope");
    }
    let asked: Vec<_> =
        provider.state().authorizations.iter().map(|it| it["scope"].clone()).collect();
    assert_eq!(asked, ["read", "read write", "read write never"]);
}

#[tokio::test]
async fn a_person_who_declines_is_not_asked_again_by_the_calls_that_waited() {
    let provider = Provider::start().await;
    let calls_are_waiting = std::sync::Arc::new(tokio::sync::Semaphore::new(1));
    let permits = calls_are_waiting.clone();
    let oauth = OAuth::new().browser(move |url| {
        let permits = permits.clone();
        async move {
            permits.acquire().await.unwrap().forget();
            visit(url).await;
            Ok(())
        }
    });
    let client = provider.connect(oauth).await.unwrap();
    provider.state().needed_scope = Some("write");
    provider.state().declines = true;
    let calls = join_all((0..5).map(|_| client.call("edit", ())));
    let release = async {
        while provider.state().scope_refusals < 5 {
            tokio::task::yield_now().await;
        }
        calls_are_waiting.add_permits(5);
    };
    for call in tokio::join!(calls, release).0 {
        assert_refused(call.unwrap_err(), "access_denied");
    }
    assert_eq!(provider.state().authorizations.len(), 2);
}

#[tokio::test]
async fn a_server_that_takes_no_token_gets_one_and_is_not_quoted_on_it() {
    let provider = Provider::start().await;
    provider.state().rejects_every_token = true;
    let error = provider.connect(attended(OAuth::new())).await.unwrap_err();
    assert_refused(error, "didn't accept the credential");
    assert_eq!(provider.grants(), ["authorization_code"]);
}

#[tokio::test]
async fn a_machine_signs_in_with_its_secret_and_a_wrong_one_is_not_shown() {
    let provider = Provider::start().await;
    let machine = |secret| OAuth::new().client_credentials("machine", secret);
    let client = provider.connect(machine("secret+1")).await.unwrap();
    provider.state().access = None;
    client.call("read", ()).await.unwrap();
    assert_eq!(provider.grants(), ["client_credentials"; 2]);

    assert!(!format!("{:?}", machine("secret-wrong")).contains("secret-"));
    let error = provider.connect(machine("secret-wrong")).await.unwrap_err();
    assert_refused(error, "Basic [hidden]");
}

#[tokio::test]
async fn a_client_s_secret_does_not_follow_the_server_to_another_issuer() {
    let (provider, other) = (Provider::start().await, Provider::start().await);
    let machine = OAuth::new().client_credentials("machine", "secret+1");
    let client = provider.connect(machine.clone()).await.unwrap();
    provider.set(RESOURCE, "authorization_servers", json!([other.origin()]));
    provider.state().access = None;
    assert_refused(client.call("read", ()).await.unwrap_err(), "is registered with");
    let pinned = machine.issuer(&provider.origin());
    assert_refused(provider.connect(pinned).await.unwrap_err(), "doesn't name");
    assert!(other.grants().is_empty());
}

#[tokio::test]
async fn g13_a_client_s_secret_leaves_the_server_s_origin_only_for_an_issuer_that_was_given() {
    for (document, field) in [
        (RESOURCE, "authorization_servers"),
        (METADATA, "token_endpoint"),
        (METADATA, "revocation_endpoint"),
    ] {
        let (server, other) = (Provider::start().await, Provider::start().await);
        let (value, issuer) = match document {
            RESOURCE => (json!([other.origin()]), other.origin()),
            _ => (json!(other.origin() + "/token"), server.origin()),
        };
        server.set(document, field, value);
        let machine = OAuth::new().client_credentials("machine", "secret+1");
        let unattended = OAuth::new().browser(|url| async move { panic!("{url} was opened") });
        for oauth in [machine.clone(), unattended.client("by-hand", Some("secret-1"))] {
            assert_refused(
                oauth.login(&server.address()).await.unwrap_err(),
                "only the server named",
            );
        }
        assert!(other.grants().is_empty() && server.grants().is_empty());
        machine.issuer(&issuer).login(&server.address()).await.unwrap();
    }
}

#[tokio::test]
async fn a_refusal_of_both_openings_sends_the_person_to_a_browser_once() {
    for declines in [true, false] {
        let provider = Provider::start().await;
        provider.state().declines = declines;
        provider.state().rejects_every_token = true;
        let error = provider.connect(attended(OAuth::new())).await.unwrap_err();
        assert_eq!((error.outcome(), error.http_status()), (trunkline::Outcome::Auth, Some(401)));
        assert_eq!(provider.state().authorizations.len(), 1);
    }
}

#[tokio::test]
async fn metadata_and_tokens_may_come_compressed() {
    let provider = Provider::start().await;
    provider.state().compresses = true;
    provider.connect(attended(OAuth::new())).await.unwrap();
    assert_eq!(provider.grants(), ["authorization_code"]);
}
