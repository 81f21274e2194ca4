//! Which of a provider's tokens are accepted, and how its keys are rotated.

use std::time::Duration;

use futures_util::future::join_all;
use jsonwebtoken::{Algorithm, EncodingKey, get_current_timestamp};
use serde_json::json;
use trunkline::Outcome;
use trunkline::auth::Verifier;

use crate::config_machine::assert_says;
use crate::provider::{Key, Provider};
use crate::user::advance_clock;

async fn start() -> (Provider, Verifier) {
    let provider = Provider::start().await;
    let verifier = Verifier::new(&provider.issuer).unwrap();
    (provider, verifier)
}

async fn outcome(verifier: &Verifier, token: &str) -> Outcome {
    verifier.verify(token, &["api"]).await.map_or_else(|error| error.outcome(), |_| Outcome::Ok)
}

#[tokio::test]
async fn each_kind_of_key_signs_a_user_in() {
    let (provider, verifier) = start().await;
    let kinds = [Algorithm::RS256, Algorithm::PS256, Algorithm::ES384, Algorithm::EdDSA];
    let keys = kinds.map(|kind| Key::new(&format!("{kind:?}"), kind));
    provider.publish(Some(keys.iter().map(Key::jwk).chain([json!({ "kty": "new" })]).collect()));
    for key in keys {
        let token = key.sign(&provider.claims(json!({ "aud": ["other", "api"] })));
        let principal = verifier.verify(&token, &["api"]).await.unwrap();
        assert_eq!((principal.name(), principal.groups()), ("alice", &["staff".to_owned()][..]));
        assert!(verifier.verify(&token, &["third"]).await.is_err(), "remembered for any audience");
    }
}

#[tokio::test]
async fn a_wrong_claim_is_refused_by_name() {
    let ((provider, verifier), now) = (start().await, get_current_timestamp());
    for (changes, reason) in [
        (json!({ "iss": format!("{}/", provider.issuer) }), "not issued by"),
        (json!({ "iss": [provider.issuer] }), "not issued by"),
        (json!({ "aud": "api/" }), "`aud`"),
        (json!({ "aud": null }), "`aud`"),
        (json!({ "exp": null }), "`exp`"),
        (json!({ "exp": now - 1 }), "expired"),
        (json!({ "nbf": now + 600 }), "`nbf`"),
        (json!({ "nbf": "soon" }), "`nbf`"),
        (json!({ "sub": "" }), "`sub`"),
        (json!({ "sub": "local" }), "`local`"),
        (json!({ "groups": ["staff", 1] }), "`groups`"),
        (json!({ "groups": null, "_claim_names": { "groups": "elsewhere" } }), "`groups`"),
        (json!({ "cnf": { "jkt": "x" } }), "`cnf`"),
    ] {
        let error = verifier.verify(&provider.token(changes), &["api"]).await.unwrap_err();
        assert_eq!(error.outcome(), Outcome::Auth);
        assert_says(error, &[reason]);
    }
}

#[tokio::test]
async fn other_claims_can_name_the_user_and_groups() {
    let (provider, verifier) = start().await;
    let verifier = verifier.user_claim("email").groups_claim("realm.roles");
    let token = |verified| {
        provider.token(
            json!({ "email": "a@b", "email_verified": verified, "realm": { "roles": "ops" } }),
        )
    };
    let principal = verifier.verify(&token(true), &["api"]).await.unwrap();
    assert_eq!((principal.name(), principal.groups()), ("a@b", &["ops".to_owned()][..]));
    assert_eq!(outcome(&verifier, &token(false)).await, Outcome::Auth);
}

#[tokio::test]
async fn only_a_published_key_under_its_own_algorithm_counts() {
    let (provider, verifier) = start().await;
    let (claims, mut rsa) = (provider.claims(json!({})), Key::new("rsa", Algorithm::RS256));
    let mut shared = Key::new("shared", Algorithm::ES256);
    (shared.header.alg, shared.private) =
        (Algorithm::HS256, EncodingKey::from_secret(b"k").unwrap());
    provider.publish(Some(vec![provider.key.jwk(), rsa.jwk(), shared.jwk()]));
    rsa.header.alg = Algorithm::PS256;
    let good = provider.key.sign(&claims);
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap());
    let foreign = Key::new("first", Algorithm::ES256).sign(&claims);
    for token in [rsa.sign(&claims), shared.sign(&claims), unsigned, foreign, "..".into()] {
        assert_eq!(outcome(&verifier, &token).await, Outcome::Auth, "{token}");
    }
    assert_eq!(outcome(&verifier, &good).await, Outcome::Ok);
}

#[tokio::test]
async fn fetches_are_merged_and_rationed() {
    let (provider, verifier) = start().await;
    let token = provider.token(json!({}));
    assert_eq!(join_all((0..20).map(|_| outcome(&verifier, &token))).await, [Outcome::Ok; 20]);
    assert_eq!(provider.fetches(), 1);
    let unknown = Key::new("unknown", Algorithm::ES256).sign(&provider.claims(json!({})));
    for _ in 0..100 {
        assert_eq!(outcome(&verifier, &unknown).await, Outcome::Auth);
    }
    assert!(provider.fetches() < 10);
}

#[tokio::test]
async fn a_new_key_counts_at_once_and_a_withdrawn_one_stops() {
    let (provider, verifier) = start().await;
    let (old, key) = (provider.token(json!({})), Key::new("second", Algorithm::ES256));
    let new = key.sign(&provider.claims(json!({})));
    assert_eq!(outcome(&verifier, &old).await, Outcome::Ok);
    provider.publish(Some(vec![key.jwk()]));
    assert_eq!(outcome(&verifier, &new).await, Outcome::Ok);
    assert_eq!(outcome(&verifier, &old).await, Outcome::Auth);
    provider.publish(Some(vec![]));
    advance_clock(Duration::from_secs(301)).await;
    assert_eq!(outcome(&verifier, &new).await, Outcome::Auth);
}

#[tokio::test]
async fn an_outage_is_bridged_only_by_keys_of_the_last_day() {
    let (provider, verifier) = start().await;
    let token = provider.token(json!({}));
    provider.publish(None);
    assert_eq!(outcome(&verifier, &token).await, Outcome::Transport);
    provider.publish(Some(vec![provider.key.jwk()]));
    assert_eq!(outcome(&verifier, &token).await, Outcome::Ok);
    provider.publish(None);
    advance_clock(Duration::from_secs(3600)).await;
    assert_eq!(outcome(&verifier, &token).await, Outcome::Ok);
    advance_clock(Duration::from_secs(24 * 3600)).await;
    assert_eq!(outcome(&verifier, &token).await, Outcome::Transport);
}

#[tokio::test]
async fn an_issuer_that_differs_by_a_slash_is_another() {
    let provider = Provider::start().await;
    let error = Verifier::new(&format!("{}/", provider.issuer)).unwrap().prepare().await;
    assert_says(format!("{:#}", error.unwrap_err()), &["calls itself", "to the last slash"]);
}

#[tokio::test]
async fn g7_a_token_that_lists_no_groups_leaves_them_unknown() {
    let (provider, verifier) = start().await;
    for (changes, is_known) in [
        (json!({ "groups": [] }), true),
        (json!({ "groups": null }), false),
        (json!({ "groups": null, "hasgroups": true }), false),
        (json!({ "groups": [], "hasgroups": "true" }), false),
    ] {
        let principal = verifier.verify(&provider.token(changes), &["api"]).await.unwrap();
        assert_eq!(principal.all_groups(), is_known.then_some(&[][..]));
    }
}
